"""Sine and cosine. In `float`, `x` is split into `n * pi + r` and a polynomial gives `sin(r)`."""

from __future__ import annotations

import math

from naiad.cpu.mathlib import coefficients, libm
from naiad.cpu.mathlib.floats import PI, flip_sign, rounder, sign_bit, split
from naiad.llvm.emitter import Reg
from naiad.llvm.expressions import Expr, fma, muladd, polynomial, where

#: Up to here, three floats hold enough of pi, and the rounding of `x / pi` keeps `r` in range.
_REDUCIBLE = 2.0**18


def sin(x: Expr) -> Expr:
    if x.width == 64:
        return libm.call("sin", x)
    shifted = fma(abs(x), 1 / math.pi, rounder(x))
    value = _sin_of_rest(abs(x), shifted - rounder(x))
    return _unless_huge("sin", x, flip_sign(value, shifted.bits() << 31 ^ sign_bit(x)))


def cos(x: Expr) -> Expr:
    if x.width == 64:
        return libm.call("cos", x)
    shifted = fma(abs(x), 1 / math.pi, 0.5) + rounder(x)
    value = _sin_of_rest(abs(x), shifted - rounder(x) - 0.5)
    return _unless_huge("cos", x, flip_sign(value, shifted.bits() << 31))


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
    square = r * r
    return muladd(square * r, polynomial(square, coefficients.SIN[32]), r)


def _unless_huge(name: str, x: Expr, value: Expr) -> Expr:
    is_huge = abs(x) > _REDUCIBLE

    def with_libm() -> list[Reg]:
        # Only the huge lanes change, so that no result depends on its neighbours.
        return [where(is_huge, libm.call(name, x.resize(64)).resize(32), value).reg]

    (result,) = x.e.branch(is_huge.any(), with_libm, lambda: [value.reg], likely=False)
    return Expr(x.e, result)


def _from_nearest_integer(x: Expr) -> tuple[Expr, Expr]:
    """The exact distance from it, and whether it is odd."""
    n = x.intrinsic("rint")
    return x - n, (n * 0.5).intrinsic("rint").differs(n * 0.5)
