"""Follows each axis through a function, and rebuilds the function with other axes.

Elementwise ops, accesses, views and loops tie the axes of their tiles together. If those and
reductions are all that a function has, the order and the grouping of the tied axes change no
result, so they are the compiler's to choose.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from naiad.ir import Builder, Function, Op, Region, Type, Value, ops
from naiad.ir.addresses import source_axes
from naiad.ir.cloning import clone_region
from naiad.ir.types import i32


@dataclass(eq=False)
class Axis:
    size: int
    tied_to: Axis | None = None

    @property
    def root(self) -> Axis:
        axis = self
        while axis.tied_to:
            axis = axis.tied_to
        return axis


#: The axis at each position of a shape. None stands for a size of 1.
Frame = tuple[Axis | None, ...]


class Part(NamedTuple):
    """A digit of the index along `axis`. One step along it is `step` steps along the axis."""

    axis: Axis
    size: int
    step: int = 1


#: Gives the parts, outermost first, of a tile that has these axes.
Arrangement = Callable[[list[Axis]], list[Part]]


class _Fixed(Exception):
    """An op depends on the positions of its tile's elements."""


def _is_loose(value: Value) -> bool:
    """Whether the tile is made again for each reader, so that sharing it ties nothing together."""
    op = value.producer
    return type(op) is ops.Iota or (type(op) is ops.Broadcast and not op.source.shape)


def _new_frame(value: Value) -> Frame:
    return tuple(Axis(size) if size > 1 else None for size in value.shape)


def _is_lanewise(op: Op) -> bool:
    packed = isinstance(op, ops.Map | ops.InlineAsm) and op.pack > 1
    return isinstance(op, ops.Elementwise | ops.Access | ops.Assert) and not packed


class Axes:
    """The frame of each tile, and the one in which each op reads its operands."""

    def __init__(self) -> None:
        self._frames: dict[Value | Op, Frame] = {}

    @classmethod
    def of(cls, function: Function) -> Axes | None:
        """None if some op needs its axes as they are."""
        axes = cls()
        try:
            axes._visit(function.body)
        except _Fixed:
            return None
        # A tile that has one axis twice, as an outer product may, has no one place for it.
        every = map(axes.long, axes._frames)
        return axes if all(len(set(found)) == len(found) for found in every) else None

    def __getitem__(self, owner: Value | Op) -> Frame:
        return tuple(axis and axis.root for axis in self._frames.get(owner, ()))

    def long(self, owner: Value | Op) -> list[Axis]:
        return [axis for axis in self[owner] if axis]

    def _tie(self, values: Sequence[Value]) -> Frame:
        frame = _new_frame(values[0])
        for value in values:
            if not _is_loose(value):
                for ours, theirs in zip(frame, self._frames.setdefault(value, frame), strict=True):
                    if ours and theirs and ours.root is not theirs.root:
                        ours.root.tied_to = theirs.root
        return frame

    def _visit(self, region: Region) -> None:
        for op in region.ops:
            values = [*op.operands, *op.results]
            if isinstance(op, ops.For | ops.While | ops.If):
                for nested in op.regions:
                    self._visit(nested)
                for slot, result in enumerate(op.results):
                    self._tie([result, *_passed_with(op, slot)])
            elif not any(value.shape for value in values):
                continue
            elif _is_lanewise(op):
                self._frames[op] = self._tie(values)
            elif type(op) is ops.Reduce:
                frame = self._frames[op] = self._tie(op.sources)
                for result in op.results:
                    self._frames[result] = (*frame[: op.axis], *frame[op.axis + 1 :])
            elif not op.results:
                raise _Fixed
            elif not _is_loose(op.results[0]):
                self._visit_view(op)

    def _visit_view(self, op: Op) -> None:
        moves = source_axes(op.results[0])
        if moves is None:
            raise _Fixed
        source = self._frames[op] = self._tie(op.operands)
        frame = list(_new_frame(op.result))
        for axis, position in zip(source, moves, strict=True):
            if position is not None:
                frame[position] = axis
        self._frames[op.result] = tuple(frame)


def _passed_with(op: ops.For | ops.While | ops.If, slot: int) -> list[Value]:
    if isinstance(op, ops.If):
        return [region.yields[slot] for region in op.regions]
    tested = [op.test.arguments[slot]] if isinstance(op, ops.While) else []
    return [op.inits[slot], op.carried[slot], op.body.yields[slot], *tested]


