"""On which side of the exact result a rounded one lies, and exact remainders."""

from __future__ import annotations

import math

from naiad.llvm.emitter import Reg
from naiad.llvm.expressions import Expr, fma, where
from naiad.llvm.mathlib.floats import format_of

#: A term that is this many binary places away from another matters only by its sign.
_FAR = 300


def excess(a: Expr, b: Expr, c: Expr, rounded: Expr) -> Expr:
    """A `double` with the sign of `a * b + c - rounded`, for finite arguments.

    `rounded` is zero or the sum's nearest float.
    """
    if a.width == 32:
        total, lost = _two_sum(a.resize(64) * b.resize(64), c.resize(64))
        return total - rounded.resize(64) + lost
    # Scaled like this, the product neither overflows nor underflows.
    (a, a_exponent), (b, b_exponent) = _normalised(a), _normalised(b)
    c, rounded = (_scaled(x, 0 - a_exponent - b_exponent) for x in (c, rounded))
    product = a * b
    small, lost = _two_sum(c, fma(a, b, -product))
    total, rest = _two_sum(product, small)
    return total - rounded + rest + lost


def remainder(x: Expr, y: Expr) -> Expr:
    """C's `fmod`, for one lane. Each trip takes off as many digits as a quotient holds exactly."""
    divisor, digits = abs(y), format_of(x).mantissa_bits - 2
    fraction, least = _normalised(divisor)
    is_ordinary = (divisor > 0) & (abs(x) < math.inf)

    def trip(carried: list[Reg]) -> tuple[Reg, list[Reg]]:
        rest = Expr(x.e, carried[0])
        exponent = (_normalised(rest)[1] - digits).at_least(least).resize(32)
        symbol = f"llvm.ldexp.{x.reg.suffix}.i32"
        step = Expr(x.e, x.e.call(symbol, x.reg.scalar, 1, fraction.reg, exponent.reg))
        rest = fma(-(rest / step).intrinsic("trunc"), step, rest)
        rest = where(rest < 0, rest + step, rest)
        return (rest >= divisor).reg, [rest.reg]

    start, is_large = [abs(x).reg], is_ordinary & (abs(x) >= divisor)
    (rest,) = x.e.branch(is_large.reg, lambda: x.e.repeat(start, trip), lambda: start)
    return where(is_ordinary, Expr(x.e, rest).with_sign_of(x), math.nan)


def _two_sum(x: Expr, y: Expr) -> tuple[Expr, Expr]:
    """The rounded sum, and exactly what it lacks."""
    total = x + y
    taken = total - x
    return total, (x - (total - taken)) + (y - taken)


def _normalised(x: Expr) -> tuple[Expr, Expr]:
    """A fraction that is zero or from 1 to 2 in magnitude, and the exponent that makes it `x`."""
    number = format_of(x)
    places, bias = number.mantissa_bits, number.exponent_bias
    is_subnormal = abs(x) < 2.0 ** (1 - bias)
    bits = where(is_subnormal, x * 2.0**places, x).bits()
    field = bits >> places & 2 * bias + 1
    fraction = where(x.equals(0), x, (bits + (bias - field << places)).as_float())
    return fraction, field - where(is_subnormal, field.like(bias + places), bias)


def _scaled(x: Expr, places: Expr) -> Expr:
    fraction, exponent = _normalised(x)
    number = format_of(x)
    kept = (exponent + places).at_least(-_FAR).at_most(_FAR)
    return fraction * (kept + number.exponent_bias << number.mantissa_bits).as_float()
