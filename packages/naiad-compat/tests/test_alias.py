"""The alias, tried in new processes on a machine where another `triton` is installed."""

import os
import signal
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

NAIAD = Path(sysconfig.get_path("scripts"), "naiad")
RUN = [NAIAD, "run"]


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A folder on PYTHONPATH that holds a stand-in for the real Triton."""
    folder = tmp_path / "site"
    (folder / "triton").mkdir(parents=True)
    (folder / "triton/__init__.py").write_text("__version__ = '9.9'")
    (folder / "triton/only_in_triton.py").touch()
    (folder / "triton-9.9.dist-info").mkdir()
    (folder / "triton-9.9.dist-info/METADATA").write_text("Name: triton\nVersion: 9.9\n")
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


def execute(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def printed(script, prefix=RUN):
    Path("script.py").write_text(textwrap.dedent(script))
    result = execute(*prefix, sys.executable, "script.py")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def test_importing_naiad_leaves_triton_alone():
    assert printed("import naiad.compat, triton; print(triton.__version__)", []) == ["9.9"]


def test_modules_are_the_same_objects_and_keep_their_names():
    assert printed("""
        import sys
        import triton.language.core, triton.compiler.compiler, triton.runtime.autotuner
        import naiad
        for name in "", ".language", ".language.core", ".compiler.compiler", ".runtime.autotuner":
            module = sys.modules["triton" + name]
            print(module is sys.modules["naiad" + name] and module.__spec__.name == "naiad" + name)
    """) == ["True"] * 5  # fmt: skip


@pytest.mark.parametrize("before", ["pass", "import naiad.runtime", "import triton; triton.jit"])
def test_a_submodule_does_not_displace_the_object_of_the_same_name(before):
    assert printed(f"""
        {before}
        from triton.runtime.driver import driver
        import triton
        print(triton.runtime.driver.active is driver.active, triton.runtime.driver is driver)
    """) == ["True", "True"]


def test_libraries_can_probe_for_triton():
    assert printed("""
        from importlib import metadata, util
        print(util.find_spec("triton") is not None, metadata.version("triton"))
        print("triton" in metadata.packages_distributions()["triton"])
        import triton
        print(triton.__version__, util.find_spec("triton") is not None)
        print(util.find_spec("triton.language") is not None, util.find_spec("triton.absent"))
    """) == ["True", "3.7.1", "True", "3.7.1", "True", "True", "None"]


def test_an_installer_sees_only_real_metadata(site):
    assert printed(f"""
        from importlib.metadata import distributions
        print(*(found.version for found in distributions(path=[{str(site)!r}])))
    """) == ["9.9"]


def test_a_missing_module_never_comes_from_the_real_triton():
    assert printed("""
        try:
            import triton.only_in_triton
        except ModuleNotFoundError as error:
            print(error.name)
    """) == ["triton.only_in_triton"]


@pytest.mark.parametrize(
    "statement",
    ["from triton.experimental import gluon", "import triton.experimental.gluon.language"],
)
def test_gluon_is_refused_by_name(statement):
    result = execute(*RUN, sys.executable, "-c", statement)
    assert result.stderr.splitlines()[-1].startswith("ImportError: Gluon is not supported")


DESCENDANTS = """
    import multiprocessing, subprocess, sys

    def show():
        import triton
        print(triton.__name__, flush=True)

    def show_with_child():
        show()
        subprocess.run([sys.executable, "-c", "import script; script.show()"], check=True)

    if __name__ == "__main__":
        {}
        show_with_child()
        for method in "spawn", "forkserver", "fork":
            child = multiprocessing.get_context(method).Process(target=show_with_child)
            child.start()
            child.join()
