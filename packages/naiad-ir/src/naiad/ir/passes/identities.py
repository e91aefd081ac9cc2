"""Rules for arithmetic and memory ops that change no result, apart from the payload of a NaN."""

from __future__ import annotations

import math

from naiad.ir import ops
from naiad.ir.builder import Builder
from naiad.ir.core import Value
from naiad.ir.passes.constants import COMPARISONS, constant_of, is_zero_bits
from naiad.ir.passes.rules import simplifies
from naiad.ir.types import Number, i1

_COMMUTATIVE = frozenset({"add", "mul", "and", "or", "xor"})
_UNCHANGED_BY_ZERO = frozenset({"add", "sub", "or", "xor", "shl", "shr"})


def _with_integer(kind: str, x: Value, fixed: Value, number: float, b: Builder) -> Value | None:
    """Simplify `x <kind> fixed`, where every element of `fixed` is `number`."""
    element = x.type.element
    assert isinstance(element, Number)
    if number == 0:
        return x if kind in _UNCHANGED_BY_ZERO else fixed if kind in ("mul", "and") else None
    if number == 1 and kind in ("mul", "div", "rem"):
        return b.constant(0, element, x.shape) if kind == "rem" else x
    if kind in ("and", "or") and number == element.wrap(-1):
        return x if kind == "and" else fixed
    return None


def _with_float(kind: str, x: Value, fixed: Value, number: float, b: Builder) -> Value | None:
    if x.type.element.bits == 8:  # Any arithmetic saturates an infinity.
        return None
    if number == 0:  # -0.0 + 0.0 is 0.0, so only one of the zeros is neutral.
        return x if kind == ("sub" if math.copysign(1, number) > 0 else "add") else None
    return x if number == 1 and kind in ("mul", "div") else None


@simplifies(ops.Binary)
def _binary(op: ops.Binary, b: Builder) -> Value | None:
    kind, lhs, rhs = op.kind, op.lhs, op.rhs
    element = lhs.type.element
    with_constant = _with_float if element.is_float else _with_integer
    if (number := constant_of(rhs)) is not None:
        return with_constant(kind, lhs, rhs, number, b)
    if kind in _COMMUTATIVE and (number := constant_of(lhs)) is not None:
        return with_constant(kind, rhs, lhs, number, b)
    if lhs is rhs and isinstance(element, Number) and element.is_integer:
        if kind in ("sub", "xor"):
            return b.constant(0, element, lhs.shape)
        if kind in ("and", "or", "min", "max"):
            return lhs
    return None


@simplifies(ops.Unary)
def _unary(op: ops.Unary, b: Builder) -> Value | None:
    inner = op.source.producer
    if type(inner) is ops.Unary and inner.kind == op.kind:
        return inner.source if op.kind == "neg" else op.source
    return None


def _extremes(value: Value) -> tuple[int, int] | None:
    """The least and the greatest element of an integer constant or of a view of `iota`."""
    producer = value.producer
    while type(producer) is ops.Broadcast or type(producer) is ops.Reshape:
        producer = producer.source.producer
    if type(producer) is ops.Constant and type(producer.value) is int:
        return producer.value, producer.value
    return (0, producer.size - 1) if type(producer) is ops.Iota else None


@simplifies(ops.Compare)
def _compare(op: ops.Compare, b: Builder) -> Value | None:
    """Decide masks such as `arange(0, 64) < 64`."""
    if (
        op.predicate not in ("eq", "ne")
        and (lhs := _extremes(op.lhs))
        and (rhs := _extremes(op.rhs))
    ):
        holds = COMPARISONS[op.predicate]
        if holds(lhs[0], rhs[1]) == holds(lhs[1], rhs[0]):
            return b.constant(holds(lhs[0], rhs[1]), i1, op.lhs.shape)
    return None


@simplifies(ops.Select)
def _select(op: ops.Select, b: Builder) -> Value | None:
    if (condition := constant_of(op.condition)) is not None:
        return op.if_true if condition else op.if_false
    if op.if_true.element is i1 and (constant_of(op.if_true), constant_of(op.if_false)) == (1, 0):
        return op.condition
    return op.if_true if op.if_true is op.if_false else None


def _survives(original: Number, middle: Number) -> bool:
    """Whether every value of `original` comes back from `middle`."""
    if original.is_integer:
        return middle.is_integer and middle.bits >= original.bits
    return middle.is_float and middle.bits > original.bits > 8


@simplifies(ops.Cast)
def _cast(op: ops.Cast, b: Builder) -> Value | None:
    op.promotion = False  # Widening is over, and equal casts should look equal.
    if op.source.element is op.to:
        return op.source
    inner = op.source.producer
    if type(inner) is ops.Cast and inner.source.element is op.to and _survives(op.to, inner.to):
        return inner.source
    return None


@simplifies(ops.Bitcast)
def _bitcast(op: ops.Bitcast, b: Builder) -> Value | None:
    if op.source.element == op.to:
        return op.source
    inner = op.source.producer
    # A pointer that has been an integer has lost its bounds, and must not get them back.
    if type(inner) is ops.Bitcast and (inner.to.is_pointer or not op.to.is_pointer):
        return b.emit(ops.Bitcast(inner.source, op.to))
    return None


@simplifies(ops.AddPointer)
def _add_pointer(op: ops.AddPointer, b: Builder) -> Value | None:
    return op.pointer if constant_of(op.offset) == 0 else None


@simplifies(ops.Hint)
def _hint(op: ops.Hint, b: Builder) -> Value | None:
    return None if constant_of(op.source) is None else op.source


@simplifies(ops.AtomicUpdate, ops.AtomicCompareSwap, ops.AtomicLoad, ops.Histogram)
def _drop_full_mask(op: ops.Access | ops.Histogram, b: Builder) -> None:
    if op.mask and constant_of(op.mask) == 1:
        op.mask = None


@simplifies(ops.Load)
def _load(op: ops.Load, b: Builder) -> Value | None:
    _drop_full_mask(op, b)
    if op.other and (not op.mask or is_zero_bits(op.other)):
        op.other = None
    if op.mask and constant_of(op.mask) == 0 and not op.volatile:
        element = op.result.element
        if op.other is None and isinstance(element, Number):
            return b.constant(0, element, op.pointer.shape)
        return op.other
    return None


@simplifies(ops.Store)
def _store(op: ops.Store, b: Builder) -> tuple[()] | None:
    _drop_full_mask(op, b)
    return () if op.mask and constant_of(op.mask) == 0 else None


@simplifies(ops.Assert, ops.Assume)
def _claim(op: ops.Assert | ops.Assume, b: Builder) -> tuple[()] | None:
    return () if constant_of(op.condition) == 1 else None
