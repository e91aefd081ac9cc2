"""Starting, pausing and writing profiles. Any number may be open at once."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from naiad import knobs
from naiad.profiler.hooks import Hook, LaunchHook
from naiad.profiler.mode import BaseMode
from naiad.profiler.recording.hub import hub
from naiad.profiler.recording.session import Session

DEFAULT_PROFILE_NAME = "proton"

Name = str | os.PathLike[str] | None


def new_session(
    name: Name = None,
    *,
    context: str | None = "shadow",
    data: str | None = "tree",
    backend: str | None = None,
    mode: str | BaseMode | None = None,
    hook: str | Hook | None = None,
) -> Session:
    if not (hook is None or hook == "triton" or isinstance(hook, Hook)):
        raise ValueError(f'hook must be "triton" or a Hook, got {hook!r}')
    hook = LaunchHook() if isinstance(hook, str) else hook
    path = os.path.abspath(os.path.expanduser(name or DEFAULT_PROFILE_NAME))
    return Session(path, context or "shadow", data or "tree", backend, mode, hook)


def start(
    name: Name = None,
    *,
    context: str | None = "shadow",
    data: str | None = "tree",
    backend: str | None = None,
    mode: str | BaseMode | None = None,
    hook: str | Hook | None = None,
) -> int | None:
    """Start a profile, and give its number, or None if TRITON_PROTON_DISABLE is set.

    A profile of that name that is open already is activated instead. One that is still open when
    the process exits is written then.

    Args:
        name: The file's path without its extension.
        context: "shadow" places kernels by scopes, and "python" by Python's calls.
        data: "tree" keeps totals, and "trace" every launch.
        backend: "cpu", "cupti", "rocprofiler", "roctracer", "simulator" or "instrumentation". By
            default the mode or the active driver decides.
        mode: One of `profiler.mode`, or its text.
        hook: "triton" takes names and metrics from each kernel's `launch_metadata`.
    """
    if knobs.proton.disable:
        return None
    session = new_session(name, context=context, data=data, backend=backend, mode=mode, hook=hook)
    return hub.open(session)


def activate(session: int | None = None) -> None:
    """Resume one profile, or all."""
    hub.set_active(hub.chosen(session), True)


def deactivate(session: int | None = None, flushing: bool = False) -> None:
    """Pause one profile, or all. `flushing` waits until the GPU's records have arrived."""
    hub.set_active(hub.chosen(session), False)
    if flushing:
        hub.flush()


def finalize(session: int | None = None, output_format: str | None = "") -> None:
    """End one profile, or all, and write it as "hatchet", "hatchet_msgpack" or "chrome_trace"."""
    hub.close([each for each in hub.chosen(session) if each is not hub.command], output_format)


def profile(func: Callable[..., Any] | None = None, **settings: Any) -> Any:
    """Make a function's calls a profile, with `start`'s arguments. `finalize` writes it."""
    if func is None:
        return functools.partial(profile, **settings)

    @functools.wraps(func)
    def profiled(*args: Any, **kwargs: Any) -> Any:
        session = start(**settings)
        try:
            return func(*args, **kwargs)
        finally:
            if session in hub.sessions:
                deactivate(session)

    return profiled
