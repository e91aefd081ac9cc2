import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from naiad import knobs
from naiad.backends import Plugin, backends
from naiad.runtime import driver
from naiad.testing.fresh_knobs import fresh_knobs

from . import evaluator_backend


@pytest.fixture(autouse=True)
def backend(tmp_path):
    """Runs kernels on the evaluator, with default knobs and an empty cache."""
    with fresh_knobs():
        knobs.cache.home_dir = str(tmp_path)
        knobs.compilation.workers = 0  # No other process knows this backend.
        evaluator_backend.install()
        evaluator_backend.builds.clear()
        evaluator_backend.launches.clear()
        yield evaluator_backend
    driver.reset_active()
    del backends["host"]


@pytest.fixture
def gpu(backend):
    """Adds a driver that passes for a GPU's."""
    backends["device"] = Plugin(1, backend.DeviceBackend, backend.DeviceDriver)
    driver.set_active(backend.DeviceDriver())
    yield
    del backends["device"]


@pytest.fixture
def script(tmp_path):
    """Writes a program that uses the test backend, and gives a function that starts it."""

    def write(text):
        path = tmp_path / "program.py"
        prelude = "import evaluator_backend as backend; backend.install()\n"
        path.write_text(prelude + textwrap.dedent(text))
        search = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(search)}
        command = [sys.executable, str(path)]
        return lambda: subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    return write
