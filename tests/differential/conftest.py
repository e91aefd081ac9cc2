import zlib

import pytest

from .backends import BACKENDS, SIMULATED
from .sheet import Sheet


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        names = metafunc.config.getoption("--backend") or ["passes", "cpu", "another-cpu"]
        metafunc.parametrize("backend", names, indirect=True)


@pytest.fixture
def backend(request):
    """A function that compiles and launches an IR function."""
    name = request.param
    if name == "another-cpu":  # Every test on every processor would take too long.
        others = [other for other in BACKENDS if other not in ("passes", "cpu")]
        name = others[zlib.crc32(request.node.name.encode()) % len(others)]
        print(f"another-cpu is {name}")
    return (BACKENDS | SIMULATED)[name]


@pytest.fixture
def sheet(request):
    """An empty kernel whose random choices follow from the test's name."""
    return Sheet(request.node.name)
