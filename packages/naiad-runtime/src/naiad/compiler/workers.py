"""Processes that help this one to compile.

`multiprocessing` would be unsafe here. Its `fork` copies a process in which CUDA or OpenMP may be
running, and its `spawn` runs the user's script again. So each worker is a new interpreter that
imports naiad alone.

Jobs are files in a private folder. Every worker is told of every job, and whoever renames the file
first has taken it, this process included. So nobody waits for a worker to start, no thread competes
with the compiler for the GIL, and a job whose worker dies is just taken back.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import select
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from subprocess import Popen

_IDLE_SECONDS = 60
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; import naiad.compiler.workers as w; w.serve()"

_workers: list[Popen[bytes]] = []


def running() -> int:
    for worker in [worker for worker in _workers if worker.poll() is not None]:
        _dismiss(worker)
    return len(_workers)


def _dismiss(worker: Popen[bytes]) -> None:
    _workers.remove(worker)
    with worker:
        worker.kill()


@atexit.register
def stop() -> None:
    while _workers:
        _dismiss(_workers[-1])


def _disown() -> None:
    for worker in _workers:
        assert worker.stdin is not None
        worker.stdin.close()
        worker.returncode = 0  # It is the parent's child, and not ours to wait for.
    _workers.clear()


os.register_at_fork(after_in_child=_disown)


def _start() -> Popen[bytes] | None:
    import subprocess

    # Where Python is embedded or frozen, the executable is the user's application.
    if not os.path.basename(sys.executable or "").startswith("python") or hasattr(sys, "frozen"):
        return None
    try:
        worker = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *(os.path.abspath(path) for path in sys.path)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the user's program.
        )
    except OSError:
        return None
    assert worker.stdin is not None
    os.set_blocking(worker.stdin.fileno(), False)
    _workers.append(worker)
    return worker


def _tell(worker: Popen[bytes], path: str) -> None:
    assert worker.stdin is not None
    # A worker that is gone, or far behind, leaves the job to the others.
    with contextlib.suppress(OSError):
        os.write(worker.stdin.fileno(), os.fsencode(path) + b"\0")


class Spool:
    """Jobs on offer to the workers. Raises `OSError` if there is no room for them."""

    def __init__(self) -> None:
        import tempfile

        self._folder = tempfile.TemporaryDirectory(prefix="naiad-", ignore_cleanup_errors=True)
        self._offered: list[str] = []

    def close(self) -> None:
        self._folder.cleanup()

    def hire(self, count: int) -> None:
        """Start workers until there are `count`."""
        for _ in range(count - running()):
            if worker := _start():
                for path in self._offered:
                    _tell(worker, path)

    def offer(self, packed: bytes) -> str:
        """Gives the job's ticket."""
        ticket = os.path.join(self._folder.name, str(len(self._offered)))
        with open(ticket, "wb") as file:
            file.write(packed)
        self._offered.append(ticket)
        for worker in _workers:
            _tell(worker, ticket)
        return ticket


def withdraw(ticket: str) -> bool:
    """Take a job back, unless a living worker has it or has answered."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(ticket)
        return True
    running()
    names = [*(f"{ticket}.{worker.pid}" for worker in _workers), f"{ticket}.answer"]
    return not any(map(os.path.exists, names))


def answer_to(ticket: str) -> bytes | None:
    try:
        with open(f"{ticket}.answer", "rb") as file:
            return file.read()
    except FileNotFoundError:
        return None


def serve() -> None:
    """A worker's life. It ends with its parent, after a while without work, or on any fault."""
    import gc

    gc.disable()  # Importing and compiling make many objects and free few.
    from naiad.compiler.jobs import run_packed

    unread = b""
    while select.select([0], [], [], _IDLE_SECONDS)[0] and (more := os.read(0, 1 << 16)):
        *tickets, unread = (unread + more).split(b"\0")
        for ticket in map(os.fsdecode, tickets):
            taken = f"{ticket}.{os.getpid()}"
            with contextlib.suppress(FileNotFoundError):  # Someone else was first.
                os.rename(ticket, taken)
                with open(taken, "r+b") as file:
                    answer = run_packed(file.read())
                    file.seek(0)
                    file.write(answer)
                    file.truncate()
                os.rename(taken, f"{ticket}.answer")
                gc.collect(0)
