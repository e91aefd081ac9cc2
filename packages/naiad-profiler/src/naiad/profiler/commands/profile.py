"""`naiad profile`."""

from __future__ import annotations

import argparse
import atexit
import os
import runpy
import shlex
import signal
import sys
import traceback
from importlib.metadata import entry_points
from importlib.util import find_spec

from naiad import knobs
from naiad.backends import BackendError
from naiad.profiler.errors import ProfilerError
from naiad.profiler.metrics import COUNT, SAMPLES
from naiad.profiler.recording import vendors
from naiad.profiler.recording.hub import hub
from naiad.profiler.recording.session import Session
from naiad.profiler.recording.store import deep_recursion
from naiad.profiler.sessions import new_session
from naiad.profiler.viewing import columns, table
from naiad.profiler.viewing.limits import measure_peaks
from naiad.profiler.viewing.profile import Frame
from naiad.profiler.viewing.reading import read

_SUMMARY_ROWS = 40


def profile(arguments: list[str]) -> int:
    """Run a script, and write a profile of its kernels."""
    usage = "%(prog)s [OPTION ...] SCRIPT|MODULE [ARGUMENT ...]"
    parser = argparse.ArgumentParser("naiad profile", usage=usage, description=profile.__doc__)
    add = parser.add_argument
    add("-n", "--name", help="the profile's path without its extension (default: proton)")
    add("-b", "--backend", choices=[*vendors.BACKENDS, "instrumentation"])
    add("-c", "--context", choices=["shadow", "python"], default="shadow")
    add("-m", "--mode", help="such as pcsampling, the CPU's default, or mma; none only times")
    add("-d", "--data", choices=["tree", "trace"], default="tree")
    add("-k", "--hook", choices=["triton"], help="take names and metrics from launch_metadata")
    add("-q", "--quiet", action="store_true", help="print no summary, and measure no peaks")
    add("command", nargs=argparse.REMAINDER, help="for example: train.py, or pytest -k matmul")
    given = parser.parse_args(arguments)
    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    if not command:
        parser.error("give a script, for example: naiad profile train.py")
    if not (os.path.exists(command[0]) or _is_module(command[0])):
        parser.error(f"there is no script or module {command[0]!r}")
    for alias in entry_points(group="naiad.tools", name="alias"):
        alias.load()()
    if knobs.proton.disable:
        return _run(command)
    try:
        hub.open(session := _session_for(given), numbered=False)
    except (ProfilerError, BackendError, ValueError) as error:
        parser.exit(2, f"naiad profile: {error}\n")
    hub.command = session
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)
    # By then Python has waited for the script's threads, which may still launch kernels.
    atexit.register(_finish, session, session.path, given.quiet)
    return _run(command)


def _is_module(name: str) -> bool:
    return not name.endswith(".py") and name.isidentifier() and find_spec(name) is not None


def _session_for(given: argparse.Namespace) -> Session:
    mode = given.mode
    if mode is None and (given.backend or vendors.default_backend()) == "cpu":
        mode = "pcsampling"
    settings = {name: getattr(given, name) for name in ("context", "data", "backend", "hook")}
    return new_session(given.name, mode=None if mode == "none" else mode, **settings)


def _terminate(number: int, _frame: object) -> None:
    if hub.command:
        sys.exit(128 + number)
    # A child of a fork, such as a pool's worker, ends as it would have.
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _run(command: list[str]) -> int:
    """As Python runs a script, whose failure it prints without the frames that lead to it."""
    sys.argv = list(command)
    is_script = os.path.exists(command[0])
    sys.path[0] = os.path.dirname(os.path.realpath(command[0])) if is_script else os.getcwd()
    try:
        if is_script:
            runpy.run_path(os.path.abspath(command[0]), run_name="__main__")
        else:
            runpy.run_module(command[0], run_name="__main__", alter_sys=True)
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001
        entry = error.__traceback__
        while entry and entry.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            entry = entry.tb_next
        traceback.print_exception(type(error), error, entry)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _finish(session: Session, asked_path: str, is_quiet: bool) -> None:
    if hub.command is not session:  # This is the child of a fork.
        return
    hub.command = None
    hub.close_all()
    if session.path != asked_path:
        reason = "the script has a profile of the same name"
        print(f"naiad profile: {reason}, so this one is {session.file()}", file=sys.stderr)
    if not (is_quiet or session.phase or session.is_periodic):
        _summarize(session.file())


def _summarize(path: str) -> None:
    found = read(path)
    if not found.root.totals.get(COUNT):
        print(f"\nnaiad profile: no kernel was launched; wrote {path}", file=sys.stderr)
        return
    measure_peaks(found)
    metrics = columns.usual_metrics(found)
    with deep_recursion():
        root = table.tabulate(found, metrics)
        _keep_hot_lines(root)
    lines = list(table.render(root, metrics, 100, "file_function_line", by_size=True))
    rest = [f"... and {len(lines) - _SUMMARY_ROWS} more rows"] * (len(lines) > _SUMMARY_ROWS)
    hint = f"For the whole profile: naiad view {shlex.quote(os.path.relpath(path))} [--html]"
    print("", *lines[:_SUMMARY_ROWS], *rest, "", hint, sep="\n", file=sys.stderr)


def _keep_hot_lines(row: table.Row) -> None:
    """Of the lines of a kernel, those with a tenth of its samples."""
    least = row.frame.totals.get(SAMPLES, 0) / 10

    def is_shown(frame: Frame) -> bool:
        return COUNT in frame.totals or frame.totals.get(SAMPLES, least) >= least

    row.children = [child for child in row.children if is_shown(child.frame)]
    for child in row.children:
        _keep_hot_lines(child)
