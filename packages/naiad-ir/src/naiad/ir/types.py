"""The types of IR values: an element type and a static shape, which is empty for a scalar."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

Shape = tuple[int, ...]


class Number(Enum):
    """A number format. Integers carry their signedness, and `i1` is an unsigned boolean."""

    i1 = ("bool", 1)
    i8 = ("signed", 8)
    i16 = ("signed", 16)
    i32 = ("signed", 32)
    i64 = ("signed", 64)
    u8 = ("unsigned", 8)
    u16 = ("unsigned", 16)
    u32 = ("unsigned", 32)
    u64 = ("unsigned", 64)
    f8e4nv = ("float", 8, 3, 7)
    f8e4b8 = ("float", 8, 3, 8)
    f8e4b15 = ("float", 8, 3, 15)
    f8e5 = ("float", 8, 2, 15)
    f8e5b16 = ("float", 8, 2, 16)
    f16 = ("float", 16, 10, 15)
    bf16 = ("float", 16, 7, 127)
    f32 = ("float", 32, 23, 127)
    f64 = ("float", 64, 52, 1023)

    def __init__(
        self,
        kind: Literal["bool", "signed", "unsigned", "float"],
        bits: int,
        mantissa_bits: int = 0,
        exponent_bias: int = 0,
    ) -> None:
        self.bits = bits
        self.bytes = max(bits // 8, 1)
        self.mantissa_bits = mantissa_bits
        self.exponent_bias = exponent_bias
        self.is_float = kind == "float"
        self.is_integer = kind != "float"
        self.is_signed = kind == "signed"
        self.is_pointer = False

    # Enum hashes the name in Python, which shows in compile times.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    @property
    def lowest(self) -> int:
        """The least value of an integer type."""
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> int:
        """The greatest value of an integer type."""
        return self.lowest + (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        """Reduce `value` into the range of an integer type, as its arithmetic does."""
        return (value - self.lowest) % (1 << self.bits) + self.lowest


@dataclass(frozen=True, slots=True)
class Pointer:
    """A 64-bit address. An `i1` in memory is a byte: nonzero reads as true, and true writes 1."""

    pointee: Element

    bits = 64
    bytes = 8
    is_float = False
    is_integer = False
    is_signed = False
    is_pointer = True

    def __str__(self) -> str:
        return f"*{self.pointee}"


Element = Number | Pointer


@dataclass(frozen=True, slots=True)
class Type:
    """A tile of any static shape, or a scalar."""

    element: Element
    shape: Shape = ()
    #: Where a backend keeps the elements. It changes no meaning, so type rules ignore it.
    layout: tuple[tuple[int, ...], ...] | None = field(default=None, compare=False)

    def __str__(self) -> str:
        layout = "" if self.layout is None else f" @{list(map(list, self.layout))}"
        return f"{self.element}{list(self.shape) if self.shape else ''}{layout}"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def with_element(self, element: Element) -> Type:
        return Type(element, self.shape)

    def with_shape(self, shape: Shape) -> Type:
        return Type(self.element, shape)


i1, i8, i16, i32, i64 = Number.i1, Number.i8, Number.i16, Number.i32, Number.i64
u8, u16, u32, u64 = Number.u8, Number.u16, Number.u32, Number.u64
f16, bf16, f32, f64 = Number.f16, Number.bf16, Number.f32, Number.f64
