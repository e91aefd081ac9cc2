"""Logarithms and `pow`.

`x` is split into `2^k * (1 + f)`, with `1 + f` between the square roots of 1/2 and 2.
"""

from __future__ import annotations

import math
from fractions import Fraction

from naiad.llvm.expressions import Expr, muladd, polynomial, where
from naiad.llvm.mathlib import coefficients, libm
from naiad.llvm.mathlib.exponential import exp2
from naiad.llvm.mathlib.floats import LN2, LN10, flip_sign, format_of, sign_bit, split

_ROOT_HALF_BITS = {32: 0x3F3504F3, 64: 0x3FE6A09E667F3BCD}


def log(x: Expr) -> Expr:
    k, f = _reduce(x)
    return _with_special_cases(x, _natural(k, f, _beyond_first_order(f)))


def log2(x: Expr) -> Expr:
    k, f = _reduce(x)
    return _with_special_cases(x, k + _scaled(f, 1 / LN2, coefficients.LOG2))


def log10(x: Expr) -> Expr:
    k, f = _reduce(x)
    high, low = _parts(x, LN2 / LN10)
    rest = muladd(k, low, _scaled(f, 1 / LN10, coefficients.LOG10))
    return _with_special_cases(x, muladd(k, high, rest))


def log1p(x: Expr) -> Expr:
    rounded = x + 1
    k, f = _split_normal(rounded)
    # What the sum lost, times the logarithm's slope. Without scaling, `x` itself is the exact `f`.
    unscaled = k.equals(0)
    lost = where(unscaled, 0, (x - (rounded - 1)) / rounded)
    f = where(unscaled, x, f)
    result = _natural(k, f, _beyond_first_order(f) + lost).with_sign_of(x)
    return _with_special_cases(rounded, result)


def power(x: Expr, y: Expr) -> Expr:
    """`y` is a float like `x`, or an `i32`."""
    wide_y = y.resize(64) if y.is_float else y.cast("sitofp", "double")
    if x.width == 64:
        return libm.call("pow", x, wide_y)
    # The exponent reaches 150 and needs 24 digits after the point, so this takes `double`.
    wide_x = abs(x).resize(64)
    k, f = _split_normal(wide_x)
    exponent = muladd(f + _beyond_first_order(f), 1 / float(LN2), k)
    magnitude = exp2(_with_special_cases(wide_x, exponent) * wide_y).resize(32)
    if y.is_float:
        is_whole = y.intrinsic("trunc").equals(y)
        is_odd = is_whole & (y * 0.5).intrinsic("trunc").differs(y * 0.5)
        magnitude = where(abs(x).equals(1), 1, magnitude)
        is_complex = (x < 0) & (x > -math.inf) & ~is_whole
        magnitude = where(is_complex, math.nan, magnitude)
    else:
        is_odd = (y & 1).differs(0)
    return where(y.equals(0), 1, flip_sign(magnitude, where(is_odd, sign_bit(x), 0)))


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    number = format_of(x)
    is_subnormal = x < 2.0 ** (1 - number.exponent_bias)
    k, f = _split_normal(where(is_subnormal, x * 2.0**number.mantissa_bits, x))
    return k - where(is_subnormal, x.like(number.mantissa_bits), 0), f


def _split_normal(x: Expr) -> tuple[Expr, Expr]:
    mantissa_bits, root_half = format_of(x).mantissa_bits, _ROOT_HALF_BITS[x.width]
    offset = x.bits() - root_half
    f = ((offset & (1 << mantissa_bits) - 1) + root_half).as_float() - 1
    # AVX2 can neither shift 64-bit lanes arithmetically nor convert them.
    top = offset if x.width == 32 else (offset >> 32).resize(32)
    return top.binary("ashr", mantissa_bits % 32).cast("sitofp", x.reg.scalar), f


def _beyond_first_order(f: Expr) -> Expr:
    """`log(1 + f) - f`."""
    if f.width == 32:
        return f * f * polynomial(f, coefficients.LOG1P[32])
    # log(1 + f) is 2 atanh(s), and 2 s is f - s f.
    s = f / (f + 2)
    return s * muladd(s * s, polynomial(s * s, coefficients.ATANH[64]), -f)


def _parts(x: Expr, value: Fraction) -> list[float]:
    digits = format_of(x).mantissa_bits + 1
    return split(value, digits, digits)


def _natural(k: Expr, f: Expr, rest: Expr) -> Expr:
    high, low = _parts(f, LN2)
    return muladd(k, high, f + muladd(k, low, rest))


def _scaled(f: Expr, factor: Fraction, fitted: dict[int, tuple[float, ...]]) -> Expr:
    """`factor * log(1 + f)`."""
    high, low = _parts(f, factor)
    if f.width in fitted:
        return muladd(f, high, f * polynomial(f, fitted[f.width]))
    return muladd(f, high, muladd(_beyond_first_order(f), high, f * low))


def _with_special_cases(x: Expr, result: Expr) -> Expr:
    not_positive = where(x.equals(0), x.like(-math.inf), math.nan)
    return where(x > 0, where(x < math.inf, result, x), not_positive)
