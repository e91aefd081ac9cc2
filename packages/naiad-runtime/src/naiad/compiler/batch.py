"""Compiles many kernels at once: here, in worker processes, and with other users of the cache."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from naiad import knobs
from naiad.compiler import jobs, workers
from naiad.compiler.building import Build
from naiad.compiler.stages import Job, Product, run_stages
from naiad.ir import Function
from naiad.runtime import locks
from naiad.runtime.cache import Release, claim_entry

#: About how many ops the stages get through in the time that a worker takes to start.
_OPS_PER_WORKER = 250
#: Each claim holds a file open.
_MOST_CLAIMS = 128
_POLL_SECONDS = 0.001
_CLAIM_POLL_SECONDS = 0.05


@dataclass(eq=False)
class _Task:
    build: Build
    job: Job
    release: Release
    ticket: str | None = None


class Batch:
    """Collects builds until the first result is wanted. Hold `locks.compiling` until `close`."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._tasks: list[_Task] = []
        #: Builds that another process has claimed, or that bypass the cache.
        self._elsewhere: list[Build] = []
        self._ops = 0
        self._spool: workers.Spool | None = None

    def defer(self, build: Build) -> Callable[[], object]:
        """Start a build, and give what waits for it."""
        release = claim_entry(build.key, 0) if build.reads_cache else None
        if release is None:
            self._elsewhere.append(build)
            return self.finish
        with contextlib.ExitStack() as unless_queued, build.keeping_errors():
            unless_queued.callback(release)
            if not build.find():
                self._tasks.append(_Task(build, build.lower(), release))
                unless_queued.pop_all()
                self._share()
        if len(self._tasks) >= _MOST_CLAIMS:
            self._finish_tasks()
        return self.finish

    def _share(self) -> None:
        """Offer the tasks to as many workers as have been started or are worth starting."""
        start = self._tasks[-1].job.start
        self._ops += sum(1 for _ in start.body.walk()) if isinstance(start, Function) else 0
        allowed = min(knobs.compilation.workers, len(self._tasks) - 1)
        wanted = min(allowed, self._ops // _OPS_PER_WORKER)
        if not allowed or not (wanted or workers.running()):
            return
        with contextlib.suppress(OSError, jobs.WorkerError):  # This process can do it all.
            self._spool = self._spool or workers.Spool()
            self._spool.hire(wanted)
            for task in self._tasks:
                task.ticket = task.ticket or self._spool.offer(
                    jobs.pack(task.job, task.build.backend)
                )

    def finish(self) -> None:
        with locks.compiling:
            # Waiting for others comes last, when no claim is held that they could be waiting for.
            self._finish_tasks()
            self._await_others()

    def _await_others(self) -> None:
        """Wait for as long as they keep finishing kernels, in whatever order."""
        last_progress = time.monotonic()
        while self._elsewhere:
            is_stuck = time.monotonic() - last_progress >= knobs.cache.wait
            for build in list(self._elsewhere):
                with build.keeping_errors():
                    build.run(seconds=0, insist=is_stuck)
                if build.is_done:
                    self._elsewhere.remove(build)
                    last_progress = time.monotonic()
            if self._elsewhere:
                time.sleep(_CLAIM_POLL_SECONDS)

    def _finish_tasks(self) -> None:
        with _progress(self._title, len(self._tasks)) as advance:
            while self._tasks:
                if self._finish_one():
                    advance()
                else:
                    time.sleep(_POLL_SECONDS)

    def _finish_one(self) -> bool:
        for task in self._tasks:
            if task.ticket and (answer := workers.answer_to(task.ticket)):
                return self._complete(task, answer)
        # Workers start from the front.
        for task in reversed(self._tasks):
            if task.ticket is None or workers.withdraw(task.ticket):
                return self._complete(task, None)
        return False

    def _complete(self, task: _Task, answer: bytes | None) -> bool:
        with task.build.keeping_errors():
            product: Product | None = None
            if answer:
                with contextlib.suppress(jobs.WorkerError):
                    product = jobs.unpack(answer)
            task.build.store(product or run_stages(task.job, task.build.backend))
        self._tasks.remove(task)
        task.release()
        return True

    def close(self) -> None:
        """Give up whatever is unfinished, as after Ctrl-C."""
        if any(task.ticket for task in self._tasks):
            workers.stop()
        while self._tasks:
            self._tasks.pop().release()
        self._elsewhere.clear()
        if self._spool:
            self._spool.close()


@contextlib.contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[], Any]]:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if total < 2 or not on_terminal or not knobs.autotuning.progress:
        yield lambda: None
        return
    from tqdm import tqdm

    # By default tqdm starts a thread and makes a lock between processes.
    bar_class = type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})
    with bar_class(desc=f"compiling {title}", total=total, unit="kernel", leave=False) as bar:
        yield bar.update
