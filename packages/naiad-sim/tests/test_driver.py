"""The driver, apart from any compiler. Tests that span packages launch real kernels through it."""

import pytest

from naiad.backends import BackendError, GPUTarget
from naiad.runtime.driver import driver
from naiad.runtime.errors import OutOfResources


def test_the_variable_chooses_the_target(monkeypatch):
    monkeypatch.setenv("NAIAD_SIMULATE", "sm_89")
    assert driver.active.get_current_target() == GPUTarget("cuda", 89, 32)
    assert driver.host is driver.active


def test_an_unknown_target_lists_the_known_ones(monkeypatch):
    monkeypatch.setenv("NAIAD_SIMULATE", "ampere")
    with pytest.raises(BackendError, match="'ampere', but must be one of sm_80, sm_86"):
        driver.active.get_current_target()


def test_shared_memory_is_limited_as_on_the_chip(monkeypatch, text):
    monkeypatch.setenv("NAIAD_SIMULATE", "sm_86")
    # The kernel declares 4 KiB of its own.
    driver.active.load(text("").encode(), {"name": "test", "shared": 95 * 1024}, 0)
    with pytest.raises(OutOfResources, match="shared memory"):
        driver.active.load(text("").encode(), {"name": "test", "shared": 95 * 1024 + 1}, 0)
