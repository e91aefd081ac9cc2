"""Python's own functions and attribute access, where kernels give them another meaning."""

from __future__ import annotations

import builtins
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from naiad.frontend.dependencies import MISSING
from naiad.language import elementwise, loops, math, program
from naiad.language.constants import Tuple, base_value, constexpr, type_of, unwrap
from naiad.language.errors import RuleError
from naiad.language.rules import describe
from naiad.language.tensors import tensor


def _find_attribute(owner: Any, name: str) -> Any:
    found = getattr(owner, name, MISSING)
    if found is not MISSING or isinstance(owner, base_value | ModuleType):
        return found
    # Kernels written for Triton treat compile-time values as `constexpr` objects.
    if name == "type":
        return type_of(owner)
    if name == "values" and isinstance(owner, tuple):
        return Tuple(owner)
    return getattr(constexpr(owner), name, MISSING)


def get_attribute(owner: Any, name: str, default: Any = MISSING) -> Any:
    found = _find_attribute(owner, name)
    if found is not MISSING:
        return unwrap(found)
    if default is not MISSING:
        return default
    import difflib

    if isinstance(owner, int | float) and hasattr(tensor, name):
        help = "it is a compile-time number: make it a tensor with tl.cast or tl.full"
    else:
        close = difflib.get_close_matches(name, [n for n in dir(owner) if n[0] != "_"], n=1)
        help = f"did you mean `{close[0]}`?" if close else ""
    title = f"module {owner.__name__}" if isinstance(owner, ModuleType) else describe(owner)
    raise RuleError(f"{title} has no attribute `{name}`", help)


def _has_attribute(owner: Any, name: str) -> bool:
    return _find_attribute(owner, name) is not MISSING


def _is_instance(value: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(value, kind) for kind in kinds)
    if kinds is constexpr:
        return not isinstance(value, base_value | tuple)
    return isinstance(value, tuple if kinds is list else kinds)


def _extreme(of_numbers: Callable[..., Any], of_tensors: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(*values: Any, **options: Any) -> Any:
        if len(values) == 1:
            values = tuple(values[0])
        if any(isinstance(value, tensor) for value in values):
            return functools.reduce(functools.partial(of_tensors, **options), values)
        options.pop("propagate_nan", None)
        return of_numbers(values, **options)

    return extreme


def _absolute(value: Any) -> Any:
    return math.abs(value) if isinstance(value, tensor) else abs(value)


def _breakpoint(*args: Any, **options: Any) -> None:
    raise RuleError("a compiled kernel cannot stop at a breakpoint", "set TRITON_INTERPRET=1")


REPLACEMENTS: dict[str, Any] = {
    "abs": _absolute,
    "breakpoint": _breakpoint,
    "getattr": get_attribute,
    "hasattr": _has_attribute,
    "isinstance": _is_instance,
    "max": _extreme(max, elementwise.maximum),
    "min": _extreme(min, elementwise.minimum),
    "print": program.device_print,
    "range": loops.range,
}


def python_builtin(name: str) -> Any:
    """What a name of Python's `builtins` means in a kernel, or `MISSING`."""
    return REPLACEMENTS.get(name) or getattr(builtins, name, MISSING)
