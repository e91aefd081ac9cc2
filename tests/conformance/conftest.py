"""Runs each conformance test on every backend that `--backend` names.

A name is `cpu`, `cuda`, `interpreter`, a simulated GPU, or another package's backend for host
memory. `sm_80x8` also makes 8 the default number of warps.

The tests use only the public API. They make tensors on PyTorch's default device and launch on them.
"""

import re
import zlib
from contextlib import nullcontext

import pytest
import torch

from naiad import knobs
from naiad.backends import BaseBackend, backends
from naiad.runtime import driver

#: Every architecture and every number of warps. `nox -s simulate` runs all their combinations.
DEFAULT = ["cpu", "sm_80x4", "sm_86x1", "sm_89x8", "sm_90x8", "sm_100x4", "sm_120x1"]
ONE_OF_EACH = ["cpu", "interpreter", "sm_80x4"]
#: By default each test also runs on one of these, which its name picks.
AMD = ["gfx90ax4", "gfx942x8", "gfx950x4", "gfx1100x1", "gfx1201x4"]


def is_on_hopper():
    return bool(torch.version.cuda) and torch.cuda.get_device_capability() == (9, 0)


def pytest_generate_tests(metafunc):
    is_general = metafunc.definition.get_closest_marker("one_of_each")
    amd = AMD[zlib.crc32(metafunc.definition.name.encode()) % len(AMD)]
    names = metafunc.config.getoption("--backend") or [
        *(ONE_OF_EACH if is_general else DEFAULT),
        amd,
    ]
    if metafunc.definition.get_closest_marker("cpu_only"):
        names = ["cpu"]
    elif metafunc.definition.get_closest_marker("catches_faults"):
        names = [name for name in names if not name.startswith("cuda")] or ["cpu"]
    if metafunc.definition.get_closest_marker("needs_compiler"):
        names = [name for name in names if name != "interpreter"] or ["cpu"]
    if metafunc.definition.get_closest_marker("hopper"):
        names = ["cuda" if "cuda" in names and is_on_hopper() else "sm_90"]
    metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture(autouse=True)
def backend(request, monkeypatch):
    name, warps = re.fullmatch(r"(gfx\w+?|.+?)(?:x(\d+))?", request.param).groups()
    if warps:
        parse = BaseBackend.parse_options
        default = {"num_warps": int(warps)}
        monkeypatch.setattr(BaseBackend, "parse_options", lambda b, own: parse(b, default | own))
    torch.manual_seed(0)
    with knobs.runtime.scope(), torch.device("cuda") if name == "cuda" else nullcontext():
        is_simulated = name.startswith(("sm_", "gfx"))
        knobs.runtime.simulate = name if is_simulated else None
        knobs.runtime.interpret = name == "interpreter"
        if not is_simulated and name not in ("cpu", "cuda", "interpreter"):
            driver.set_active(backends[name].driver())
            request.addfinalizer(driver.reset_active)
        yield name
