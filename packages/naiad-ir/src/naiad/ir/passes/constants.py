"""Recognises constants, and computes ops on them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from naiad.ir import ops
from naiad.ir.core import Op, Value
from naiad.ir.types import Number, f64

# `math` is absent because backends approximate it, and folding must not change a result.
_FOLDABLE = frozenset({ops.Unary, ops.Binary, ops.Fma, ops.Compare, ops.Cast, ops.Bitcast})

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    predicate: getattr(operator, predicate) for predicate in ("eq", "ne", "lt", "le", "gt", "ge")
}
_ON_INTEGERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
}


def constant_of(value: Value) -> float | None:
    """The number that every element of `value` is made from, if it is a constant."""
    producer = value.producer
    if type(producer) is ops.Broadcast:
        producer = producer.source.producer
    return producer.value if type(producer) is ops.Constant else None


def is_zero_bits(value: Value) -> bool:
    number = constant_of(value)
    return number is not None and number == 0 and math.copysign(1, number) > 0


def _fold_in_python(op: Op, numbers: list[float]) -> float | None:
    """The commonest cases, which need not wait for NumPy. The result is not wrapped yet."""
    first, last = numbers[0], numbers[-1]
    if type(op) is ops.Cast and first in (0, 1) and math.copysign(1, first) > 0:
        return first
    if type(first) is not int or type(last) is not int:
        return None
    if type(op) is ops.Cast and op.to.is_integer:
        return first != 0 if op.to.bits == 1 else first
    if type(op) is ops.Compare:
        return COMPARISONS[op.predicate](first, last)
    if type(op) is ops.Binary:
        if op.kind in _ON_INTEGERS:
            return _ON_INTEGERS[op.kind](first, last)
        if op.kind in ("div", "rem") and first >= 0 and last > 0:
            return first // last if op.kind == "div" else first % last
    return None


def _fold_in_evaluator(op: Op, constants: list[ops.Constant], result: Number) -> float | None:
    from naiad.ir import evaluator, formats

    operands = [formats.scalar(constant.value, constant.element) for constant in constants]
    (array,) = evaluator.Program().evaluate(op, operands)
    if result.is_integer:
        return int(array)
    number = float(formats.convert(array, result, f64))
    # A constant cannot state a NaN's payload, or an 8-bit infinity.
    return None if math.isnan(number) or (math.isinf(number) and result.bits == 8) else number


def fold(op: Op, operands: list[Value]) -> float | None:
    """The result of a scalar op whose operands are all constants."""
    constants = [v.producer for v in operands if type(v.producer) is ops.Constant]
    if len(constants) < len(operands) or type(op) not in _FOLDABLE:
        return None
    result = op.result.element
    if not isinstance(result, Number):
        return None
    number = _fold_in_python(op, [constant.value for constant in constants])
    return _fold_in_evaluator(op, constants, result) if number is None else number
