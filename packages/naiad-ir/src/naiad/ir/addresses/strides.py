"""Symbolic strides: sums of products of values that are uniform across a tile."""

from __future__ import annotations

from typing import NamedTuple

from naiad.ir.addresses.views import View


class Term(NamedTuple):
    """`coefficient` times each factor, extended to 64 bits by its own signedness."""

    coefficient: int
    factors: tuple[View, ...] = ()


#: A sum of terms, in wrapping 64-bit arithmetic.
Stride = tuple[Term, ...]

#: How a tile changes with one step along each axis of an access. Absent axes leave it unchanged.
Strides = dict[int, Stride]


def known_stride(stride: Stride) -> int | None:
    """The stride's value, if it is known now."""
    if any(term.factors for term in stride):
        return None
    return sum(term.coefficient for term in stride)


def scaled(strides: Strides, by: Term) -> Strides:
    if by.coefficient == 0:
        return {}
    return {
        axis: tuple(Term(t.coefficient * by.coefficient, t.factors + by.factors) for t in stride)
        for axis, stride in strides.items()
    }


def added(first: Strides, second: Strides) -> Strides:
    total = dict(first)
    for axis, stride in second.items():
        coefficients = {term.factors: term.coefficient for term in total.get(axis, ())}
        for coefficient, factors in stride:
            coefficients[factors] = coefficients.get(factors, 0) + coefficient
        total[axis] = tuple(Term(c, factors) for factors, c in coefficients.items() if c)
    return {axis: stride for axis, stride in total.items() if stride}
