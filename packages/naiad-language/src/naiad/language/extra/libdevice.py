"""The functions of CUDA's libdevice, on every backend.

They are the entries of `naiad.ir.functions`, declared on first use. Arguments broadcast. If their
types match no signature exactly, they widen to the first one that holds them.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Any

from naiad.ir import Element, Number, ops
from naiad.ir.functions import FUNCTIONS
from naiad.language import dtypes, rules
from naiad.language.context import Builtin
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, tensor

__all__ = sorted(FUNCTIONS)  # noqa: PLE0605


def _holds(wanted: Element, value: Any) -> bool:
    if not isinstance(wanted, Number):
        return False
    if not isinstance(value, tensor):
        return wanted.is_float or (isinstance(value, int) and wanted.wrap(value) == value)
    given = value.dtype.element
    return not given.is_pointer and given.is_float == wanted.is_float and given.bits <= wanted.bits


def _signature(name: str, values: Sequence[Any]) -> tuple[Element, ...]:
    given = tuple(rules.dtype_of_operand(value).element for value in values)
    if given in FUNCTIONS[name]:
        return given
    for wanted in sorted(FUNCTIONS[name], key=lambda types: [each.bits for each in types]):
        if all(map(_holds, wanted, values)):
            return wanted
    *known, got = (
        f"({', '.join(str(dtypes.dtype_of(each)) for each in types)})"
        for types in (*FUNCTIONS[name], given)
    )
    raise RuleError(f"{name} takes {' or '.join(known)}, got {got}")


@functools.cache
def _declare(name: str) -> Builtin[tensor]:
    arity = len(next(iter(FUNCTIONS[name])))
    signature = Signature(
        [Parameter(f"arg{n}", Parameter.POSITIONAL_OR_KEYWORD) for n in range(arity)]
    )

    def function(*given: Any, **named: Any) -> tensor:
        args = signature.bind(*given, **named).args
        wanted = map(dtypes.dtype_of, _signature(name, args))
        operands = rules.broadcast(*map(rules.convert, args, wanted))
        return emit(ops.Math(name, tuple(operand.handle for operand in operands)))

    function.__name__ = function.__qualname__ = name
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__doc__ = f"libdevice's `{name}` of each element."
    return Builtin(function)


def __getattr__(name: str) -> Builtin[tensor]:
    if name not in FUNCTIONS:
        raise AttributeError(f"libdevice has no function {name!r}")
    return _declare(name)


def __dir__() -> list[str]:
    return __all__