def rearrange(function: Function, axes: Axes, arrangement: Arrangement) -> dict[Op, Op]:
    """Shape every tile by its parts, without axes of size 1. Gives each lanewise op's successor."""
    body = Region(function.body.arguments)
    rebuilder = _Rebuilder(axes, arrangement, Builder(body))
    rebuilder.fill(function.body)
    function.body = body
    return rebuilder.successors


def _shape(parts: Sequence[Part]) -> tuple[int, ...]:
    return tuple(part.size for part in parts)


class _Rebuilder:
    def __init__(self, axes: Axes, arrangement: Arrangement, b: Builder) -> None:
        self.axes, self.arrangement, self.b = axes, arrangement, b
        self.new: dict[Value, Value] = {}
        self.successors: dict[Op, Op] = {}

    def parts(self, owner: Value | Op) -> list[Part]:
        return self.arrangement(self.axes.long(owner))

    def read(self, value: Value, parts: list[Part]) -> Value:
        b, op = self.b, value.producer
        if not _is_loose(value):
            return self.new.get(value, value)
        if type(op) is ops.Broadcast:
            return b.broadcast(self.read(op.source, []), _shape(parts))
        assert type(op) is ops.Iota
        total = None
        for part in parts:
            digit = b.emit(ops.Iota(part.size))
            if part.step > 1:
                digit = b.binary("mul", digit, b.constant(part.step, i32, digit.shape))
            digit = self.spread(digit, [part], parts)
            total = b.binary("add", total, digit) if total else digit
        return total or b.constant(0, i32)

    def spread(self, value: Value, own: list[Part], wanted: list[Part]) -> Value:
        order = tuple(own.index(part) for part in wanted if part in own)
        if list(order) != sorted(order):
            value = self.b.emit(ops.Transpose(value, order))
        if own:
            value = self.b.reshape(value, tuple(p.size if p in own else 1 for p in wanted))
        return self.b.broadcast(value, _shape(wanted))

    def fill(self, region: Region) -> None:
        for op in region.ops:
            self.b.location = op.location
            if not (op.results and _is_loose(op.results[0])):
                self.new.update(zip(op.results, self.rebuild(op), strict=True))

    def rebuild(self, op: Op) -> Sequence[Value]:
        if isinstance(op, ops.For | ops.While | ops.If):
            return self.control(op)
        parts = self.parts(op)
        if isinstance(op, ops.Broadcast | ops.Reshape | ops.Transpose):
            return [self.spread(self.read(op.source, parts), parts, self.parts(op.result))]
        if type(op) is ops.Reduce:
            return self.reduce(op, parts)
        copy = self.successors[op] = replace(op)  # type: ignore[type-var]
        copy.map_operands(lambda value: self.read(value, parts))
        if type(copy) is ops.Map:
            copy.body = clone_region(copy.body, self.new)
        return self.b.append(copy)

    def reduce(self, op: ops.Reduce, parts: list[Part]) -> Sequence[Value]:
        tiles, axis = (
            tuple(self.read(source, parts) for source in op.sources),
            self.axes[op][op.axis],
        )
        for part in [part for part in parts if part.axis is axis]:
            combiner = clone_region(op.combiner, self.new)
            tiles = self.b.append(ops.Reduce(tiles, parts.index(part), combiner))
            parts.remove(part)
        return tiles

    def control(self, op: ops.For | ops.While | ops.If) -> Sequence[Value]:
        def passed(values: Sequence[Value]) -> tuple[Value, ...]:
            return tuple(map(self.read, values, map(self.parts, op.results)))

        def rebuilt(region: Region, gives_results: bool = True) -> Region:
            for argument in region.arguments:
                self.new[argument] = Value(Type(argument.element, _shape(self.parts(argument))))
            with self.b.inside(Region([self.new[value] for value in region.arguments])) as new:
                self.fill(region)
                yields = region.yields
                new.yields = passed(yields) if gives_results else (self.read(yields[0], []),)
            self.b.location = op.location
            return new

        if isinstance(op, ops.If):
            arms = rebuilt(op.then), rebuilt(op.otherwise)
            return self.b.append(ops.If(self.read(op.condition, []), *arms))
        inits, body = passed(op.inits), rebuilt(op.body)
        if isinstance(op, ops.While):
            test = rebuilt(op.test, gives_results=False)
            return self.b.append(replace(op, inits=inits, test=test, body=body))
        start, stop, step = (self.read(bound, []) for bound in (op.start, op.stop, op.step))
        return self.b.append(replace(op, start=start, stop=stop, step=step, inits=inits, body=body))
