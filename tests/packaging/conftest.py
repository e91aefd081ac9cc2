"""Builds each wheel once, and makes clean environments."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A new repository with the working tree's files, and none of its build products."""
    copy = tmp_path_factory.mktemp("checkout")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listing.split("\0")):
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in ["init", "--quiet"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]:
        run(*git, *step)
    return copy


def build_wheel(project, folder):
    """`build` makes the wheel from the sdist, so that is tested too."""
    run(sys.executable, "-m", "build", "--outdir", folder, project)


@pytest.fixture(scope="session")
def bundle_wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    build_wheel(checkout, folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="session")
def wheels(checkout, tmp_path_factory):
    """Of each member and each example, by name."""
    folder = tmp_path_factory.mktemp("members")
    for member in sorted([*checkout.glob("packages/*"), *checkout.glob("examples/*")]):
        build_wheel(member, folder)
    return {wheel.name.partition("-")[0].replace("_", "-"): wheel for wheel in folder.glob("*.whl")}


class Environment:
    """A clean virtual environment, whose programs run with no compiler on their PATH."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)

    def install(self, *what, **options):
        pip = sys.executable, "-m", "pip", "--python", self.folder
        run(*pip, "install", "--no-compile", *what, **options)

    def run(self, *command, **variables):
        variables |= {"PATH": str(self.folder / "bin"), "TRITON_HOME": str(self.folder)}
        return run(*command, cwd=self.folder, env=variables)

    def run_script(self, text, **variables):
        (self.folder / "script.py").write_text(text)
        return self.run("python", "script.py", **variables).splitlines()

    def check_that_naiad_works(self):
        tutorials = shutil.copytree(ROOT / "docs" / "tutorials", self.folder / "tutorials")
        assert "equals NumPy's" in self.run("python", tutorials / "vector_add.py")
        assert "device 0: cpu" in self.run("naiad", "info")
        code = "import triton.language, triton._utils; print(triton.language.__file__)"
        assert Path(self.run("naiad", "run", "python", "-c", code)).is_relative_to(self.folder)


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path / "environment")
    shutil.rmtree(tmp_path / "environment")  # Each has its own copy of LLVM.
