"""How NumPy holds each number format, and exact conversions between formats.

Every format's values are also values of `f64`, except those of the 64-bit integers. So a
conversion widens to `f64` and rounds from there, once. A 64-bit integer first rounds to odd, which
keeps just enough of the lost bits for the second rounding to be right.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from naiad.ir.float_codes import WITHOUT_NEGATIVE_ZERO, codes_of
from naiad.ir.ops.elementwise import Rounding
from naiad.ir.types import Element, Number, f16, f32, f64, i1

Array = NDArray[Any]

_DTYPES: dict[Number, np.dtype[Any]] = {
    Number.i1: np.dtype(np.bool_),
    Number.i8: np.dtype(np.int8),
    Number.i16: np.dtype(np.int16),
    Number.i32: np.dtype(np.int32),
    Number.i64: np.dtype(np.int64),
    Number.u8: np.dtype(np.uint8),
    Number.u16: np.dtype(np.uint16),
    Number.u32: np.dtype(np.uint32),
    Number.u64: np.dtype(np.uint64),
    Number.f8e4b15: np.dtype(np.uint8),
    Number.f16: np.dtype(np.float16),
    Number.f32: np.dtype(np.float32),
    Number.f64: np.dtype(np.float64),
}
_NAMES_IN_ML_DTYPES = {
    Number.f8e4nv: "float8_e4m3fn",
    Number.f8e4b8: "float8_e4m3fnuz",
    Number.f8e5: "float8_e5m2",
    Number.f8e5b16: "float8_e5m2fnuz",
    Number.bf16: "bfloat16",
}


@cache
def dtype_of(number: Number) -> np.dtype[Any]:
    """The dtype that holds `number`. No library has `f8e4b15`, so `uint8` holds its bits."""
    if number in _DTYPES:
        return _DTYPES[number]
    import ml_dtypes  # This can take longer than compiling ten kernels.

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _NAMES_IN_ML_DTYPES[number]))
    return dtype


@cache
def bits_dtype(element: Element) -> np.dtype[Any]:
    """The unsigned dtype that is as wide as `element` is in memory."""
    return np.dtype(f"u{element.bytes}")


def to_bits(values: Array, number: Number) -> Array:
    return np.asarray(values).view(bits_dtype(number))


def from_bits(bits: Array, number: Number) -> Array:
    return np.asarray(bits != 0) if number is i1 else np.asarray(bits).view(dtype_of(number))


def scalar(value: float, number: Number) -> Array:
    """A Python number as a rank-0 array. A float rounds, and an integer wraps."""
    if number.is_float:
        return convert(np.array(value, np.float64), f64, number)
    return np.array(number.wrap(int(value)), dtype_of(number))


def convert(values: Array, source: Number, target: Number, rounding: Rounding = "rtne") -> Array:
    """What the `cast` op gives."""
    if source is target:
        return values
    with np.errstate(all="ignore"):
        if target is i1:
            return np.asarray((_widen(values, source) if source.is_float else values) != 0)
        if source.is_integer:
            if target.is_integer or target is f64:
                return np.asarray(values).astype(dtype_of(target))
            return _round(_integers_rounded_to_odd(values, source), target, "rtne")
        if target.is_integer:
            return _truncate(_widen(values, source), target)
        return _round(_widen(values, source), target, rounding)


def _widen(values: Array, source: Number) -> Array:
    if source.bits == 8:
        return np.asarray(_decoding_table(source)[to_bits(values, source)])
    return np.asarray(values).astype(np.float64, copy=False)


@cache
def _decoding_table(number: Number) -> Array:
    patterns = np.arange(256)
    code, codes = patterns & 0x7F, codes_of(number)
    exponent, fraction = np.divmod(code, 1 << number.mantissa_bits)
    significand = np.where(exponent > 0, fraction + (1 << number.mantissa_bits), fraction)
    scale = np.maximum(exponent, 1) - number.exponent_bias - number.mantissa_bits
    magnitude = significand * 2.0**scale
    magnitude[(code > codes.largest) | (patterns == codes.nan)] = np.nan
    if codes.infinity is not None:
        magnitude[code == codes.infinity] = np.inf
    return np.asarray(np.where(patterns & 0x80, -magnitude, magnitude))


def _integers_rounded_to_odd(values: Array, source: Number) -> Array:
    if source.bits < 64:
        return np.asarray(values).astype(np.float64)
    magnitude = np.asarray(np.abs(values)).view(np.uint64)
    low_bits = np.uint64(0x7FF)
    # The sum carries into bit 11 exactly when a lower bit is set.
    sticky = (magnitude | (magnitude & low_bits) + low_bits) & ~low_bits
    exact = np.where(magnitude >> np.uint64(53), sticky, magnitude).astype(np.float64)
    return np.where(values < 0, -exact, exact)


def _truncate(wide: Array, target: Number) -> Array:
    too_high = wide >= float(target.highest + 1)
    fitting = np.where(too_high | np.isnan(wide), 0.0, np.maximum(wide, float(target.lowest)))
    dtype = dtype_of(target)
    return np.where(too_high, np.array(target.highest, dtype), fitting.astype(dtype))


def _round(wide: Array, target: Number, rounding: Rounding) -> Array:
    if target is f64 or (rounding == "rtne" and target in (f16, f32)):
        return wide.astype(dtype_of(target), copy=False)
    return from_bits(encode(wide, target, rounding), target)


def encode(wide: Array, target: Number, rounding: Rounding = "rtne") -> Array:
    """The bits of `f64` values in a narrower float format. It needs no dtype of that format."""
    codes, mantissa_bits = codes_of(target), target.mantissa_bits
    least_exponent = 1 - target.exponent_bias
    magnitude = np.where(np.isfinite(wide), np.abs(wide), 0.0)
    exponent = np.frexp(np.maximum(magnitude, 2.0**least_exponent))[1] - 1
    steps = np.ldexp(magnitude, mantissa_bits - exponent)
    steps = np.rint(steps) if rounding == "rtne" else np.trunc(steps)
    # A significand that rounds up to the next power of two carries into the exponent field.
    code = ((exponent.astype(np.int64) - least_exponent) << mantissa_bits) + steps.astype(np.int64)
    beyond = codes.largest if target.bits == 8 or codes.infinity is None else codes.infinity
    code = np.minimum(code, beyond if rounding == "rtne" else codes.largest)
    code = np.where(np.isnan(wide), codes.nan, np.where(np.isinf(wide), beyond, code))
    negative = np.signbit(wide)
    if target in WITHOUT_NEGATIVE_ZERO:
        negative = negative & (code != 0)
    code = np.where(negative, code | 1 << target.bits - 1, code)
    return np.asarray(code.astype(bits_dtype(target)))
