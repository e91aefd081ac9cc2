"""Where the program is, as a profile sees it."""

import inspect

from naiad.profiler import _native
from naiad.profiler.recording.hub import hub


def depth(session: int | None = 0) -> int | None:
    """How many scopes this thread has open, or for the context "python" how many calls."""
    for chosen in hub.chosen(session):
        is_python = chosen.context == "python"
        return len(inspect.stack(0)) - 1 if is_python else len(_native.open_scopes())
    return None