"""


def test_run_reaches_children_and_grandchildren():
    assert printed(DESCENDANTS.format("pass")) == ["naiad"] * 8


def test_install_reaches_children_and_grandchildren():
    script = DESCENDANTS.format("import naiad.compat; naiad.compat.install()")
    assert printed(script, []) == ["naiad"] * 8


def test_run_reaches_through_a_shell():
    line = '"$0" -c "import triton; print(triton.__name__)"'
    assert execute(*RUN, "sh", "-c", line, sys.executable).stdout == "naiad\n"


def test_repeating_the_alias_changes_nothing():
    assert printed(
        """
        import os, sys, triton, naiad.compat
        before = os.environ["PYTHONPATH"], list(sys.meta_path)
        naiad.compat.install()
        print(before == (os.environ["PYTHONPATH"], sys.meta_path), before[0].count("startup"))
        """,
        RUN + RUN,
    ) == ["True", "1"]


def test_install_refuses_once_triton_is_imported():
    script = """
        import os, sys, triton, naiad.compat
        before = os.environ["PYTHONPATH"], list(sys.meta_path)
        try:
            naiad.compat.install()
        except RuntimeError as error:
            print("already imported" in str(error), sys.modules["triton"].__version__)
        print(before == (os.environ["PYTHONPATH"], sys.meta_path))
    """
    assert printed(script, []) == ["True", "9.9", "True"]


def test_an_existing_sitecustomize_runs_once_and_sees_the_alias(site):
    (site / "sitecustomize.py").write_text(
        "import sys\nif sys.argv[0] == 'script.py':\n    import triton; print(triton.__name__)"
    )
    assert printed("import sitecustomize; print(sitecustomize.triton.__name__)") == ["naiad"] * 2


@pytest.mark.parametrize("prefix", [RUN, []], ids=["run", "install"])
def test_the_alias_reaches_a_child_whose_path_is_made_from_the_parents(site, prefix):
    (site / "sitecustomize.py").touch()
    script = f"""
        import os, subprocess, sys
        {"" if prefix else "import naiad.compat; naiad.compat.install()"}
        command = [sys.executable, "-c", "import triton; print(triton.__name__)"]
        subprocess.run(command, env=os.environ | {{"PYTHONPATH": os.pathsep.join(sys.path)}})
    """
    assert printed(script, prefix) == ["naiad"]


def test_the_search_path_gains_only_the_startup_folder(monkeypatch):
    script = "import sys; print(*(p for p in sys.path if not p.endswith('compat/startup')))"
    assert printed(script) == printed(script, [])
    monkeypatch.delenv("PYTHONPATH")
    assert printed(script) == printed(script, [])


def test_a_python_without_naiad_works_but_does_not_get_the_real_triton():
    venv.create("bare", symlinks=True)
    result = execute(*RUN, "bare/bin/python", "-c", "print('started'); import triton")
    assert result.stdout == "started\n"
    assert "Install naiad for that Python" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_arguments_and_input_arrive_untouched(separator):
    words = ["--help", "--", "", "two words", "$HOME", "-h"]
    code = "import sys; print(sys.argv[1:], input())"
    result = execute(*RUN, *separator, sys.executable, "-c", code, *words, input="typed")
    assert result.stdout == f"{words} typed\n"


def test_the_exit_status_passes_through():
    assert execute(*RUN, "sh", "-c", "exit 37").returncode == 37


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGPIPE])
def test_signals_reach_the_command(number):
    command = [*RUN, "sh", "-c", "echo ready; exec sleep 20"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        os.kill(process.pid, number)
        assert process.wait() == -number


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ([], 2, "give a command"),
        (["no-such-program"], 127, "cannot run 'no-such-program'"),
        (["./train.py"], 126, "write naiad run python ./train.py"),
    ],
)
def test_a_command_that_cannot_start_is_explained(command, status, message):
    Path("train.py").touch()
    result = execute(*RUN, *command)
    assert result.returncode == status
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_private_modules_import_in_every_spelling():
    assert printed("""
        from triton import _utils
        import triton._internal_testing as helpers
        from triton._utils import is_power_of_two
        from triton.runtime._allocation import NullAllocator
        print(_utils.is_power_of_two is is_power_of_two, helpers.is_cpu(), helpers.is_cuda())
        print(helpers.requires_tma.args)
    """) == ["True", "True", "False", "(True,)"]


@pytest.mark.parametrize("first", ["naiad.language", "triton"])
def test_the_language_says_it_is_tritons_whichever_is_imported_first(first):
    """PyTorch writes that module's name into the code that it generates."""
    code = f"import {first}; import triton.language as tl; print(tl.constexpr.__module__)"
    shown = subprocess.check_output([*RUN, sys.executable, "-c", code], text=True)
    assert shown.startswith("triton.language")
