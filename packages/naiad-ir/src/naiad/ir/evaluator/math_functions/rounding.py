"""Arithmetic and conversions that round in a stated direction.

Each takes the nearest result, learns from exact arithmetic on which side the true one lies, and
moves by one place if the direction asks for that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from naiad.ir import formats
from naiad.ir.evaluator import arithmetic
from naiad.ir.formats import Array
from naiad.ir.functions import Conversion, Direction
from naiad.ir.types import Number

_NEAREST: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
#: Given a rounded result and the arguments, something with the sign of exact minus rounded.
_SHORTFALL: dict[str, Callable[..., Fraction]] = {
    "add": lambda r, a, b: a + b - r,
    "sub": lambda r, a, b: a - b - r,
    "mul": lambda r, a, b: a * b - r,
    "div": lambda r, a, b: a / b - r if b else Fraction(0),
    "rcp": lambda r, a: 1 / a - r if a else Fraction(0),
    "fma": lambda r, a, b, c: a * b + c - r,
    "sqrt": lambda r, a: a - r * r,
}
_TO_INTEGRAL = {"rn": np.rint, "rz": np.trunc, "rd": np.floor, "ru": np.ceil}


def operate(
    operation: str, direction: Direction, arguments: Sequence[Array], number: Number
) -> Array:
    def nearest(*arrays: Array) -> Array:
        if operation == "fma":
            return arithmetic.fma(arrays[0], arrays[1], arrays[2], number)
        return _NEAREST[operation](*arrays)

    if direction == "rd" and operation in ("add", "sub", "fma"):
        # Negating around the opposite direction makes a sum that cancels -0.0, as IEEE 754 says.
        mirrored = [-arguments[0], *arguments[1:-1], -arguments[-1]]
        return -operate(operation, "ru", mirrored, number)
    return _directed(nearest(*arguments), direction, _SHORTFALL[operation], arguments)


def convert(values: Array, conversion: Conversion) -> Array:
    source, to, direction = conversion
    if to.is_integer:
        return formats.convert(_TO_INTEGRAL[direction](values), source, to)
    return _directed(formats.convert(values, source, to), direction, lambda r, a: a - r, [values])


def _directed(
    nearest: Array,
    direction: Direction,
    shortfall: Callable[..., Fraction],
    arguments: Sequence[Array],
) -> Array:
    if direction == "rn":
        return nearest

    def side(rounded: float, *given: float) -> int:
        if math.isnan(rounded) or not all(map(math.isfinite, given)):
            return 0
        if math.isinf(rounded):
            # An overflow has a finite exact value. A division by zero has none.
            is_overflow = shortfall(Fraction(0), *map(Fraction, given)) != 0
            return is_overflow * (-1 if rounded > 0 else 1)
        difference = shortfall(Fraction(rounded), *map(Fraction, given))
        return (difference > 0) - (difference < 0)

    sides = np.array(list(map(side, nearest.tolist(), *(array.tolist() for array in arguments))))
    wanted = {"ru": 1, "rd": -1, "rz": -np.sign(nearest)}[direction]
    moved = np.nextafter(nearest, np.copysign(np.inf, sides).astype(nearest.dtype))
    return np.where((sides != 0) & (sides == wanted), moved, nearest)
