"""Tests marked `libraries` import `triton`, so they run under `naiad run`."""

import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def alias():
    import naiad

    try:
        import triton
    except ImportError:
        triton = None
    if triton is not naiad:
        pytest.fail("run these tests with `nox -s libraries` or `naiad run pytest`", pytrace=False)


@pytest.fixture
def backend(request):
    """Makes and launches tensors where `--backend` says: `cpu`, `cuda` or a simulated GPU."""
    import torch

    from naiad import knobs

    (name,) = request.config.getoption("--backend") or ["cpu"]
    torch.manual_seed(0)
    with knobs.runtime.scope(), torch.device("cuda" if name == "cuda" else "cpu"):
        knobs.runtime.simulate = None if name in ("cpu", "cuda") else name
        yield


@pytest.fixture(scope="session")
def inductor_setup(alias):
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(os.environ["TRITON_HOME"], "inductor")
    sys.path.append(str(Path(__file__).parents[2] / "tools"))


@pytest.fixture
def launched(inductor_setup):
    """Selects Inductor's Triton backend, and gives the names of the kernels that naiad launches."""
    import torch
    from torch._inductor import config

    from naiad import knobs

    names = []
    torch.compiler.reset()
    torch.manual_seed(0)
    with config.patch(cpu_backend="triton"), knobs.runtime.scope():
        knobs.runtime.launch_enter_hook = lambda metadata: names.append(metadata.get()["name"])
        yield names
