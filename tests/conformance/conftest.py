"""Runs each conformance test on every backend that `--backend` names.

The tests use only the public API. They make tensors on PyTorch's default device and launch on them.
"""

from contextlib import nullcontext

import pytest
import torch

from naiad import knobs


def pytest_generate_tests(metafunc):
    names = metafunc.config.getoption("--backend") or ["cpu"]
    if metafunc.definition.get_closest_marker("cpu_only"):
        names = ["cpu"]
    elif metafunc.definition.get_closest_marker("catches_faults"):
        names = [name for name in names if name != "cuda"] or ["cpu"]
    metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture(autouse=True)
def backend(request):
    torch.manual_seed(0)
    with knobs.runtime.scope(), torch.device("cuda") if request.param == "cuda" else nullcontext():
        knobs.runtime.simulate = None if request.param in ("cpu", "cuda") else request.param
        yield request.param
