"""The runner of Triton's tests, on a small checkout that is made here."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def tools_on_the_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")


CORE = """
import os, pytest, torch, triton

@pytest.mark.cpu
def test_crash():
    os.kill(os.getpid(), 9)

@pytest.mark.cpu
@pytest.mark.parametrize("name", ["naiad", "worded otherwise"])
def test_name(name):
    assert triton.jit.__module__.startswith(name)

@pytest.mark.cpu
def test_skip():
    assert torch.cuda.get_device_capability() == (0, 0)
    pytest.skip()

def test_for_gpus():
    assert False
"""
ROW = "| `test_core.py::test_name` | cpu, extra | Error wording | `worded otherwise` | Why |\n"


def test_a_run_outlives_a_crash_and_leaves_the_checkout_alone(tmp_path):
    from upstream.suites import SUITES

    folder = tmp_path / "checkout/python/test/unit/language"
    folder.mkdir(parents=True)
    for name in SUITES["cpu"].files:
        (folder / name).write_text(CORE if name == "test_core.py" else "")
    options = "def pytest_addoption(parser): parser.addoption('--device')"
    (folder.parents[1] / "conftest.py").write_text(options)
    (page := tmp_path / "page.md").write_text(ROW)
    before = sorted(tmp_path.rglob("*"))
    command = [sys.executable, "-m", "upstream", tmp_path / "checkout", "--exceptions", page]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tools")}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert "4 cases, 1 passed, 2 failed (1 of them listed), 1 skipped" in run.stdout
    assert "such as test_core.py::test_crash\nthe process ended with status -9" in run.stdout
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("outcome", "detail", "others", "objection"),
    [
        ("failed", "it is worded otherwise", 100, None),
        ("failed", "it is worded otherwise", 99, "over 1%"),
        ("failed", "3 != 4", 100, "not listed"),
        ("passed", "", 100, "listed but does not fail"),
    ],
)
def test_the_verdict(outcome, detail, others, objection):
    from upstream import verdict
    from upstream.journal import Entry

    entries = [Entry(f"test_core.py::test_other[{n}]", "passed") for n in range(others)]
    entries.append(Entry("test_core.py::test_name[x]", outcome, detail))
    found = verdict.objections(entries, verdict.read_exceptions(ROW, "cpu"), 0.01, whole=True)
    assert [objection in text for text in found] == ([True] if objection else [])


def test_exceptions_need_one_of_the_reasons():
    from upstream import verdict

    page = (ROOT / "docs/compatibility.md").read_text("utf-8")
    assert verdict.read_exceptions(page, "cpu")
    assert not verdict.read_exceptions(ROW, "simulator")
    with pytest.raises(ValueError, match="Too hard"):
        verdict.read_exceptions(ROW.replace("Error wording", "Too hard"), "cpu")
