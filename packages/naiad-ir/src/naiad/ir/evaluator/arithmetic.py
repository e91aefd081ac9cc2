"""Arithmetic on arrays in any number format. The caller silences NumPy's warnings."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from naiad.ir import formats
from naiad.ir.float_codes import WITHOUT_NEGATIVE_ZERO
from naiad.ir.formats import Array, convert
from naiad.ir.ops import BinaryKind, UnaryKind
from naiad.ir.types import Number, f32, f64, i1, i64, u8, u64

_INTEGER: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}

_FLOAT: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rem": np.fmod,
    # `np.fmin` and `np.fmax` may return a signalling NaN.
    "min": lambda a, b: np.where((a < b) | np.isnan(b), a, b),
    "max": lambda a, b: np.where((a > b) | np.isnan(b), a, b),
    "min_nan": np.minimum,
    "max_nan": np.maximum,
}


def native(values: Array, number: Number) -> Array:
    """The same values in a dtype that NumPy computes with exactly as IEEE 754 says."""
    return convert(values, number, f64) if number.is_float and number.bits < 32 else values


def unary(kind: UnaryKind, values: Array, number: Number) -> Array:
    if number is i1:
        return values
    if number.is_integer:
        return np.asarray(np.negative(values) if kind == "neg" else np.abs(values))
    bits = formats.to_bits(values, number)
    sign = np.array(1 << number.bits - 1, bits.dtype)
    changed = bits ^ sign if kind == "neg" else bits & ~sign
    if number in WITHOUT_NEGATIVE_ZERO:
        changed = np.where(bits & ~sign, changed, bits)
    return formats.from_bits(changed, number)


def binary(kind: BinaryKind, lhs: Array, rhs: Array, number: Number) -> Array:
    if number.is_float:
        # `f64` has more than twice the bits of a narrow format, so rounding twice is harmless.
        result = np.asarray(_FLOAT[kind](native(lhs, number), native(rhs, number)))
        return convert(result, f64, number) if number.bits < 32 else result
    if number is i1:
        return np.asarray(binary(kind, lhs.astype(np.uint8), rhs.astype(np.uint8), u8) & 1 != 0)
    if kind in ("div", "rem"):
        return _divide(kind, lhs, rhs)
    if kind in ("shl", "shr"):
        return _shift(kind, lhs, rhs, number)
    if kind == "mulhi":
        return _upper_product(lhs, rhs, number)
    return np.asarray(_INTEGER[kind](lhs, rhs))


def _divide(kind: str, lhs: Array, rhs: Array) -> Array:
    remainder = np.where(rhs == 0, lhs, np.fmod(lhs, rhs))
    # Without the remainder the division is exact, so flooring truncates. NumPy gives 0 for `x // 0`.
    return remainder if kind == "rem" else np.asarray((lhs - remainder) // rhs)


def _shift(kind: str, lhs: Array, rhs: Array, number: Number) -> Array:
    fits = formats.to_bits(rhs, number) < number.bits
    amount = np.where(fits, rhs, np.array(number.bits - 1, rhs.dtype))
    shifted = lhs << amount if kind == "shl" else lhs >> amount
    fills_with_sign = kind == "shr" and number.is_signed
    return np.where(fits | fills_with_sign, shifted, np.zeros_like(lhs))


def _upper_product(lhs: Array, rhs: Array, number: Number) -> Array:
    wide = object if number.bits == 64 else formats.dtype_of(i64 if number.is_signed else u64)
    a, b = np.broadcast_arrays(lhs, rhs)
    product = a.reshape(-1).astype(wide) * b.reshape(-1).astype(wide)
    return np.asarray(product >> number.bits).astype(lhs.dtype).reshape(a.shape)


def fma(a: Array, b: Array, c: Array, number: Number) -> Array:
    if number is f64:
        return _fma_f64(*np.broadcast_arrays(a, b, c))
    a, b, c = (convert(values, number, f64) for values in (a, b, c))
    return convert(convert(_sum_rounded_to_odd(a * b, c), f64, f32), f32, number)


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what it lacks (Knuth)."""
    total = a + b
    part_of_b = total - a
    return np.asarray(total), (a - (total - part_of_b)) + (b - part_of_b)


def _sum_rounded_to_odd(a: Array, b: Array) -> Array:
    """An inexact sum gets an odd last bit, so that rounding it to fewer bits is still correct."""
    total, error = _two_sum(a, b)
    moves = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(moves, np.nextafter(total, np.copysign(np.inf, error)), total)


def _halves(values: Array) -> tuple[Array, Array]:
    """Two numbers of 26 bits whose sum is the value (Veltkamp)."""
    scaled = values * float(2**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


def _fma_f64(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation, and fractions where that could overflow or underflow."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    rest = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total, error = _two_sum(c, product)
    emulated = total + _sum_rounded_to_odd(error, rest)
    finite_factors = np.isfinite(a) & np.isfinite(b)
    plain = ~finite_factors | (a == 0) | (b == 0)
    result = np.where(plain, product + c, np.where(np.isfinite(c), emulated, c))
    exponents = np.abs([np.frexp(values)[1] for values in (a, b, c)])
    for index in map(tuple, np.argwhere(~plain & np.isfinite(c) & (exponents.max(axis=0) > 300))):
        exact = Fraction(float(a[index])) * Fraction(float(b[index])) + Fraction(float(c[index]))
        try:
            result[index] = float(exact)
        except OverflowError:
            result[index] = math.inf if exact > 0 else -math.inf
    return result
