"""`tools/gpu_check.py`, rehearsed on the simulator, and its way of surviving bad tests."""

import json
import os
import subprocess
import sys
import sysconfig
import time
import venv
from importlib import import_module
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[1] / "tools"

TESTS = """
import os, time

def test_before(): pass
def test_wrong(): assert 1 == 2, "a wrong value"
def test_crash(): os.abort()
def test_hang(): time.sleep(600)
def test_after(record_property): record_property("naiad", 1.5)
"""

# As after a fault on a GPU, everything else in the process fails too.
SPOILING_TESTS = """
import sys, types

def fail(): raise RuntimeError("an illegal address")

def test_launch():
    cuda = types.SimpleNamespace(is_initialized=lambda: True, synchronize=fail)
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)

def test_next(): assert "torch" not in sys.modules
"""


@pytest.fixture
def checks(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    return lambda name: import_module(f"gpu_checks.{name}")


@pytest.fixture
def run_pool(checks, tmp_path):
    def run(files, *options, workers=1, seconds=120, seconds_a_test=60):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        results = tmp_path / "results.jsonl"
        results.touch()
        variables = {**os.environ, "PYTHONPATH": str(TOOLS), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        arguments = [*files, *options], tmp_path, variables, tmp_path / "pool", results
        checks("pool").Pool(*arguments, seconds_a_test).run(workers, time.monotonic() + seconds)
        return {each.test.split("::")[-1]: each for each in checks("summary").read(results)}

    return run


def statuses(outcomes):
    return {name: outcome.status for name, outcome in outcomes.items()}


def test_a_failure_a_crash_or_a_hang_costs_only_its_own_test(run_pool, checks):
    files = {"test_a.py": TESTS, "test_broken.py": "import no_such_module"}
    outcomes = run_pool(files, workers=2, seconds_a_test=5)
    assert statuses(outcomes) == {
        "collect": "failed",
        "test_before": "passed",
        "test_wrong": "failed",
        "test_crash": "crashed",
        "test_hang": "hung",
        "test_after": "passed",
    }
    assert "a wrong value" in outcomes["test_wrong"].details
    assert "in test_crash" in outcomes["test_crash"].details
    assert outcomes["test_after"].figures == {"naiad": 1.5}
    assert not checks("summary").all_passed(list(outcomes.values()))


def test_a_fault_on_the_gpu_fails_its_test_and_no_other(run_pool):
    outcomes = run_pool({"test_a.py": SPOILING_TESTS})
    assert statuses(outcomes) == {"test_launch": "failed", "test_next": "passed"}
    assert outcomes["test_launch"].details == "an illegal address"


def test_the_deadline_keeps_what_has_been_found(run_pool):
    outcomes = run_pool({"test_a.py": TESTS}, "-k", "before or hang or after", seconds=8)
    expected = {"test_before": "passed", "test_hang": "not run", "test_after": "not run"}
    assert statuses(outcomes) == expected


def test_a_worker_that_cannot_start_is_reported_and_not_replaced(run_pool):
    outcomes = run_pool({"test_a.py": TESTS}, "--no-such-option")
    assert outcomes["start"].status == "crashed"
    assert "--no-such-option" in outcomes["start"].details


def test_speeds_are_judged_against_each_target(checks):
    summary = checks("summary")
    targets = {"Triton": 0.97, "PyTorch": 1.1}
    figures = {"work": "add", "targets": targets, "Triton": 90e-6, "PyTorch": 120e-6}
    outcomes = [
        summary.Outcome("test_speed.py::a", "passed", figures={**figures, "naiad": seconds})
        for seconds in (100e-6, 80e-6)
    ]
    report = summary.render(outcomes, simulated=False)
    assert "| add | 100.0 | 90.0 (0.90 x) | 120.0 (1.20 x) | 0.97 x Triton: MISSED; " in report
    assert "| add | 80.0 | 90.0 (1.12 x) | 120.0 (1.50 x) | 0.97 x Triton: met; " in report
    assert report.count("1.1 x PyTorch: met |") == 2


@pytest.fixture
def python_without_naiad(tmp_path):
    """This environment's packages, less naiad and the tools that could install it."""
    folder = tmp_path / "environment"
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if entry.suffix != ".pth" and not any(
            word in entry.name for word in ("naiad", "hatchling", "nox", "pip")
        ):
            (site / entry.name).symlink_to(entry)
    python = folder / "bin" / "python"
    assert subprocess.run([python, "-c", "import naiad"], check=False).returncode == 1
    return python


@pytest.mark.timeout(900)
def test_the_rehearsal_passes_with_naiad_uninstalled(python_without_naiad, tmp_path):
    speeds = "(test_speed and not h100) or bfloat16_persistent_matmul_specialised_4096"
    chosen = f"test_driver or {speeds} or uint8_codes or test_histogram"
    command = [python_without_naiad, TOOLS / "gpu_check.py", "--simulate", "-k", chosen]
    command += ["--workers", "1", "--minutes", "14", "--output", tmp_path]
    run = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=False)
    sys.stdout.write(run.stdout)
    assert run.returncode == 0
    assert "| conformance | 1 | 0 | 0 | 0 | 0 | 0 |" in run.stdout
    assert "| differential | 1 | 0 | 0 | 0 | 0 | 0 |" in run.stdout
    assert "| matmul 256 x 256 x 512 |" in (tmp_path / "summary.md").read_text()
    outcomes = map(json.loads, (tmp_path / "results.jsonl").read_text().split("\n")[1:])
    assert len([outcome for outcome in outcomes if "test_speed" in outcome["test"]]) == 8
