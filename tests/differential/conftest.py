import pytest

from .backends import BACKENDS
from .sheet import Sheet


@pytest.fixture(params=BACKENDS)
def backend(request):
    """A function that compiles and launches an IR function."""
    return BACKENDS[request.param]


@pytest.fixture
def sheet(request):
    """An empty kernel whose random choices follow from the test's name."""
    return Sheet(request.node.name)
