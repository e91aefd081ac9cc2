"""Loads and stores of tiles.

The fast path is no access at all. Where run-time tests find that the rows are contiguous, live and
in bounds, the loops that use a loaded tile read the tensor itself, and the loop that computes a
stored tile writes it. Only the ragged end of each row passes through the arena. If a test fails, the
whole tile does. The loops are the same either way, so they are emitted once, and a failed test slows
only its own access.
"""

from __future__ import annotations

import math
from dataclasses import replace

from naiad.cpu.abi import ThreadWord
from naiad.cpu.lowering.arena import CACHE_LINE
from naiad.cpu.lowering.bounds import are_apart, is_inside, origin_at
from naiad.cpu.lowering.buffers import Buffer, Index, SplitBuffer, copy_bytes, to_stored
from naiad.cpu.lowering.context import THREAD, Context
from naiad.cpu.lowering.copies import Copier
from naiad.cpu.lowering.formulas import Pass
from naiad.cpu.lowering.guards import MeasuredBox
from naiad.cpu.lowering.prefetch import guess_next
from naiad.cpu.planning import Need
from naiad.ir import ops
from naiad.ir.addresses import Box
from naiad.ir.addresses.views import long_axes
from naiad.llvm.emitter import Emitter, Reg, Values, const
from naiad.llvm.expressions import Expr, where

_NEVER = const(0, "i1")


def load_tile(op: ops.Load, cx: Context) -> None:
    copier, need = Copier(cx, op, cx.allocate(op.result)), cx.plan.needs[op.result]
    box = _whole_box(op, cx)
    if box is None or need is Need.DENSE:
        _copy_whole(copier)
        return
    rows = _Rows(
        copier,
        box,
        Index.corner(len(copier.shape)),
        ragged=need is Need.VECTORS and _is_wide(copier),
    )
    rows.copy_rest()
    cx.buffers[op.result] = rows.view(cx.plan.last_read[op.result])


def store_tile(op: ops.Store, cx: Context) -> None:
    loop = Pass(cx, op)
    copier, box = Copier(cx, op, cx.scratch(op.value.type)), _whole_box(op, cx)

    def compute_into(target: Buffer, streamed: Reg = _NEVER) -> None:
        def step(index: Index) -> None:
            value = loop.step(index).vector(op.value, index)
            if op in cx.plan.in_place:
                target.write(cx.e, index, value, in_place=True)
            else:
                _write(cx.e, target, index, value, streamed)

        cx.sweep(op.value.shape, cx.lanes_for(op, op.value), step, cx.row_length(op))

    if box is None:
        compute_into(copier.own)
        _copy_whole(copier)
        return
    rows = _Rows(copier, box, Index.corner(len(copier.shape)), _is_wide(copier))
    compute_into(rows.view(cx.now), rows.streamed.reg)
    rows.copy_rest()


def _write(e: Emitter, target: Buffer, index: Index, value: Reg, streamed: Reg) -> None:
    pointer, stored = target.address(e, index), to_stored(e, value)
    alignment = min(index.lanes * target.element.bytes, CACHE_LINE)
    bypassing = f"store {stored}, {pointer}, align {alignment}, !nontemporal !{{i32 1}}"
    e.branch(streamed, lambda: e.do(bypassing), lambda: target.write(e, index, value))


def _is_wide(copier: Copier) -> bool:
    """Whether a row is long enough to have whole vectors before its ragged end."""
    return copier.shape[long_axes(copier.shape)[-1]] > copier.cx.granule


def _whole_box(op: ops.Load | ops.Store, cx: Context) -> Box | None:
    box = cx.plan.boxes[op]
    return box if box and list(box.free) == long_axes(op.pointer.shape) else None


def _copy_whole(copier: Copier) -> None:
    """Move the tile as one box, as a box for each row, or by lane."""
    cx, shape = copier.cx, copier.shape
    box, axes, corner = cx.plan.boxes[copier.op], long_axes(shape), Index.corner(len(shape))
    if box is None:
        copier.copy_lanes(tuple(axes), corner, cx.register_lanes)
    else:
        fixed = [axis for axis in axes if axis not in box.free]
        cx.nest(shape, fixed, corner, lambda at: _Rows(copier, box, at, ragged=True).copy_all())


