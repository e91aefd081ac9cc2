"""Loads and stores of tiles.

The fast path is no access at all. Where run-time tests find whole rows that are contiguous, live and
in bounds, the loops that use a loaded tile read the tensor itself, and the loop that computes a
stored tile writes it. Everything else passes through a copy in the arena, which the native library
fills or empties: as a box if there is one, and otherwise from a table of addresses. The loops are
the same either way, so they are emitted once, and a failed test slows only its own access.
"""

from __future__ import annotations

import math
from dataclasses import replace

from naiad.cpu.abi import MASKED_LANE, ThreadWord
from naiad.cpu.lowering.bounds import is_inside, origin_at
from naiad.cpu.lowering.buffers import Buffer, Index, SplitBuffer, to_stored
from naiad.cpu.lowering.context import Context
from naiad.cpu.lowering.formulas import Reader, board
from naiad.cpu.lowering.guards import MeasuredBox
from naiad.cpu.planning import Need
from naiad.cpu.preparing.origins import UNCHECKED
from naiad.ir import Type, Value, ops
from naiad.ir.addresses import Box, boxes, uniform_scalar
from naiad.ir.addresses.views import long_axes
from naiad.ir.types import i32, i64
from naiad.llvm.emitter import Reg, bits_of, const
from naiad.llvm.expressions import Expr, where


def load_tile(op: ops.Load, cx: Context) -> None:
    access = _Access(cx, op, cx.allocate(op.result))
    need = cx.plan.needs[op.result]
    if need is Need.DENSE or not access.is_one_box:
        access.copy_all()
        return
    box = access.measure(access.corner)
    split = access.direct_length(box, ragged=need is Need.VECTORS)
    access.copy_rest(box, split)
    cx.buffers[op.result] = access.view(box, split, ragged=need is Need.VECTORS)


