"""Python functions that kernels call at compile time."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType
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

    @property
    def cache_key(self) -> str:
        """Changes with the function's code and with all that it reaches."""
        from naiad.frontend.dependencies import Scan

        scan = Scan()
        return scan.finish(scan.key(self)).key

    def _unsafe_update_src(self, new_src: str) -> None:
        """Replace the body. The function keeps its globals, its closure and its defaults."""
        old = self.fn
        cells = dict(zip(old.__code__.co_freevars, old.__closure__ or (), strict=True))
        # Within a function that has those names, the new code finds them in cells too.
        module: Any = ast.parse(f"def enclosing({', '.join(cells)}): pass")
        definition = module.body[0].body[0] = ast.parse(new_src).body[0]
        if not isinstance(definition, ast.FunctionDef):
            raise TypeError("a function's source must start with `def`")
        if definition.name not in cells:
            module.body[0].body.insert(0, ast.parse(f"global {definition.name}").body[0])
        code = compile(module, old.__code__.co_filename, "exec")
        for name in ("enclosing", definition.name):
            code = next(c for c in code.co_consts if isinstance(c, CodeType) and c.co_name == name)
        closure = tuple(cells[name] for name in code.co_freevars)
        new = FunctionType(code, old.__globals__, old.__name__, old.__defaults__, closure)
        new.__kwdefaults__, new.__qualname__ = old.__kwdefaults__, old.__qualname__
        self.fn, self.src = new, new_src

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
