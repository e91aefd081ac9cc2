"""How a tile is spread over the registers of a program's threads.

A layout gives, for each bit of a thread's number, the bit of the element index that it selects, or
zero if threads that differ in it hold copies. The remaining bits of the index select a register.
Registers have names and no order, so two layouts that agree on threads are the same layout.

With lanes (4, 8, 16, 32, 64) and warps (128, 0), thread 1 holds the elements 4 to 7 of a tile of
256, and so does thread 65. Of a tile of 512 they also hold 260 to 263.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, islice, repeat
from typing import NamedTuple

from naiad.gpu.layouts.linear import apply, bits, union
from naiad.ir import Shape, Type, Value


class Layout(NamedTuple):
    lanes: tuple[int, ...]
    warps: tuple[int, ...]

    @property
    def threads(self) -> tuple[int, ...]:
        return self.lanes + self.warps

    @property
    def copies(self) -> int:
        """The bits of a thread's number that select nothing. An *owner* has none of them."""
        return sum(1 << k for k, base in enumerate(self.threads) if not base)

    def registers(self, size: int) -> int:
        """The bits that select a register, in a tile of `size` elements."""
        return size - 1 & ~union(self.threads)

    def mapped(self, index_map: Sequence[int]) -> Layout:
        """The layout in which each thread holds the images of the indices that it holds here."""
        return Layout(
            tuple([apply(index_map, base) for base in self.lanes]),
            tuple([apply(index_map, base) for base in self.warps]),
        )


class Threads(NamedTuple):
    """The size of a program, as the number of bits that count its lanes and its warps."""

    lane_bits: int
    warp_bits: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return 1 << self.lane_bits + self.warp_bits

    def spread(self, index_bits: Iterable[int]) -> Layout:
        """Give `index_bits` to the lanes and then the warps, as far as either lasts."""
        supply = chain(index_bits, repeat(0))
        return Layout(tuple(islice(supply, self.lane_bits)), tuple(islice(supply, self.warp_bits)))

    def layout_of(self, value: Value) -> Layout:
        """Every thread holds a scalar."""
        stated = value.type.layout
        return self.spread(()) if stated is None else Layout(*stated)


def laid_out(type: Type, layout: Layout) -> Type:
    return Type(type.element, type.shape, layout if type.shape else None)


def words_of(value: Value, layout: Layout) -> int:
    """The 32-bit registers that each thread needs for its part."""
    return (value.element.bytes << layout.registers(value.type.size).bit_count()) // 4


def axis_bits(shape: Shape, axis: int, length: int | None = None) -> list[int]:
    """The bits of the index that count along an axis, or along runs of `length` on it."""
    step = 1
    for size in shape[axis + 1 :]:
        step *= size
    size = shape[axis] if shape else 1
    return bits((min(size, length or size) - 1) * step)
