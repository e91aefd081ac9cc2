"""Scopes inside kernels. They emit nothing unless a profile with instrumentation is active."""

from __future__ import annotations

from typing import Any

from naiad.ir import logs
from naiad.language.constants import unwrap
from naiad.language.context import Builtin, builtin, current
from naiad.language.errors import RuleError
from naiad.profiler.mode import PCSampling

__all__ = ["disable_semantic", "enable_semantic", "enter_scope", "exit_scope", "record", "scope"]

_SEMANTICS = ("triton", "gluon")


def _mark(name: object, starts: bool) -> None:
    if not isinstance(name, str):
        raise RuleError(f"a scope's name must be a compile-time string, got {name}")
    state = current()
    if state.options.instrumentation_mode.partition(":")[0] not in ("", PCSampling.name):
        state.builder.append(logs.Mark(name, starts))


@Builtin
def record(is_start: bool, scope_name: str, semantic: Any = None) -> None:
    """Start or end a scope."""
    _mark(scope_name, bool(is_start))


@Builtin
def enter_scope(name: str) -> None:
    _mark(name, True)


@Builtin
def exit_scope(name: str) -> None:
    _mark(name, False)


@builtin
class scope:
    """`with scope("name"):` times the statements inside it."""

    def __init__(self, name: str, _semantic: Any = None) -> None:
        self.name = unwrap(name)

    def __enter__(self) -> None:
        _mark(self.name, True)

    def __exit__(self, *_exception: object) -> None:
        _mark(self.name, False)


def enable_semantic(semantic_name: str) -> None:
    """Proton's scopes work only after this. naiad's always do, so it only checks the name."""
    if semantic_name not in _SEMANTICS:
        raise ValueError(f"Unknown semantic: {semantic_name}")


disable_semantic = enable_semantic
