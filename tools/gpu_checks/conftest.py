# mypy: ignore-errors
import pytest


@pytest.fixture
def device(request):
    """Where the tensors go: on the host in a rehearsal."""
    return "cuda" if request.config.getoption("--backend") == ["cuda"] else "cpu"
