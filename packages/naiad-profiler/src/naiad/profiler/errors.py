"""What the profiler raises and warns of."""

from importlib import import_module
from typing import Any

from naiad.ir.errors import NaiadError


class ProfilerError(NaiadError, RuntimeError):
    """A profile cannot be made or read."""


class ProfileWarning(RuntimeWarning):
    """A profile lacks some of what happened."""


def optional_module(name: str, purpose: str) -> Any:
    """Import a library that the bundle installs only with its extra."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise ProfilerError(
            f"{purpose} needs the module {error.name}: install naiad's extra `profiler`"
        ) from None
