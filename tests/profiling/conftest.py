import os
from pathlib import Path

import pytest

from naiad import knobs
from naiad.profiler.recording.hub import hub


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NVTX_INJECTION64_PATH", raising=False)
    with knobs.proton.scope(), knobs.nvidia.scope(), knobs.amd.scope(), knobs.runtime.scope():
        yield
        hub.close_all()
    os.environ.pop("NVTX_INJECTION64_PATH", None)


@pytest.fixture(scope="session")
def triton_folder():
    """Where Triton's wheel is unpacked. It has Proton's viewer, and AMD's headers."""
    folder = os.environ.get("NAIAD_TEST_TRITON")
    assert folder, "set NAIAD_TEST_TRITON to a folder that holds Triton, as `nox -s system` does"
    return Path(folder).resolve()
