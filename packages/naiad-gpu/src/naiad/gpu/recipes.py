"""Tells a launch how to make a map from the kernel's arguments."""

from __future__ import annotations

from typing import Any, NamedTuple

from naiad.gpu.async_ops import Map
from naiad.ir import Function, Value, ops
from naiad.ir.errors import CompilationError

Recipe = dict[str, Any]


class Monomial(NamedTuple):
    coefficient: int
    arguments: tuple[Value, ...] = ()

    def times(self, other: Monomial) -> Monomial:
        return Monomial(self.coefficient * other.coefficient, self.arguments + other.arguments)


def monomial_of(value: Value, function: Function) -> Monomial | None:
    """`value` as a product of integer arguments, which it equals unless something wraps."""
    if value.shape or not value.element.is_integer:
        return None
    match value.producer:
        case None if value in function.body.arguments:
            return Monomial(1, (value,))
        case ops.Constant(value=number):
            return Monomial(int(number))
        case ops.Cast(source=source) if source.element.bits <= value.element.bits:
            return monomial_of(source, function)
        case ops.Binary(kind="mul", lhs=lhs, rhs=rhs):
            left = monomial_of(lhs, function)
            right = left and monomial_of(rhs, function)
            return left.times(right) if left and right else None
    return None


def recipe_of(op: Map, function: Function) -> Recipe:
    """Each number is a list of a coefficient and the positions of the arguments to multiply."""
    arguments = function.body.arguments

    def product(value: Value) -> list[int]:
        found = monomial_of(value, function)
        if found is None or op.base not in arguments:
            raise CompilationError(op.location, "a map without staging needs products of arguments")
        return [found.coefficient, *map(arguments.index, found.arguments)]

    return {
        "sizes": list(map(product, op.sizes)),
        "strides": list(map(product, op.strides)),
        "base": arguments.index(op.base),
        "element": str(op.element),
        "box": list(op.box),
        "swizzle": op.swizzle,
        "nan_fill": product(op.pads_with_nan) if op.pads_with_nan else [0],
    }
