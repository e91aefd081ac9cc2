"""Every way of installing gives a working naiad outside the checkout."""

import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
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


@pytest.fixture(scope="module")
def bundle_wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    build_wheel(checkout, folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def member_wheels(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("members")
    for member in sorted((checkout / "packages").iterdir()):
        build_wheel(member, folder)
    return {wheel.name.partition("-")[0]: wheel for wheel in folder.glob("*.whl")}


class Environment:
    """A clean virtual environment, whose programs run with no compiler on their PATH."""

    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True, with_pip=True)

    def install(self, *what, **options):
        run(self.folder / "bin" / "pip", "install", *what, **options)

    def run(self, *command):
        variables = {"PATH": str(self.folder / "bin"), "TRITON_HOME": str(self.folder)}
        return run(*command, cwd=self.folder, env=variables)

    def check_that_naiad_works(self):
        tutorials = shutil.copytree(ROOT / "docs" / "tutorials", self.folder / "tutorials")
        assert "equals NumPy's" in self.run("python", tutorials / "vector_add.py")
        assert "device 0: cpu" in self.run("naiad", "info")
        code = "import triton.language, triton._utils; print(triton.language.__file__)"
        assert Path(self.run("naiad", "run", "python", "-c", code)).is_relative_to(self.folder)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "environment")


def test_from_a_folder(environment, checkout):
    environment.install(".", cwd=checkout)
    environment.check_that_naiad_works()


def test_from_a_git_url(environment, checkout):
    environment.install(f"git+{checkout.as_uri()}")
    environment.check_that_naiad_works()


def test_from_the_bundles_wheel(environment, bundle_wheel):
    environment.install(bundle_wheel)
    environment.check_that_naiad_works()


def test_from_the_members_wheels(environment, member_wheels):
    environment.install(*member_wheels.values())
    environment.check_that_naiad_works()


def test_the_frontend_works_without_the_runtime_or_llvm(environment, member_wheels):
    environment.install(member_wheels["naiad_ir"], member_wheels["naiad_language"])
    (environment.folder / "embed.py").write_text("""
import importlib.util
import numpy as np
import naiad.language as tl
from naiad.frontend import KernelFunction, lower
from naiad.ir.evaluator import run

def count(out):
    tl.store(out + tl.arange(0, 4), tl.arange(0, 4))

out = np.zeros(4, np.int32)
run(lower(KernelFunction(count), {"out": "*i32"}, {}, {}), (1, 1, 1), [out])
print(out, importlib.util.find_spec("llvmlite"), importlib.util.find_spec("naiad.runtime"))
""")
    assert environment.run("python", "embed.py") == "[0 1 2 3] None None\n"


def test_the_members_hold_the_bundles_files_each_once(bundle_wheel, member_wheels):
    def files(wheel):
        with zipfile.ZipFile(wheel) as archive:
            return [name for name in archive.namelist() if ".dist-info/" not in name]

    separate = [name for wheel in member_wheels.values() for name in files(wheel)]
    assert sorted(separate) == sorted(files(bundle_wheel))
    assert [name for name in separate if not name.startswith("naiad/")] == []


def test_only_wheels_with_native_code_are_tied_to_a_platform(checkout, member_wheels):
    for name, wheel in member_wheels.items():
        has_native_code = (checkout / "packages" / name.replace("_", "-") / "native").is_dir()
        assert wheel.name.endswith("-py3-none-any.whl") != has_native_code
