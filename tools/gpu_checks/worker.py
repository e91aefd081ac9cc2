"""The pytest plug-in of a worker. It tells the pool how it is doing through files."""

import hashlib
import json
import os
import sys
from pathlib import Path

import pytest

from gpu_checks.summary import Outcome, append

_reports: list[pytest.TestReport] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--claims", type=Path, help="the folder that the workers share")
    parser.addoption("--results", type=Path, help="the file of outcomes")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "timeout: ignored, since the pool has its own limit")


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Leave out what is written for another GPU."""
    if any(item.get_closest_marker("hopper") for item in items):
        from naiad.runtime.driver import driver

        if driver.active.get_current_target().arch != 90:
            items[:] = [item for item in items if not item.get_closest_marker("hopper")]


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _reports.append(report)


def pytest_exception_interact(node: pytest.Item, report: pytest.CollectReport) -> None:
    if report.when == "collect":
        outcome = Outcome(f"{report.nodeid}::collect", "failed", report.longreprtext)
        append(node.config.getoption("--results"), outcome)


def pytest_runtestloop(session: pytest.Session) -> bool:
    folder, results = map(session.config.getoption, ("--claims", "--results"))
    mine = folder / str(os.getpid())
    mine.write_text(json.dumps([item.nodeid for item in session.items]), encoding="utf-8")
    mine.replace(folder / "collected.json")
    mine.with_suffix(".started").touch()
    for item in session.items:
        try:
            (folder / hashlib.sha256(item.nodeid.encode()).hexdigest()).touch(exist_ok=False)
        except FileExistsError:
            continue
        mine.with_suffix(".test").write_text(item.nodeid, encoding="utf-8")
        outcome = _run(item)
        # A kernel's fault may show only now, and belongs to the test that launched it.
        fault = _cuda_fault()
        if fault and outcome.status == "passed":
            outcome = Outcome(item.nodeid, "failed", fault)
        append(results, outcome)
        mine.with_suffix(".test").unlink()
        if fault:
            mine.with_suffix(".spoilt").touch()
            break
    return True


def _run(item: pytest.Item) -> Outcome:
    _reports.clear()
    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    figures = dict(item.user_properties)
    for report in _reports:
        if not report.passed:
            return Outcome(item.nodeid, report.outcome, report.longreprtext, figures)
    return Outcome(item.nodeid, "passed", figures=figures)


def _cuda_fault() -> str | None:
    """After a fault on the GPU, every later call in the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error)
    return None
