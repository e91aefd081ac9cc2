import pytest

from naiad import knobs
from naiad.profiler.recording.hub import hub


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Profiles go to the test's folder, and none outlives the test."""
    monkeypatch.chdir(tmp_path)
    with knobs.proton.scope(), knobs.runtime.scope(), knobs.compilation.scope():
        yield
        hub.close_all()
