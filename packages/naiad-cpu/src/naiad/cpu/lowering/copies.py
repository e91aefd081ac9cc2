"""Copies between a tensor and a tile in the arena, by the native library.

A box is described in a few words. Where `//` or `%` cut a tile into runs, each run is a box. What is
no box at all goes through a table with an address for each lane.
"""

from __future__ import annotations

import math

from naiad.cpu.abi import MASKED_LANE, ThreadWord
from naiad.cpu.lowering.bounds import origin_at
from naiad.cpu.lowering.buffers import ZERO, Buffer, Index, stored_type, to_stored
from naiad.cpu.lowering.context import Context
from naiad.cpu.lowering.formulas import Reader
from naiad.cpu.lowering.guards import MeasuredBox, run_guards
from naiad.cpu.lowering.periods import find_period, repeat_period
from naiad.cpu.preparing.origins import UNCHECKED
from naiad.ir import Type, ops
from naiad.ir.addresses import Box, boxes, uniform_scalar
from naiad.ir.addresses.views import long_axes
from naiad.ir.types import i32, i64
from naiad.llvm.emitter import Reg, Values, bits_of, const
from naiad.llvm.expressions import Expr, where


class Copier:
    """Fills `own` for a load, or empties it for a store."""

    def __init__(self, cx: Context, op: ops.Load | ops.Store, own: Buffer) -> None:
        self.cx, self.e, self.op, self.own = cx, cx.e, op, own
        self.loads = type(op) is ops.Load
        self.site = cx.site(op)
        self.shape = op.pointer.shape
        self.may_stop = cx.strict_loads or not self.loads

    def padding(self) -> Reg:
        """What masked lanes of a load hold."""
        other = self.op.other if isinstance(self.op, ops.Load) else None
        scalar = uniform_scalar(other) if other else None
        return self.cx.scalars[scalar] if scalar else const(0, stored_type(self.own.element))

    def copy(self, box: Box, measured: MeasuredBox) -> None:
        """Move everything under the free axes of `box`, whether or not it is valid."""
        e, corner = self.e, measured.corner
        if axes := sorted({axis for axis, _, _ in run_guards(box)}):
            period = find_period(self.cx, self.op, box, corner)
            done = self.copy_runs(box, axes, corner, period)[0]
            if period is not None:
                repeat_period(self.cx, self.own, period, self.shape[axes[0]])
        else:
            done = measured.valid.reg
            e.branch(done, lambda: self.copy_box(measured))
        # Overflow is so rare that its loop had better be short than fast.
        only_overflow = all(isinstance(guard, boxes.Within) for guard in box.guards)
        lanes = 1 if only_overflow else self.cx.register_lanes
        e.branch(done, tuple, lambda: self.copy_lanes(box.free, corner, lanes), likely=True)

    def copy_runs(
        self, box: Box, axes: list[int], corner: Index, period: Expr | None, level: int = 0
    ) -> Values:
        """Give whether every run was valid, and their least lengths along the axes before `level`.

        With a `period`, only that many lanes need to be copied.
        """
        e = self.e
        if level == len(axes):
            run = MeasuredBox(self.cx, box, self.shape, corner, in_runs=True)
            pays = run.has_long_runs
            if period is not None:
                pays |= period < self.shape[axes[0]]
            valid = (run.valid & pays).reg
            e.branch(valid, lambda: self.copy_box(run))
            return [valid, *(run.sizes[axis].reg for axis in axes)]
        axis = axes[level]

        def next_run(values: list[Reg]) -> tuple[Reg, Values]:
            start = corner.moved(axis, values[0])
            valid, *outer, length = self.copy_runs(box, axes, start, period, level + 1)
            position = Expr(e, length) + Expr(e, values[0])
            again = (position < (self.shape[axis] if period is None else period)) & Expr(e, valid)
            # Outer runs may differ in length. What lies past the shortest is just copied again.
            shortest = [e.intrinsic("smin", a, b) for a, b in zip(values[2:], outer, strict=True)]
            return again.reg, [position.reg, valid, *shortest]

        whole = [const(self.shape[outer]) for outer in axes[:level]]
        return e.repeat([ZERO, const(1, "i1"), *whole], next_run)[1:]

    def copy_box(self, box: MeasuredBox) -> None:
        row_axis = max(box.sizes)
        high = {**box.high, row_axis: where(box.live, box.high[row_axis], 0)}
        words = self.header(origin_at(box.reader, self.op, box.corner).reg, box.corner)
        words += [box.reader.read(self.op.pointer, box.corner), const(len(box.sizes))]
        for axis, size in box.sizes.items():
            words += [const(self.shape[axis]), box.strides[axis].reg, size.reg]
            words += [box.low[axis].reg, high[axis].reg]
        service = ThreadWord.LOAD_BOX if self.loads else ThreadWord.STORE_BOX
        self.cx.serve(service, self.cx.record(words), may_stop=self.may_stop)

    def copy_lanes(self, axes: tuple[int, ...], corner: Index, widest: int) -> None:
        cx, e, op = self.cx, self.e, self.op
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(self.shape))
        in_table = tuple(axis if axis in axes else None for axis in range(len(shape)))
        addresses = cx.scratch(Type(i64, shape))
        shadow = cx.plan.lane_origins(op)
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
        e, stored = self.e, to_stored(self.e, self.padding())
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
    words += [source.base, len(axes)]
    for axis in axes:
        words += [shape[axis], source.strides[op.order[axis]], shape[axis], 0, shape[axis]]
    cx.work += op.result.type.size
    cx.serve(ThreadWord.LOAD_BOX, cx.record(words), may_stop=False)
