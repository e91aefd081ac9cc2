"""Facts about `float` and `double`, so that one algorithm serves both."""

from __future__ import annotations

import math
from fractions import Fraction

from naiad.ir.types import Number, f32, f64
from naiad.llvm.expressions import Expr

LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877")
PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459230781641")


def format_of(x: Expr) -> Number:
    return f32 if x.width == 32 else f64


def split(value: Fraction, *digits: int) -> list[float]:
    """Floats with so many binary digits each, whose sum comes as close to `value` as it can."""
    parts = []
    for count in digits:
        scale = Fraction(2) ** (count - math.frexp(value)[1])
        parts.append(float(round(value * scale) / scale))
        value -= Fraction(parts[-1])
    return parts


def rounder(x: Expr) -> float:
    """Adding this to a small number rounds it to an integer, which the low bits then hold."""
    return 1.5 * (1 << format_of(x).mantissa_bits)


def flip_sign(x: Expr, bits: Expr) -> Expr:
    """Negate `x` where the sign bit of `bits`, which has no other bit set, is."""
    return (x.bits() ^ bits).as_float()


def sign_bit(x: Expr) -> Expr:
    return x.bits() & 1 << x.width - 1
