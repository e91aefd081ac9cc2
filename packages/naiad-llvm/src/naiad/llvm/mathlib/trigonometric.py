"""Sine and cosine. In `float`, `x` is split into `n * pi + r` and a polynomial gives `sin(r)`."""

from __future__ import annotations

import math

from naiad.llvm.emitter import Reg
from naiad.llvm.expressions import Expr, fma, muladd, polynomial, where
from naiad.llvm.mathlib import coefficients, libm
from naiad.llvm.mathlib.floats import PI, flip_sign, rounder, sign_bit, split

#: Up to here, three floats hold enough of pi, and the rounding of `x / pi` keeps `r` in range.
_REDUCIBLE = 2.0**18
#: The greatest `float` needs about 190 digits of `1 / pi`.
_PARTS, _PART_DIGITS = 7, 29


def sin(x: Expr) -> Expr:
    if x.width == 64:
        return libm.call("sin", x)
    shifted = fma(abs(x), 1 / math.pi, rounder(x))
    value = _sin_of_rest(abs(x), shifted - rounder(x))
    return _unless_huge(x, 0, flip_sign(value, shifted.bits() << 31 ^ sign_bit(x)))


def cos(x: Expr) -> Expr:
    if x.width == 64:
        return libm.call("cos", x)
    shifted = fma(abs(x), 1 / math.pi, 0.5) + rounder(x)
    value = _sin_of_rest(abs(x), shifted - rounder(x) - 0.5)
    return _unless_huge(x, 0.5, flip_sign(value, shifted.bits() << 31))


def sinpi(x: Expr) -> Expr:
    r, is_odd = _from_nearest_integer(x)
    return where(r.equals(0), x * 0, libm.call("sin", where(is_odd, -r, r) * math.pi))


def cospi(x: Expr) -> Expr:
    r, is_odd = _from_nearest_integer(x)
    return libm.call("sin", where(is_odd, abs(r) - 0.5, 0.5 - abs(r)) * math.pi)


def _sin_of_rest(x: Expr, n: Expr) -> Expr:
    """`sin(x - n * pi)`."""
    r = x
    for part in split(PI, 24, 24, 24):
        r = fma(n, -part, r)
    return _sin_of_small(r)


def _sin_of_small(r: Expr) -> Expr:
    square = r * r
    return muladd(square * r, polynomial(square, coefficients.SIN[32]), r)


def _unless_huge(x: Expr, phase: float, value: Expr) -> Expr:
    """`value`, or for a huge `x` the sine of `x + phase * pi`."""
    is_huge = abs(x) > _REDUCIBLE

    def exactly() -> list[Reg]:
        # Each product is exact in `double`, and so is dropping its whole turns.
        wide = x.resize(64)
        turns = wide.like(phase / 2)
        for part in split(1 / (2 * PI), *[_PART_DIGITS] * _PARTS):
            turns = _fraction(turns + _fraction(wide * part))
        r, is_odd = _from_nearest_integer(turns + turns)
        sine = _sin_of_small((where(is_odd, -r, r) * math.pi).resize(32))
        # Only the huge lanes change, so that no result depends on its neighbours.
        return [where(is_huge, sine, value).reg]

    (result,) = x.e.branch(is_huge.any(), exactly, lambda: [value.reg], likely=False)
    return Expr(x.e, result)


def _fraction(x: Expr) -> Expr:
    return x - x.intrinsic("rint")


def _from_nearest_integer(x: Expr) -> tuple[Expr, Expr]:
    """The exact distance from it, and whether it is odd."""
    n = x.intrinsic("rint")
    return x - n, (n * 0.5).intrinsic("rint").differs(n * 0.5)
