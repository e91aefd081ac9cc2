"""Every check, build and benchmark. Plain `nox` runs what a change must pass."""

import shutil
from pathlib import Path

import nox

nox.options.sessions = ["lint", "typing", "imports", "docs", "tests"]
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")
SOURCES: list[str] = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["sources"]
EXAMPLES = ["examples/array-dsl/src", "examples/evaluator-backend/src"]
PYTHONS = ["3.11", "3.13"]
ON_ALL_CORES = ["-n", "auto", "--dist", "worksteal"]


def requirements(group: str) -> tuple[str, ...]:
    return nox.project.dependency_groups(PROJECT, group)


@nox.session
def lint(session: nox.Session) -> None:
    """Check all Python files with ruff's linter and formatter."""
    session.install(*requirements("lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def typing(session: nox.Session) -> None:
    """Check the sources and the tools with strict mypy."""
    session.install(*requirements("typing"), *PROJECT["project"]["dependencies"])
    session.run(
        "mypy", *(session.posargs or [*SOURCES, *EXAMPLES, "shared", "tools", "noxfile.py"])
    )


@nox.session
def imports(session: nox.Session) -> None:
    """Check which packages import which."""
    session.install(*requirements("imports"))
    # import-linter reads one folder for each package, so merge the sources as installing would.
    merged = Path(session.create_tmp(), "sources").resolve()
    shutil.rmtree(merged, ignore_errors=True)
    for source in SOURCES:
        shutil.copytree(source, merged, dirs_exist_ok=True)
    session.run("lint-imports", "--no-cache", "--no-logo", env={"PYTHONPATH": str(merged)})


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests on all cores. Arguments after `--` go to pytest instead."""
    session.install(*requirements("tests"), "--editable", ".[amd,nvidia,profiler]")
    session.run("pytest", *(session.posargs or ON_ALL_CORES))


@nox.session
def libraries(session: nox.Session) -> None:
    """Run unmodified libraries on naiad. Arguments after `--` go to pytest."""
    session.install(*requirements("libraries"), "--editable", ".")
    session.install("--no-deps", *requirements("kernel-libraries"))
    tests = "tests/libraries", "tests/manual"
    session.run("naiad", "run", "pytest", *tests, "-m", "libraries", *session.posargs)


@nox.session
def simulate(session: nox.Session) -> None:
    """Run the conformance and differential tests on simulated GPUs at 1, 4 and 8 warps."""
    session.install(*requirements("tests"), "--editable", ".[amd,nvidia]")
    chips = [f"sm_{capability}" for capability in (80, 86, 89, 90, 100, 120)]
    chips += ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
    backends = [f"--backend={chip}x{warps}" for chip in chips for warps in (1, 4, 8)]
    options = session.posargs or ON_ALL_CORES
    session.run("pytest", "tests/conformance", "-m", "not cpu_only", *backends, *options)
    # These chips differ in their instructions. The others have those of sm_80 or sm_90.
    names = [
        "sm_80x4",
        "sm_89x1",
        "sm_90x8",
        "gfx90ax1",
        "gfx942x4",
        "gfx950x8",
        "gfx1100x4",
        "gfx1201x8",
    ]
    backends = [f"--backend={name}" for name in names]
    session.run("pytest", "tests/differential", *backends, *options)


@nox.session
def system(session: nox.Session) -> None:
    """Run the tests that need other programs. `.ci/run -s system` installs those first."""
    session.install(*requirements("system"), "--editable", ".[amd,nvidia,profiler,redis]")
    # It is never on the tests' path. It has Proton's viewer, and AMD's headers for a stand-in.
    triton = Path(session.create_tmp(), "triton").resolve()
    if not triton.exists():
        session.install("--no-deps", "--no-compile", "--target", str(triton), "triton==3.9.*")
    options = session.posargs or ON_ALL_CORES
    session.run("pytest", "-m", "system", *options, env={"NAIAD_TEST_TRITON": str(triton)})


@nox.session
def upstream(session: nox.Session) -> None:
    """Run Triton's own tests from a checkout: `nox -s upstream -- PATH`. It takes `-- --help`."""
    session.install(*requirements("upstream"), "--editable", ".[amd,nvidia]")
    session.run("python", "-m", "upstream", *session.posargs, env={"PYTHONPATH": "tools"})


@nox.session(python=PYTHONS)
def packaging(session: nox.Session) -> None:
    """Build every distribution, and install and try each set of them in a clean environment."""
    session.install(*requirements("packaging"))
    tests = ["tests/packaging/test_matrix.py"]
    if session.python == PYTHONS[0]:
        tests.append("tests/packaging/test_installing.py")
    session.run("pytest", *tests, "-m", "packaging", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into build/docs. A warning is an error."""
    session.install(*requirements("docs"), *PROJECT["project"]["dependencies"])
    # Docstrings need no native code, so nothing is built.
    path = {"PYTHONPATH": ":".join(SOURCES)}
    options = "--fail-on-warning", "--fresh-env", "--quiet"
    session.run("sphinx-build", *options, "docs", "build/docs", env=path)


@nox.session
def calibrate(session: nox.Session) -> None:
    """Check the simulator on what Triton and nvcc compile. `-- --triton PYTHON` names a Triton."""
    session.install(*requirements("calibrate"), "--editable", ".")
    # Only its headers are used.
    session.install("--no-deps", "nvidia-cutlass==4.2.0.0")
    session.run("pytest", "tools/calibrate_sim", *session.posargs, env={"PYTHONPATH": "tools"})


@nox.session
def bench(session: nox.Session) -> None:
    """Measure speed beside PyTorch and Triton. `nox -s bench -- --help` lists the options."""
    session.install(*requirements("bench"), "--editable", ".")
    session.install("--no-deps", *requirements("kernel-libraries"))
    session.run("python", "-m", "bench", *session.posargs, env={"PYTHONPATH": "tools"})


@nox.session
def bench_nvidia(session: nox.Session) -> None:
    """Compare the code for an NVIDIA GPU with Triton's. It needs no GPU, and takes `-- --help`."""
    session.install(*requirements("bench"), "--editable", ".[amd,nvidia]")
    session.run("python", "-m", "bench.nvidia", *session.posargs, env={"PYTHONPATH": "tools"})


@nox.session
def bench_growth(session: nox.Session) -> None:
    """Measure compiling ever larger kernels. It needs no GPU, and takes `-- --help`."""
    session.install("--editable", ".[amd,nvidia]")
    session.run("python", "-m", "bench.growth", *session.posargs, env={"PYTHONPATH": "tools"})


@nox.session
def bench_amd(session: nox.Session) -> None:
    """Compare the code for an AMD GPU with Triton's. It needs no GPU, and takes `-- --help`."""
    session.install(*requirements("bench"), "--editable", ".[amd]")
    session.run("python", "-m", "bench.amd", *session.posargs, env={"PYTHONPATH": "tools"})
