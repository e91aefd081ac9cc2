"""The compile-time difference of two run-time integers, which gives `x[i : i + 16]` its size."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable

from naiad.ir import Op, Value, ops
from naiad.language import rules
from naiad.language.tensors import Computed, tensor

#: Only so many values near the bounds are looked into, and so many terms multiplied out.
_MOST_VALUES, _MOST_TERMS = 64, 16

#: The coefficient of each product of unknowns. The empty product is the constant term.
Polynomial = dict[frozenset[tuple[Hashable, int]], int]
_ONE: frozenset[tuple[Hashable, int]] = frozenset()


def distance(start: tensor | int, stop: tensor | int) -> int | None:
    """`stop - start`, if the arithmetic that made them shows it to be a constant."""
    first, last = rules.to_tensor(start), rules.to_tensor(stop)
    if isinstance(first.handle, Computed) and isinstance(last.handle, Computed):
        # The interpreter has had the frontend check that it is. A bound may have wrapped.
        half = 1 << max(first.dtype.primitive_bitwidth, last.dtype.primitive_bitwidth) - 1
        return (int(last) - int(first) + half) % (2 * half) - half
    near = [first.handle, last.handle]
    for value in near:
        if (op := value.producer) and _is_repeatable(op) and len(near) < _MOST_VALUES:
            near += [operand for operand in op.operands if operand not in near]

    @functools.cache
    def expand(value: Value) -> Polynomial:
        return _expand(value, expand) if value in near else _unknown(value)

    difference = _sum(expand(last.handle), expand(first.handle), -1)
    return difference.get(_ONE, 0) if difference.keys() <= {_ONE} else None


def _is_repeatable(op: Op) -> bool:
    """Whether the op gives the same for the same operands, and is told apart by its attributes."""
    return not op.regions and not op.effects and len(op.results) == 1


def _sum(a: Polynomial, b: Polynomial, factor: int) -> Polynomial:
    total = {term: a.get(term, 0) + factor * b.get(term, 0) for term in a | b}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for term, coefficient in a.items():
        powers = Counter(dict(term))
        times_term = {frozenset((powers + Counter(dict(t))).items()): c for t, c in b.items()}
        total = _sum(total, times_term, coefficient)
    return total


def _unknown(identity: Hashable) -> Polynomial:
    return {frozenset({(identity, 1)}): 1}


def _expand(value: Value, expand: Callable[[Value], Polynomial]) -> Polynomial:
    match op := value.producer:
        case ops.Constant(value=int(number)):
            return _sum({}, {_ONE: number}, 1)
        case ops.Cast(promotion=True):
            return expand(op.source)
        case ops.Unary(kind="neg") if value.element.is_integer:
            return _sum({}, expand(op.source), -1)
        case ops.Binary() if value.element.is_integer:
            a, b = expand(op.lhs), expand(op.rhs)
            if op.kind in ("add", "sub"):
                return _sum(a, b, 1 if op.kind == "add" else -1)
            if op.kind == "mul" and len(a) * len(b) <= _MOST_TERMS:
                return _product(a, b)
    if op is None or not _is_repeatable(op):
        return _unknown(value)
    operands = (frozenset(expand(operand).items()) for operand in op.operands)
    return _unknown((op.mnemonic, value.type, repr(op.attributes), *operands))
