import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from naiad import knobs
from naiad.compiler import workers
from naiad.testing.fresh_knobs import fresh_knobs


@pytest.fixture(autouse=True)
def empty_cache(tmp_path):
    with fresh_knobs():
        knobs.runtime.simulate = None
        knobs.cache.home_dir = str(tmp_path)
        yield
    workers.stop()


@pytest.fixture
def run(tmp_path):
    """Runs a program that may import `samples`, with no `__main__` guard. Gives its output lines."""

    def run(text, *arguments, launcher=(), **settings):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(text))
        search = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        result = subprocess.run(
            [sys.executable, *launcher, path, *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(search), "OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=280,
            check=False,
            **settings,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run
