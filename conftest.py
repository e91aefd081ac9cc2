"""Keeps every test, and every process that a test starts, away from the user's kernel cache."""

import os
import tempfile


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="naiad-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["TRITON_HOME"] = folder.name
    os.environ["TRITON_CACHE_DIR"] = os.path.join(folder.name, "cache")
    # Tests run side by side, where OpenMP threads that spin would starve each other.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        help="where tests run: cpu, cuda, a plug-in, or a simulated GPU and its warps, as in sm_80x4",
    )
