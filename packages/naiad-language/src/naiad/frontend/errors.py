"""Turns whatever goes wrong while lowering into a diagnostic at a place in the kernel."""

from __future__ import annotations

import traceback

from naiad.ir import IRError, Location
from naiad.ir.errors import CompilationError
from naiad.language.errors import RuleError, StaticAssertionError


class CompileTimeAssertionFailure(CompilationError):
    """A `tl.static_assert` failed."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel uses Python syntax that has no meaning in a kernel."""


def _origin_in_users_code(error: Exception, location: Location) -> list[str]:
    """A note on where a constexpr function or a user's builtin raised the error."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not frame.f_globals.get("__name__", "").startswith(("naiad.", "contextlib", "inspect")):
            if (frame.f_code.co_filename, line) == (location.file, location.line):
                break
            return [f"raised in {frame.f_code.co_name} at {frame.f_code.co_filename}:{line}"]
    return []


def diagnose(error: Exception, location: Location) -> CompilationError:
    if isinstance(error, CompilationError):
        return error
    notes = [*getattr(error, "__notes__", ()), *_origin_in_users_code(error, location)]
    if isinstance(error, StaticAssertionError):
        return CompileTimeAssertionFailure(location, str(error), notes)
    if isinstance(error, RuleError):
        return CompilationError(location, str(error), notes, error.help)
    if isinstance(error, RecursionError):
        return CompilationError(location, "the kernel nests too deeply for Python's stack")
    speaks_for_itself = isinstance(error, IRError | TypeError | AttributeError) and str(error)
    message = speaks_for_itself or f"{type(error).__name__}: {error}".removesuffix(": ")
    return CompilationError(location, message, notes)
