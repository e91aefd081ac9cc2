"""Regroups scalar arithmetic, so that terms cancel and what a loop does not change comes first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable
from functools import partial, reduce

from naiad.ir import Builder, Op, Pointer, Value, ops
from naiad.ir.types import i1, i64

_DEEPEST = 12

#: The coefficient of each product of values.
_Sum = Counter[tuple[Value, ...]]


def sources(value: Value, passes: Callable[[Op], bool]) -> set[Value]:
    """The values at which the way back from `value` ends, if it only `passes` some ops."""
    seen, pending, found = set(), [value], set()
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            if value.producer and (type(value.producer) is ops.Constant or passes(value.producer)):
                pending += value.producer.operands
            else:
                found.add(value)
    return found


def _changes(values: Iterable[Value], changing: Container[Value]) -> bool:
    found = (sources(value, lambda op: isinstance(op, ops.Elementwise)) for value in values)
    return any(source in changing for each in found for source in each)


def is_polynomial(op: Op) -> bool:
    is_ring = type(op) is ops.Binary and op.kind in ("add", "sub", "mul")
    return is_ring or isinstance(op, ops.Cast | ops.AddPointer)


def all_of(b: Builder, conditions: Iterable[Value], changing: Container[Value] = ()) -> Value:
    ordered = sorted(conditions, key=lambda condition: _changes([condition], changing))
    return reduce(partial(b.binary, "and"), ordered, b.constant(1, i1))


def regrouped(b: Builder, value: Value, changing: Container[Value]) -> Value:
    """An `i64` with the same bits. Narrower arithmetic may wrap, so it is left as it is."""
    total = b.constant(0, i64)
    terms = sorted(_expanded(value, _DEEPEST).items(), key=lambda term: _changes(term[0], changing))
    for factors, coefficient in terms:
        if coefficient:
            steady_first = sorted(factors, key=lambda factor: _changes([factor], changing))
            wide = (_as_integer(b, factor) for factor in steady_first)
            term = reduce(partial(b.binary, "mul"), wide, b.constant(coefficient, i64))
            total = b.binary("add", total, term)
    return total


def _as_integer(b: Builder, value: Value) -> Value:
    return b.emit(ops.Bitcast(value, i64)) if value.element.is_pointer else b.cast(value, i64)


def _expanded(value: Value, depth: int) -> _Sum:
    total: _Sum = Counter()
    match value.producer:
        case ops.Constant(value=number):
            total[()] = int(number)
        case _ if value.element.bits < 64 or not depth:
            total[value,] = 1
        case ops.Cast(source=source) | ops.Bitcast(source=source) if not source.element.is_float:
            return _expanded(source, depth - 1)
        case ops.AddPointer(pointer=pointer, offset=offset):
            assert isinstance(pointer.element, Pointer)
            total = _expanded(pointer, depth - 1)
            for factors, coefficient in _expanded(offset, depth - 1).items():
                total[factors] += coefficient * pointer.element.pointee.bytes
        case ops.Binary(kind="add" | "sub" as kind, lhs=lhs, rhs=rhs):
            total = _expanded(lhs, depth - 1)
            (total.update if kind == "add" else total.subtract)(_expanded(rhs, depth - 1))
        case ops.Binary(kind="mul", lhs=lhs, rhs=rhs):
            # Products of sums grow quickly, so less of them is opened.
            for left, first in _expanded(lhs, depth // 3).items():
                for right, second in _expanded(rhs, depth // 3).items():
                    total[left + right] += first * second
        case _:
            total[value,] = 1
    return total
