"""Names for parts of the host's program."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import ContextDecorator
from typing import Any, Self

from naiad.profiler import _native
from naiad.profiler.errors import ProfilerError
from naiad.profiler.recording.hub import hub

Metrics = Mapping[str, Any] | None

#: The state of kernels that run only to compute a launch's metadata. Viewers leave them out.
COMPUTE_METADATA_SCOPE_NAME = "__proton_launch_metadata"


def _checked(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a scope's name must be a string, got {name!r}")
    return name if name.isascii() else name.encode(errors="backslashreplace").decode()


def enter_scope(name: str, *, metrics: Metrics = None) -> None:
    """Open a scope in this thread. What it launches counts under the scope until that ends."""
    _native.push(_checked(name), hub.note(metrics) if metrics else "")


def exit_scope(name: str | None = None, *, metrics: Metrics = None) -> None:
    """End this thread's innermost scope. If `name` is given, it must be that scope's."""
    if name is not None:
        names = [each for each, is_range in _native.open_scopes() if not is_range]
        if names and names[-1] != _checked(name):
            raise ProfilerError(f"cannot end the scope {name!r}: the innermost is {names[-1]!r}")
    note = ""
    try:
        note = hub.note(metrics) if metrics else ""
    finally:
        was_open = _native.pop(note)
    if not was_open:
        raise ProfilerError("cannot end a scope: this thread has none open")


class scope(ContextDecorator):
    """A scope around a block or a function. Metrics are numbers, tensors or lists of numbers.

    A metric adds up over repeats and into the scopes around. With `(exc)` after its name it adds up
    only over repeats, and with `(pty)` the last value stands.
    """

    def __init__(self, name: str, metrics: Metrics = None) -> None:
        self.name, self.metrics = name, metrics

    def __enter__(self) -> Self:
        enter_scope(self.name, metrics=self.metrics)
        return self

    def __exit__(self, *_exception: object) -> None:
        _native.pop("")


class _Stacks(threading.local):
    """One object may be in use in many threads, and in recursive calls."""

    def __init__(self) -> None:
        self.starts: list[int] = []
        self.states: list[str] = []


_stacks = _Stacks()


class cpu_timed_scope(scope):
    """A scope that also records the host's time inside it, as `cpu_time`."""

    def __enter__(self) -> Self:
        super().__enter__()
        _stacks.starts.append(time.perf_counter_ns())
        return self

    def __exit__(self, *_exception: object) -> None:
        exit_scope(metrics={"cpu_time (ns)(exc)": time.perf_counter_ns() - _stacks.starts.pop()})


def enter_state(name: str) -> None:
    """Put `name` just above each kernel that this thread launches. The innermost state stands."""
    _stacks.states.append(_native.swap_state(_checked(name)))


def exit_state() -> None:
    _native.swap_state(_stacks.states.pop() if _stacks.states else "")


class state(ContextDecorator):
    """A state around a block or a function."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> Self:
        enter_state(self.name)
        return self

    def __exit__(self, *_exception: object) -> None:
        exit_state()
