"""Runs pytest in several processes, so that a test that crashes or hangs costs only itself.

Each worker collects all tests and takes those that no other has taken: see `worker`. One that dies
or overruns is replaced. Outcomes go straight to a file, so they survive whatever happens later.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpu_checks.summary import Outcome, append, read

_POLL_SECONDS = 0.1
#: Enough for pytest's whole stack, whose innermost frame a crash prints first.
_LOG_TAIL = 20_000


@dataclass
class Pool:
    pytest_arguments: list[str]
    root: Path
    environment: dict[str, str]
    #: Where the workers leave their claims and logs.
    folder: Path
    results: Path
    seconds_a_test: float = 75

    def run(self, workers: int, deadline: float) -> None:
        """`deadline` is a value of `time.monotonic`."""
        self.folder.mkdir()
        running: list[subprocess.Popen[bytes]] = []
        try:
            running += (self._start() for _ in range(workers))
            while running and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                for worker in list(running):
                    if (overran := self._has_overrun(worker)) or worker.poll() is not None:
                        running.remove(worker)
                        _kill(worker)
                        if self._needs_successor(worker, overran):
                            running.append(self._start())
        finally:
            for worker in running:
                _kill(worker)
            self._note_the_rest()

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "pytest", "-q", "-p", "gpu_checks.worker"]
        command += ["-p", "no:cacheprovider", "--continue-on-collection-errors", "--tb=short"]
        command += [f"--claims={self.folder}", f"--results={self.results}"]
        unnamed = self.folder / "log"
        with unnamed.open("wb") as log:
            worker = subprocess.Popen(
                [*command, *self.pytest_arguments],
                cwd=self.root,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        unnamed.rename(self._file(worker, "log"))
        return worker

    def _file(self, worker: subprocess.Popen[bytes], kind: str) -> Path:
        return self.folder / f"{worker.pid}.{kind}"

    def _has_overrun(self, worker: subprocess.Popen[bytes]) -> bool:
        try:
            return time.time() - self._file(worker, "test").stat().st_mtime > self.seconds_a_test
        except FileNotFoundError:
            return False

    def _needs_successor(self, worker: subprocess.Popen[bytes], overran: bool) -> bool:
        """Record why a worker has gone. One that failed before its first test would fail again."""
        log = self._file(worker, "log").read_text(encoding="utf-8", errors="replace")[-_LOG_TAIL:]
        ending = "ran out of time" if overran else f"ended with status {worker.returncode}"
        current = self._file(worker, "test")
        if current.exists():
            test = current.read_text(encoding="utf-8")
            append(
                self.results, Outcome(test, "hung" if overran else "crashed", f"{log}\n{ending}")
            )
            return True
        if not self._file(worker, "started").exists():
            name = f"{self.folder.name}::start"
            append(self.results, Outcome(name, "crashed", f"{log}\nthe worker {ending}"))
        return self._file(worker, "spoilt").exists()

    def _note_the_rest(self) -> None:
        collected = self.folder / "collected.json"
        known = {outcome.test for outcome in read(self.results)}
        tests = json.loads(collected.read_bytes()) if collected.exists() else [self.folder.name]
        for test in tests:
            if test not in known:
                append(self.results, Outcome(test, "not run"))


def _kill(worker: subprocess.Popen[bytes]) -> None:
    """End a worker and its children. One that is stuck inside the driver is left behind."""
    with suppress(ProcessLookupError):
        os.killpg(worker.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):
        worker.wait(timeout=0.5)
