import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .pages import ROOT


@pytest.fixture
def run(tmp_path):
    """Runs a command as a reader would: beside `docs` and their own scripts. Gives its output."""
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copytree(Path(__file__).with_name("scripts"), tmp_path, dirs_exist_ok=True)
    examples = map(str, ROOT.glob("examples/*/src"))
    variables = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([*filter(None, [os.getenv("PYTHONPATH")]), *examples]),
        # An example clears it.
        "TRITON_CACHE_DIR": str(tmp_path / "cache"),
    }

    def run(*command, typed=""):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        result = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, input=typed, check=False, **options
        )
        assert result.returncode == 0, result.stdout
        return result.stdout

    return run
