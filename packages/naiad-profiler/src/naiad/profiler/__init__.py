"""The profiler. It has the interface of Proton, which Triton calls `triton.profiler`."""

from naiad.profiler import context, data, hooks, language, mode, specs
from naiad.profiler.errors import ProfilerError, ProfileWarning
from naiad.profiler.scopes import (
    cpu_timed_scope,
    enter_scope,
    enter_state,
    exit_scope,
    exit_state,
    scope,
    state,
)
from naiad.profiler.sessions import (
    DEFAULT_PROFILE_NAME,
    activate,
    deactivate,
    finalize,
    profile,
    start,
)

__all__ = [
    "DEFAULT_PROFILE_NAME", "ProfileWarning", "ProfilerError", "activate", "context",
    "cpu_timed_scope", "data", "deactivate", "enter_scope", "enter_state", "exit_scope",
    "exit_state", "finalize", "hooks", "language", "mode", "profile", "scope", "specs", "start",
    "state",
]  # fmt: skip
