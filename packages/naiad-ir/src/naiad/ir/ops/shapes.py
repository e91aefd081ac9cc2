"""Ops that make tiles, or move their elements without computing."""

from __future__ import annotations

import math

from naiad.ir.core import Op, Value, op
from naiad.ir.types import Number, Shape, Type, i32


def replace_axis(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with one axis resized, or removed if no size is given."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@op("constant")
class Constant(Op):
    """A scalar. An integer is in its type's range. A float rounds to its type as `cast` would."""

    value: int | float
    element: Number

    def infer(self) -> Type:
        if self.element.is_float:
            self.require(type(self.value) is float, "a float value")
        else:
            fits = type(self.value) is int and self.element.wrap(self.value) == self.value
            self.require(fits, f"an integer that fits {self.element}, not {self.value}")
        return Type(self.element)


@op("iota")
class Iota(Op):
    """The `i32` tile 0, 1, ..., `size` - 1."""

    size: int

    def infer(self) -> Type:
        self.require(self.size > 0, "a positive size")
        return Type(i32, (self.size,))


@op("broadcast")
class Broadcast(Op):
    """Repeat a scalar, or a tile of the same rank along its axes of size 1."""

    source: Value
    shape: Shape

    def infer(self) -> Type:
        old, new = self.source.shape, self.shape
        suits = len(old) in (0, len(new)) and all(
            a in (1, b) for a, b in zip(old, new, strict=False)
        )
        self.require(suits and all(size > 0 for size in new), f"a source that repeats to {new}")
        return self.source.type.with_shape(new)


@op("reshape")
class Reshape(Op):
    """Give the elements, in row-major order, another shape. A scalar counts as one element."""

    source: Value
    shape: Shape

    def infer(self) -> Type:
        suits = math.prod(self.shape) == self.source.type.size and all(n > 0 for n in self.shape)
        self.require(suits, f"as many elements as {self.shape} has")
        return self.source.type.with_shape(self.shape)


@op("transpose")
class Transpose(Op):
    """Axis `i` of the result is axis `order[i]` of the source."""

    source: Value
    order: tuple[int, ...]

    def infer(self) -> Type:
        shape = self.source.shape
        self.require(sorted(self.order) == list(range(len(shape))), "a permutation of the axes")
        return self.source.type.with_shape(tuple(shape[axis] for axis in self.order))


@op("concat")
class Concat(Op):
    """Put `second` after `first` along an axis. `tl.join` does so along a new last axis."""

    first: Value
    second: Value
    axis: int

    def infer(self) -> Type:
        first, second, axis = self.first.type, self.second.type, self.axis
        self.require(0 <= axis < len(first.shape) == len(second.shape), f"tiles with axis {axis}")
        alike = second.with_shape(replace_axis(second.shape, axis, first.shape[axis])) == first
        self.require(alike, f"types that differ only along axis {axis}")
        size = first.shape[axis] + second.shape[axis]
        return first.with_shape(replace_axis(first.shape, axis, size))


@op("slice")
class Slice(Op):
    """Take `size` consecutive positions along an axis. `tl.split` is two of these."""

    source: Value
    axis: int
    start: int
    size: int

    def infer(self) -> Type:
        shape = self.source.shape
        self.require(0 <= self.axis < len(shape), f"a tile with axis {self.axis}")
        inside = 0 <= self.start < self.start + self.size <= shape[self.axis]
        self.require(inside, "a range inside the axis")
        return self.source.type.with_shape(replace_axis(shape, self.axis, self.size))


@op("gather")
class Gather(Op):
    """Pick along an axis, as `numpy.take_along_axis`. An index outside the axis gives zero."""

    source: Value
    indices: Value
    axis: int

    def infer(self) -> Type:
        source, picked, axis = self.source.shape, self.indices.shape, self.axis
        self.require(self.indices.element.is_integer, "integer indices")
        self.require(0 <= axis < len(source) == len(picked), f"tiles with axis {axis}")
        alike = replace_axis(source, axis) == replace_axis(picked, axis)
        self.require(alike, f"shapes that differ only along axis {axis}")
        return self.source.type.with_shape(picked)