def store_tile(op: ops.Store, cx: Context) -> None:
    passengers = board(cx)
    access = _Access(cx, op, cx.scratch(op.value.type))

    def compute_into(target: Buffer) -> None:
        def step(index: Index) -> None:
            target.write(cx.e, index, Reader(cx, passengers).read(op.value, index))

        cx.sweep(op.value.shape, cx.granule // 2, step, cx.row_length(op))

    if not access.is_one_box:
        compute_into(access.own)
        access.copy_all()
        return
    box = access.measure(access.corner)
    split = access.direct_length(box, ragged=True)
    compute_into(access.view(box, split, ragged=True))
    access.copy_rest(box, split)


class _Access:
    def __init__(self, cx: Context, op: ops.Load | ops.Store, own: Buffer) -> None:
        self.cx, self.e, self.op, self.own = cx, cx.e, op, own
        self.loads = type(op) is ops.Load
        self.site = cx.site(op)
        self.box: Box | None = cx.plan.boxes[op]
        self.shape = op.pointer.shape
        self.axes = tuple(long_axes(self.shape))
        self.row_axis, self.corner = self.axes[-1], Index.corner(len(self.shape))
        self.width = self.shape[self.row_axis]
        self.row_length = Expr(cx.e, cx.row_length(op) or const(self.width))
        self.is_one_box = self.box is not None and self.box.free == self.axes
        self.may_stop = cx.strict_loads or not self.loads

    def measure(self, corner: Index) -> MeasuredBox:
        assert self.box is not None
        return MeasuredBox(self.cx, self.box, self.shape, corner)

    def address(self, box: MeasuredBox) -> Expr:
        return Expr(self.e, box.reader.read(self.op.pointer, box.corner))

    # The fast path

    def may_be_ragged(self, box: MeasuredBox) -> bool:
        return box.high[self.row_axis].reg.known is None and self.width > self.cx.granule

    def direct_length(self, box: MeasuredBox, ragged: bool) -> Expr:
        """How much of each row the loops can reach in the tensor. Unless `ragged`, all or none."""
        size, row = self.own.element.bytes, self.row_axis
        whole_axes, length = list(box.strides), box.number(self.width)
        if ragged and self.may_be_ragged(box):
            whole_axes.remove(row)
            length = where(box.high[row].equals(length), length, box.high[row] & -self.cx.granule)
        below, above = box.reach({**box.strides, row: box.number(size)}, {row: length})
        origin = origin_at(box.reader, self.op, box.corner)
        tests = [
            box.valid,
            box.live,
            box.strides[row].equals(size),
            box.low[row].equals(0),
            box.spans(box.low, box.high, whole_axes),
            is_inside(self.cx, origin, self.address(box) + below, above - below + size),
        ]
        if self.op in self.cx.plan.in_place and self.is_one_box:
            # Were rows to overlap, one would be written before another is read.
            for outer, inner in zip(self.axes, self.axes[1:], strict=False):
                tests.append(box.strides[outer] >= box.strides[inner] * self.shape[inner])
        return where(box.all(tests), length, 0)

    def tensor(self, box: MeasuredBox) -> Buffer:
        """The box in the tensor itself, whose rows have been found contiguous."""
        strides = [const(0)] * len(self.shape)
        for axis, stride in box.strides.items():
            strides[axis] = const(self.own.element.bytes) if axis == self.row_axis else stride.reg
        base = self.e.cast("inttoptr", self.address(box).reg, "ptr")
        return Buffer(self.own.element, base, tuple(strides), self.e.anchor())

    def view(self, box: MeasuredBox, split: Expr, ragged: bool) -> Buffer:
        """The memory that loops use for the tile."""
        e, own, tensor = self.e, self.own, self.tensor(box)
        if ragged and self.may_be_ragged(box):
            parts = tensor.element, tensor.base, tensor.strides, tensor.anchor
            return SplitBuffer(*parts, own, self.row_axis, split.reg)
        direct = (split > 0).reg
        pairs = zip(tensor.strides, own.strides, strict=True)
        strides = tuple(e.select(direct, theirs, ours) for theirs, ours in pairs)
        return replace(tensor, base=e.select(direct, tensor.base, own.base), strides=strides)

    # Copies between the tensor and the arena

    def copy_all(self) -> None:
        if self.box is None:
            self.copy_lanes(self.axes, self.corner, self.cx.register_lanes)
        else:
            fixed = [axis for axis in self.axes if axis not in self.box.free]
            self.cx.nest(self.shape, fixed, self.corner, self.copy_one_box)

    def copy_one_box(self, corner: Index) -> None:
        e, box = self.e, self.measure(corner)
        split = self.direct_length(box, ragged=False)

        def step(index: Index) -> None:
            source, target = (tensor, self.own) if self.loads else (self.own, tensor)
            target.write(e, index, replace(source, anchor=e.anchor()).read(e, index))

        def copy_directly() -> None:
            self.cx.sweep(self.shape, self.cx.granule, step, None, list(box.strides), corner)

        tensor = self.tensor(box)
        e.branch((split > 0).reg, copy_directly, lambda: self.copy_box(box, box.number(0)))

    def copy_rest(self, box: MeasuredBox, split: Expr) -> None:
        self.e.branch(
            (split < self.row_length).reg, lambda: self.copy_box(box, split), likely=False
        )

    def copy_box(self, box: MeasuredBox, first: Expr) -> None:
        """Move the columns from `first` on. That is zero if the box is not valid."""
        assert self.box is not None

        def as_box() -> None:
            high = {**box.high, self.row_axis: where(box.live, box.high[self.row_axis], 0)}
            origin = origin_at(box.reader, self.op, box.corner).reg
            words = [*self.header(origin, box.corner), self.address(box).reg]
            words += [first.reg, self.row_length.reg, const(len(box.strides))]
            for axis, stride in box.strides.items():
                words += [const(self.shape[axis]), stride.reg, box.low[axis].reg, high[axis].reg]
            service = ThreadWord.LOAD_BOX if self.loads else ThreadWord.STORE_BOX
            self.cx.serve(service, self.cx.record(words), may_stop=self.may_stop)

        # Overflow is so rare that its loop had better be short than fast.
        only_overflow = all(isinstance(guard, boxes.Within) for guard in self.box.guards)
        lanes, free = 1 if only_overflow else self.cx.register_lanes, self.box.free
        self.e.branch(box.valid.reg, as_box, lambda: self.copy_lanes(free, box.corner, lanes))

    def copy_lanes(self, axes: tuple[int, ...], corner: Index, widest: int) -> None:
        cx, e, op = self.cx, self.e, self.op
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(self.shape))
        in_table = tuple(axis if axis in axes else None for axis in range(len(shape)))
        addresses = cx.scratch(Type(i64, shape))
        origin = cx.plan.origins[op]
        shadow = origin if isinstance(origin, Value) and origin.shape else None
        origins = cx.scratch(Type(i32, shape)) if shadow else None

        def step(index: Index) -> None:
            reader = Reader(cx)
            address = reader.vector(op.pointer, index)
            if op.mask:
                address = e.select(reader.read(op.mask, index), address, MASKED_LANE)
            addresses.write(e, index.through(in_table), address)
            if shadow and origins:
                origins.write(e, index.through(in_table), reader.read(shadow, index))

        cx.sweep(self.shape, widest, step, None, axes, corner)
        common = const(UNCHECKED) if shadow else origin_at(Reader(cx), op, corner).reg
        words = [*self.header(common, corner), const(math.prod(shape)), addresses.base]
        request = cx.record([*words, origins.base if origins else 0])
        service = ThreadWord.GATHER if self.loads else ThreadWord.SCATTER
        cx.serve(service, request, may_stop=self.may_stop)

    def header(self, origin: Reg, corner: Index) -> list[Reg]:
        """The fields of `Access` in `abi.h`."""
        e, other = self.e, const(0)
        if type(self.op) is ops.Load and self.op.other:
            scalar = uniform_scalar(self.op.other)
            assert scalar is not None
            stored = to_stored(e, self.cx.scalars[scalar])
            other = e.cast("zext", e.cast("bitcast", stored, f"i{bits_of(stored.scalar)}"), "i64")
        return [
            self.site,
            origin,
            const(self.own.element.bytes),
            self.own.address(e, corner),
            other,
        ]


def transpose_tile(op: ops.Transpose, cx: Context) -> None:
    """To the library, a transpose is a load with permuted strides."""
    source, target, shape = cx.buffers[op.source], cx.allocate(op.result), op.result.shape
    axes = long_axes(shape)
    words: list[Reg | int] = [0, UNCHECKED, source.element.bytes, target.base, 0]
    words += [source.base, 0, shape[axes[-1]], len(axes)]
    for axis in axes:
        words += [shape[axis], source.strides[op.order[axis]], 0, shape[axis]]
    cx.work += op.result.type.size
    cx.serve(ThreadWord.LOAD_BOX, cx.record(words), may_stop=False)
