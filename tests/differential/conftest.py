"""`--backend` names the backends, such as `cpu` or `sm_80x4`, a simulated GPU at four warps.
Another package's backend for host memory goes by its own name.

Every test on every processor would take too long. So by default each runs on one other CPU, and
some on one GPU, which its name picks.
"""

import zlib
from functools import partial

import pytest

from naiad.backends import backends
from naiad.compiler import IRSource, compile
from naiad.runtime import driver

from .backends import BACKENDS, COPIED, SIMULATED
from .sheet import Sheet

#: One in this many tests for all backends also runs on a GPU.
GPU_SAMPLE = 4


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("--backend")
    if "backend" in metafunc.fixturenames:
        names = chosen or ["passes", "cpu", "another-cpu", "a-gpu"]
        metafunc.parametrize("backend", names, indirect=True)
    if "gpu" in metafunc.fixturenames:
        metafunc.parametrize("gpu", chosen or ["a-gpu"], indirect=True)


def pytest_collection_modifyitems(items):
    def is_left_out(item):
        on_gpu = hasattr(item, "callspec") and item.callspec.params.get("backend") == "a-gpu"
        return on_gpu and zlib.adler32(item.name.encode()) % GPU_SAMPLE

    items[:] = [item for item in items if not is_left_out(item)]


def run_on_plugin(chosen, function, grid, arguments):
    driver.set_active(chosen)
    try:
        compile(IRSource(function))[grid](*arguments)
    finally:
        driver.reset_active()


def launcher(request):
    """A function that compiles and launches an IR function."""
    name = request.param
    groups = {
        "another-cpu": [other for other in BACKENDS if other not in ("passes", "cpu")],
        "a-gpu": list(SIMULATED),
    }
    if choices := groups.get(name):
        name = choices[zlib.crc32(request.node.name.encode()) % len(choices)]
        print(f"{request.param} is {name}")
    own = BACKENDS | COPIED | SIMULATED
    return own[name] if name in own else partial(run_on_plugin, backends[name].driver())


backend = pytest.fixture(launcher, name="backend")
gpu = pytest.fixture(launcher, name="gpu")


@pytest.fixture
def sheet(request):
    """An empty kernel whose random choices follow from the test's name."""
    return Sheet(request.node.name)
