"""`naiad profile`, and profiles that outlive their scripts."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from naiad.cli import main

from .kernels import load

SCRIPT = """\
import os, signal, sys, time
import numpy as np
import triton, triton.language as tl

@triton.jit
def double(x):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(x + offsets, tl.load(x + offsets) * 2)

def launch():
    double[(4,)](np.ones(4096, np.float32))

"""


def run(ending, *command):
    Path("script.py").write_text(SCRIPT + ending)
    command = [sys.executable, "-m", "naiad", *command]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_script_needs_no_edits_and_gets_a_summary_against_measured_peaks():
    ending = """\
print(sys.argv[1:], __name__)
launch()
if os.fork() == 0:
    launch(), launch()
    sys.exit()
os.wait()
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor()
pool.submit(lambda: (time.sleep(0.05), launch()))
os.chdir("/")
"""
    done = run(ending, "profile", "-n", "out/run", "script.py", "-n", "3")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "['-n', '3'] __main__")
    assert load("out/run.hatchet")["double"].metrics["count"] == 2
    header, _, row = done.stderr.splitlines()[1:4]
    assert float(row.split()[header.split().index("util")]) >= 0
    assert row.endswith("└─ double") and "run.hatchet [--html]" in done.stderr


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("1 / 0", 1),
        ("sys.exit(3)", 3),
        ("os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)", 128 + signal.SIGTERM),
        ("raise KeyboardInterrupt", 128 + signal.SIGINT),
    ],
)
def test_the_profile_survives_the_end_of_the_script(ending, status):
    done = run(f"launch()\n{ending}", "profile", "-q", "-d", "trace", "script.py")
    assert done.returncode == status
    assert '"name":"double"' in Path("proton.chrome_trace").read_text()
    if status == 1:
        assert done.stderr.count("File ") == 1 and "ZeroDivisionError" in done.stderr


PROTON = """\
import triton.profiler as proton, triton.profiler.language as pl
from triton.profiler.hooks.launch import LaunchHook
import triton.profiler.viewer
session = proton.start("own", hook=LaunchHook())
with proton.scope("step"):
    launch()
    {}
"""


@pytest.mark.parametrize(("ending", "status"), [("1 / 0", 1), ("sys.exit(3)", 3)])
def test_proton_code_runs_under_the_alias_and_its_profile_survives_too(ending, status):
    done = run(PROTON.format(ending), "run", sys.executable, "script.py")
    assert done.returncode == status
    assert load("own.hatchet")["step"]["double"].metrics["count"] == 1


def test_a_module_runs_too_and_its_own_profiles_do_not_disturb_the_command():
    ending = PROTON.format("assert session == 0") + "proton.finalize()\nlaunch()\n"
    ending += "proton.deactivate(0)\nlaunch()\nproton.activate()\nlaunch()\nproton.finalize()\n"
    assert run(ending, "profile", "-q", "script").returncode == 0
    assert [load(f"{name}.hatchet").total("count") for name in ("own", "proton")] == [1, 3]


def test_the_command_does_not_overwrite_a_profile_of_the_script():
    ending = "import triton.profiler as proton\nlaunch()\nproton.start()\nlaunch()\n"
    done = run(ending + "proton.finalize()\n", "profile", "-q", "script.py")
    names = "proton.hatchet", "proton.command.hatchet"
    assert [load(name).total("count") for name in names] == [1, 2]
    assert names[1] in done.stderr


@pytest.mark.parametrize("arguments", [[], ["absent.py"], ["absent"]])
def test_a_missing_script_is_refused_and_nothing_is_written(arguments, capsys):
    with pytest.raises(SystemExit):
        main(["profile", *arguments])
    assert "script" in capsys.readouterr().err and os.listdir() == []
