"""Python functions that kernels call at compile time."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

from naiad.frontend.source import Source
from naiad.language.constants import constexpr, wrap


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


class ConstexprFunction:
    """A function that runs as ordinary Python, whether a kernel or the host calls it."""

    __name__: str

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn = fn

    @functools.cached_property
    def src(self) -> str:
        return Source.of(self.fn).text

    def __call__(self, /, *args: Any, _semantic: Any = None, **kwargs: Any) -> Any:
        result = self.fn(*map(_plain, args), **{name: _plain(v) for name, v in kwargs.items()})
        return result if _semantic is None else wrap(result)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.fn.__qualname__

    def __repr__(self) -> str:
        return f"ConstexprFunction({self.fn.__module__}:{self.fn.__qualname__})"


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Let kernels call `fn` on compile-time values, and use its result as one."""
    return ConstexprFunction(fn)
