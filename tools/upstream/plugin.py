"""The pytest plug-in: chooses a suite's cases, records them, and answers for `torch.cuda`."""

import hashlib
import math
import re
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Generator
from contextlib import nullcontext
from pathlib import Path

import pytest

from upstream import journal
from upstream.suites import SUITES, Suite

#: When a sample's cases skip themselves, this many times as many are tried in their place.
_SPARES = 25
#: A case whose numeric parameters multiply to more is sampled last, as it may take very long.
_MODEST_SIZE = 2**28
_OUT_OF_TIME = "the case has used up its CPU time"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--suite", choices=SUITES, required=True)
    parser.addoption("--journal", type=Path, required=True)
    parser.addoption("--sample", type=int)


def pytest_configure(config: pytest.Config) -> None:
    suite = SUITES[config.getoption("suite")]
    sample = config.getoption("sample") or suite.sample
    config.pluginmanager.register(Recorder(suite, sample, config.getoption("journal")))
    _answer_cuda_queries()


def _answer_cuda_queries() -> None:
    """Some tests ask about the GPU whatever the device is. A CPU has capability 0.0."""
    import torch

    from naiad.testing import targets

    capability = divmod(int(targets.get_arch()), 10) if targets.is_cuda() else (0, 0)
    torch.cuda.get_device_capability = lambda device=None: capability
    torch.cuda.get_device_name = lambda device=None: targets.get_arch()
    torch.cuda.synchronize = lambda device=None: None
    torch.cuda.device = nullcontext


def _case(node_id: str) -> str:
    path, _, rest = node_id.partition("::")
    return f"{Path(path).name}::{rest}"


class Recorder:
    def __init__(self, suite: Suite, sample: int | None, path: Path) -> None:
        self.suite = suite
        self.sample = sample
        self.path = path
        self.recorded = journal.read(path)
        self.cases_run = Counter(
            e.function for e in self.recorded.values() if e.outcome != "skipped"
        )
        #: The functions of which a case ran out of time. A sample takes no more of them.
        self.slow = {
            entry.function for entry in self.recorded.values() if entry.outcome == "unfinished"
        }
        self.reports: list[pytest.TestReport] = []

    def _belongs(self, item: pytest.Item) -> bool:
        markers = {marker.name for marker in item.iter_markers()}
        needed = self.suite.files[item.path.name]
        return (needed is None or needed in markers) and self.suite.covered not in markers

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        chosen = [item for item in items if self._belongs(item)]
        if self.sample:
            chosen = _candidates(chosen, self.sample * _SPARES)
        items[:] = [item for item in chosen if _case(item.nodeid) not in self.recorded]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            raise session.Interrupted("some files could not be collected")
        for item in session.items:
            function = journal.function_of(_case(item.nodeid))
            if self.sample is None or (
                self.cases_run[function] < self.sample and function not in self.slow
            ):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        case = _case(item.nodeid)
        journal.append(self.path, journal.Entry(case, "started"))
        self.reports.clear()
        start = time.process_time()
        result = yield
        outcome, detail = self._outcome()
        entry = journal.Entry(case, outcome, detail, round(time.process_time() - start, 3))
        journal.append(self.path, entry)
        self.cases_run[entry.function] += outcome != "skipped"
        if outcome == "unfinished":
            self.slow.add(entry.function)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        """Limit the CPU time, which unlike the wall's does not depend on the machine's load."""
        signal.signal(signal.SIGPROF, lambda *_: pytest.fail(_OUT_OF_TIME, pytrace=False))
        signal.setitimer(signal.ITIMER_PROF, self.suite.seconds)
        try:
            return (yield)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    def _outcome(self) -> tuple[journal.Outcome, str]:
        for report in self.reports:
            if report.failed:
                is_too_large = self.suite.sample and _OUT_OF_TIME in report.longreprtext
                return "unfinished" if is_too_large else "failed", report.longreprtext
        for report in self.reports:
            if report.skipped:
                skipped = isinstance(report.longrepr, tuple)
                return "skipped", report.longrepr[2] if skipped else "expected to fail"  # type: ignore[index]
        return "passed", ""


def _candidates(items: list[pytest.Item], limit: int) -> list[pytest.Item]:
    """At most `limit` cases of each function, in an order that is mixed but never changes."""
    by_function = defaultdict(list)
    for item in items:
        by_function[journal.function_of(item.nodeid)].append(item)

    def rank(item: pytest.Item) -> tuple[int, bytes]:
        size = math.prod(max(int(n), 1) for n in re.findall(r"(?<![\w.])\d+\b", item.name))
        return max(size, _MODEST_SIZE), hashlib.sha256(item.name.encode()).digest()

    return [item for cases in by_function.values() for item in sorted(cases, key=rank)[:limit]]
