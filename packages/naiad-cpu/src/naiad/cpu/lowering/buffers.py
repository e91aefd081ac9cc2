"""Tiles in memory, and the positions at which loops read and write them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from naiad.ir import Element, Shape
from naiad.ir.addresses.views import AxisMap
from naiad.ir.types import i1
from naiad.llvm.arithmetic import scalar_type
from naiad.llvm.emitter import Emitter, Reg, Values, const, type_text

ZERO = const(0)
# Up to this many elements apart, one wide load and a shuffle beat a load for each lane.
_SHUFFLED_STRIDE = 4


@dataclass(eq=False)
class Stretch:
    """A part of a row that crosses no split. Ragged tiles add theirs as a loop's body reads them."""

    start: Reg
    splits: list[Reg] = field(default_factory=list)


class Index(NamedTuple):
    """`lanes` consecutive positions along `axis`, starting from `at`. One lane has no axis."""

    at: tuple[Reg, ...] = ()
    axis: int | None = None
    lanes: int = 1
    stretch: Stretch | None = None

    @classmethod
    def corner(cls, rank: int) -> Index:
        return cls((ZERO,) * rank)

    def moved(self, axis: int, position: Reg) -> Index:
        return self._replace(at=(*self.at[:axis], position, *self.at[axis + 1 :]))

    def vector(self, axis: int, position: Reg, lanes: int) -> Index:
        return Index(self.moved(axis, position).at, axis if lanes > 1 else None, lanes)

    def through(self, axes: AxisMap) -> Index:
        """The index into a tile whose axes follow these ones of this index."""
        at = tuple(ZERO if axis is None else self.at[axis] for axis in axes)
        if self.axis is None or self.axis not in axes:
            return Index(at)
        return Index(at, axes.index(self.axis), self.lanes, self.stretch)


def stored_type(element: Element) -> str:
    return "i8" if element is i1 else scalar_type(element)


def to_stored(e: Emitter, value: Reg) -> Reg:
    return e.cast("zext", value, "i8") if value.scalar == "i1" else value


def from_stored(e: Emitter, stored: Reg, element: Element) -> Reg:
    return e.compare("ne", stored, 0) if element is i1 else stored


def advance(e: Emitter, pointer: Reg, offset: Reg | int) -> Reg:
    """Move a `ptr` by some bytes."""
    offset = e.like(ZERO, offset)
    if offset.known == 0:
        return pointer
    return e.pure("ptr", 1, f"getelementptr i8, {pointer}, {offset}", pointer, offset)


def copy_bytes(e: Emitter, target: Reg, source: Reg, count: Reg) -> None:
    """The two ranges must not overlap."""
    e.do(e.call_text("llvm.memcpy.p0.p0.i64", "void", [target, source, count, const(0, "i1")]))


def interleave(e: Emitter, vectors: Values) -> Reg:
    """Take a lane from each in turn. Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    even, odd = interleave(e, vectors[::2]), interleave(e, vectors[1::2])
    return e.shuffle(even, odd, [j // 2 + j % 2 * even.lanes for j in range(2 * even.lanes)])


def dense_strides(shape: Shape, element: Element) -> tuple[Reg, ...]:
    strides, stride = [], element.bytes
    for size in reversed(shape):
        strides.append(const(stride))
        stride *= size
    return tuple(reversed(strides))


@dataclass(frozen=True)
class Buffer:
    """Strided memory: a part of the arena, or of one of the kernel's tensors."""

    element: Element
    base: Reg
    #: In bytes.
    strides: tuple[Reg, ...]
    #: The scope in which the contents are set, above which no read may rise.
    anchor: Reg

    def address(self, e: Emitter, index: Index) -> Reg:
        pointer = self.base
        for position, stride in zip(index.at, self.strides, strict=True):
            pointer = advance(e, pointer, e.binary("mul", position, stride))
        return pointer

    def load(self, e: Emitter, pointer: Reg, lanes: int, scalar: str | None = None) -> Reg:
        scalar = scalar or stored_type(self.element)
        text = f"load {type_text(scalar, lanes)}, {pointer}, align 1"
        return e.movable(scalar, lanes, text, pointer, self.anchor)

    def read(self, e: Emitter, index: Index) -> Reg:
        pointer, lanes, size = self.address(e, index), index.lanes, self.element.bytes
        stride = const(size) if index.axis is None else self.strides[index.axis]
        if stride.known in range(size, size * _SHUFFLED_STRIDE + 1, size):
            step = (stride.known or size) // size
            wide = self.load(e, pointer, (lanes - 1) * step + 1)
            stored = e.shuffle(wide, None, range(0, wide.lanes, step))
        else:
            stored = e.pack([self.load(e, each, 1) for each in _lanes(e, pointer, stride, lanes)])
        return from_stored(e, stored, self.element)

    def write(self, e: Emitter, index: Index, value: Reg, in_place: bool = False) -> None:
        pointer, stored = self.address(e, index), to_stored(e, e.splat(value, index.lanes))
        if index.axis is None or self.strides[index.axis].known == self.element.bytes:
            # LLVM would make a masked store of `select(mask, new, old)`, which is far slower on AMD.
            e.do(f"store {'volatile ' * in_place}{stored}, {pointer}, align 1")
            return
        for lane, each in enumerate(_lanes(e, pointer, self.strides[index.axis], index.lanes)):
            e.do(f"store {e.extract(stored, lane)}, {each}, align 1")


def _lanes(e: Emitter, first: Reg, stride: Reg, lanes: int) -> list[Reg]:
    return [advance(e, first, e.binary("mul", stride, lane)) for lane in range(lanes)]


@dataclass(frozen=True)
class SplitBuffer(Buffer):
    """A ragged tile: each row lies in a tensor up to `split`, and in the arena from there on.

    No vector may cross the split.
    """

    rest: Buffer
    axis: int
    split: Reg

    def address(self, e: Emitter, index: Index) -> Reg:
        column, row = index.at[self.axis], index.moved(self.axis, ZERO)
        if index.stretch:
            index.stretch.splits.append(self.split)
        before = e.compare("slt", index.stretch.start if index.stretch else column, self.split)
        start = e.select(before, super().address(e, row), self.rest.address(e, row))
        return advance(e, start, e.binary("mul", column, self.element.bytes))
