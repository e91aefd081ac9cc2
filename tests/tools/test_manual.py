"""The commands in docs/tools.md do what it says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "tools.md").read_text()


@pytest.fixture
def run(tmp_path):
    """Runs the block of commands that has a word in it, and gives the lines of its output."""
    shutil.copytree(DOCS / "examples", tmp_path / "docs" / "examples")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    def run(word):
        (block,) = (
            text for text in re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL) if word in text
        )
        command, environment = ["sh", "-ec", block], os.environ | {"PATH": path}
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment, text=True
        ).splitlines()

    return run


def test_reading_a_kernels_code(run):
    output = run("naiad compile")
    (excerpt,) = re.findall(r"```text\n(== ptx ==.*?)```", MANUAL, re.DOTALL)
    headings = [line for line in excerpt.splitlines() if line.startswith(("==", "kernels.py"))]
    assert len(headings) > 2 and set(headings) <= set(output)
    assert re.sub(r"\d+ registers", "", output[-1]) in re.sub(r"\d+ registers", "", excerpt)


def test_calling_kernels_from_c(run, tmp_path):
    assert run("naiad.tools.link")[-1] == "10.5 21 31.5"
    (library,) = tmp_path.rglob("libaxpy.so")
    assert b"libpython" not in library.read_bytes() and b"PyErr" not in library.read_bytes()


def test_calling_a_bitcode_library(run):
    results = "[0.0, 0.15625, 0.5, 0.84375, 1.0] [12, 1, 2, 3, 4]"
    assert run("curves.ll")[1:] == [
        f"{backend} {results}" for backend in ("cpu", "cpu", "cuda", "cuda")
    ]