class _Rows:
    """The tests for the fast path of one box. With `ragged`, its rows may end early."""

    def __init__(self, copier: Copier, box: Box, corner: Index, ragged: bool) -> None:
        cx, op, shape = copier.cx, copier.op, copier.shape
        self.cx, self.e, self.copier, self.box, self.own = cx, cx.e, copier, box, copier.own
        measured = self.measured = MeasuredBox(cx, box, shape, corner)
        *self.outer_axes, self.axis = box.free
        size, self.width = self.own.element.bytes, shape[self.axis]
        self.length = measured.high[self.axis]
        self.ragged = ragged and self.length.reg.known is None
        self.address = Expr(cx.e, measured.reader.read(op.pointer, corner))

        outer = {axis: measured.strides[axis] for axis in self.outer_axes}
        below, above = measured.reach(outer, {})
        row_bytes = (self.length if self.ragged else measured.number(self.width)) * size
        origin = origin_at(measured.reader, op, corner)
        tests = [
            measured.valid,
            measured.live,
            measured.strides[self.axis].equals(size),
            measured.low[self.axis].equals(0),
            measured.spans(measured.low, measured.high, outer if self.ragged else box.free),
            is_inside(cx, origin, self.address + below, above - below + row_bytes),
        ]
        tests += [are_apart(cx, *pair) for pair in dict.fromkeys(cx.plan.apart.get(op, ()))]
        if op in cx.plan.in_place:
            # Were rows to overlap, one would be written before another is read.
            for axis, inner in zip(box.free, box.free[1:], strict=False):
                tests.append(measured.strides[axis] >= measured.strides[inner] * shape[inner])
        self.direct = measured.all(tests)

        strides = [const(0)] * len(shape)
        for axis in box.free:
            strides[axis] = outer[axis].reg if axis in outer else const(size)
        base = self.address.cast("inttoptr", "ptr").reg
        self.tensor = Buffer(self.own.element, base, tuple(strides), cx.e.anchor())
        self.streamed = self.bypasses_caches()
        # Fetching the lines of a streamed store would undo its gain.
        fetched = where(
            self.streamed, Expr(cx.e, self.own.base).cast("ptrtoint", "i64"), self.address
        )
        guess_next(cx, op, fetched, measured.strides)

    def bypasses_caches(self) -> Expr:
        """Whether to store whole lines without reading them first, as suits a very large result."""
        cx, size = self.cx, self.width * self.own.element.bytes
        suits = cx.features.is_x86 and not self.outer_axes and self.width % (4 * CACHE_LINE) == 0
        if self.copier.loads or not suits or self.copier.op in cx.plan.in_place:
            return Expr(self.e, _NEVER)
        large = Expr(self.e, cx.word(THREAD, ThreadWord.STREAMED_BYTES)) <= size
        return (
            self.direct
            & large
            & self.length.equals(self.width)
            & (self.address & CACHE_LINE - 1).equals(0)
        )

    @property
    def split(self) -> Expr:
        """Where the whole vectors of a direct row end."""
        return where(self.length.equals(self.width), self.width, self.length & -self.cx.granule)

    def view(self, until: int) -> Buffer:
        """The memory that loops use for the tile."""
        cx, e, own, tensor = self.cx, self.e, self.own, self.tensor
        if self.ragged:
            cx.ragged_until[self.width] = max(until, cx.ragged_until.get(self.width, 0))
            parts = tensor.element, tensor.base, tensor.strides, tensor.anchor
            return SplitBuffer(*parts, own, self.axis, where(self.direct, self.split, 0).reg)
        direct, pairs = self.direct.reg, zip(tensor.strides, own.strides, strict=True)
        strides = tuple(e.select(direct, theirs, ours) for theirs, ours in pairs)
        return replace(tensor, base=e.select(direct, tensor.base, own.base), strides=strides)

    def copy_indirectly(self) -> None:
        self.copier.copy(self.box, self.measured)

    def copy_rest(self) -> None:
        """Move what the view leaves in the arena."""

        def ragged_ends() -> None:
            if self.ragged:
                split = self.length & -self.cx.granule
                self.e.branch((self.length < self.width).reg, lambda: self.copy_from(split))

        self.e.branch(self.direct.reg, ragged_ends, self.copy_indirectly, likely=True)

    def copy_from(self, split: Expr) -> None:
        """Move each direct row from a multiple of the granule on."""
        cx, e, copier = self.cx, self.e, self.copier
        lanes = math.gcd(cx.granule, self.width)

        def end_of_row(row: Index) -> None:
            def pad(position: Reg, _: Values) -> None:
                self.own.write(e, row.vector(self.axis, position, lanes), copier.padding())

            if copier.loads and self.ragged:
                e.loop(
                    (self.length & -lanes).reg, cx.row_length(copier.op) or self.width, lanes, pad
                )
            places = [
                b.address(e, row.moved(self.axis, split.reg)) for b in (self.own, self.tensor)
            ]
            size = (
                (self.length if self.ragged else split.like(self.width)) - split
            ) * self.own.element.bytes
            target, source = places if copier.loads else places[::-1]
            copy_bytes(e, target, source, size.reg)

        cx.nest(copier.shape, self.outer_axes, self.measured.corner, end_of_row)

    def copy_all(self) -> None:
        start = self.measured.number(0)
        self.e.branch(self.direct.reg, lambda: self.copy_from(start), self.copy_indirectly)
