"""Powers of e, 2 and 10, and the functions built on them.

`x` is split into `n * log(2) + r` for an integer `n`. A polynomial gives the power of `r`, and `n`
goes into the exponent field.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from fractions import Fraction

from naiad.ir.types import Number
from naiad.llvm.expressions import Expr, muladd, polynomial, where
from naiad.llvm.mathlib import coefficients
from naiad.llvm.mathlib.floats import LN2, LN10, format_of, rounder, split

_ONE = Fraction(1)
_LOG10_2 = LN2 / LN10


def exp(x: Expr) -> Expr:
    return _power(x, LN2, coefficients.EXP[x.width])


def exp2(x: Expr) -> Expr:
    return _power(x, _ONE, coefficients.EXP2[x.width])


def exp10(x: Expr) -> Expr:
    return _power(x, _LOG10_2, coefficients.EXP10[x.width])


def exp2_of_moderate(x: Expr) -> Expr:
    """`exp2` where the result is known to be a normal number."""
    scale, r = _reduce(x, _ONE, format_of(x).exponent_bias)
    return polynomial(r, (1, *coefficients.EXP2[x.width])) * scale.as_float()


def expm1(x: Expr) -> Expr:
    number = format_of(x)
    clamped = x.at_least(-40).at_most((number.exponent_bias + 1.25) * float(LN2))
    # Working with half of the result keeps the scale finite at the top of the range.
    half_scale, rest = _expm1_parts(clamped, number.exponent_bias - 1)
    half = muladd(half_scale, rest, half_scale - 0.5)
    return where(abs(x) < 2.0**-60, x, half + half)


def tanh(x: Expr) -> Expr:
    # Beyond 20 the result rounds to 1.
    magnitude = abs(x).at_most(20)
    scale, rest = _expm1_parts(magnitude + magnitude, format_of(x).exponent_bias)
    grown = muladd(scale, rest, scale - 1)
    return (grown / (grown + 2)).with_sign_of(x)


def _power(x: Expr, step: Fraction, terms: Sequence[float]) -> Expr:
    """The power whose value doubles each time `x` grows by `step`.

    `2^n` spans more than the exponent field does, so it is applied as two factors. The second,
    which the sign of `x` chooses, rounds into the subnormal range or overflows. The first is
    exactly zero at the lower clamp. Masked scores such as -inf then never underflow, which some
    processors handle in microcode.
    """
    number = format_of(x)
    bias, margin = number.exponent_bias, number.mantissa_bits + 2
    clamped = x.at_least(-(bias + margin) * float(step)).at_most((bias + 2) * float(step))
    both, r = _reduce(clamped, step, 2 * bias)
    second = where(x.bits() < 0, x.like(2.0**-margin), 4.0)
    first = (both - second.bits()).as_float()
    return polynomial(r, (1, *terms)) * first * second


def _reduce(x: Expr, step: Fraction, bias: int) -> tuple[Expr, Expr]:
    """`n + bias` at the place of the exponent field, and `r`."""
    number, shifter = format_of(x), rounder(x) + bias
    shifted = x + shifter if step == 1 else muladd(x, 1 / float(step), shifter)
    n = shifted - shifter
    if step == 1:
        r = x - n
    else:
        high, low = _parts(step, number)
        r = muladd(n, -low, muladd(n, -high, x))
    return shifted.bits() << number.mantissa_bits, r


@functools.cache
def _parts(step: Fraction, number: Number) -> list[float]:
    # The first part is short enough that its product with `n` is exact, fused or not.
    digits = number.mantissa_bits + 1
    return split(step, digits - (number.bits - digits), digits)


def _expm1_parts(x: Expr, bias: int) -> tuple[Expr, Expr]:
    """The float whose exponent field is `n + bias`, and `e^r - 1`."""
    scale, r = _reduce(x, LN2, bias)
    return scale.as_float(), muladd(r * r, polynomial(r, coefficients.EXPM1[x.width]), r)
