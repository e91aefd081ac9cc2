"""The special bit patterns of float formats. Code generators read them without importing NumPy."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from naiad.ir.types import Number


class Codes(NamedTuple):
    """The bit patterns, without a sign, that end a float format's range."""

    largest: int
    infinity: int | None
    nan: int


#: In these the pattern of -0.0 is the only NaN.
WITHOUT_NEGATIVE_ZERO = frozenset({Number.f8e4b8, Number.f8e5b16})


@cache
def codes_of(number: Number) -> Codes:
    if number in WITHOUT_NEGATIVE_ZERO:
        return Codes(0x7F, None, 0x80)
    if number in (Number.f8e4nv, Number.f8e4b15):
        return Codes(0x7E, None, 0x7F)
    infinity = (1 << number.bits - 1) - (1 << number.mantissa_bits)
    return Codes(infinity - 1, infinity, infinity | 1 << number.mantissa_bits - 1)
