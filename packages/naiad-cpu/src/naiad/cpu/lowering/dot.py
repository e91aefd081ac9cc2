"""The register-blocked product.

A block of sums, a few rows high and one panel wide, stays in registers for the whole depth. Each
step loads one row of the panel and broadcasts one element of each row of `a`. A block's rows of `a`
meet all panels before the next are touched, so `a` is read once and needs no packing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from naiad.cpu import microkernels
from naiad.cpu.lowering.buffers import ZERO, Index, advance, interleave, stored_type
from naiad.cpu.lowering.context import Context, lower
from naiad.cpu.lowering.formulas import Reader
from naiad.cpu.lowering.prefetch import Prefetcher
from naiad.cpu.ops import Pack, PackedDot
from naiad.ir import Number
from naiad.llvm.emitter import Emitter, Reg, Values, const
from naiad.llvm.expressions import Expr


def _each_panel(cx: Context, columns: int, width: int, body: Callable[[Reg, int], None]) -> None:
    """Call `body` with the number and the width of a panel."""
    cx.e.loop(0, columns // width, 1, lambda panel, _: body(panel, width))
    if columns % width:
        body(const(columns // width), columns % width)


def _fill_registers(e: Emitter, vector: Reg, lanes: int) -> Reg:
    """Append zeros up to a multiple of `lanes`."""
    picks = [min(lane, vector.lanes) for lane in range(-(-vector.lanes // lanes) * lanes)]
    return e.shuffle(vector, const(0, vector.scalar, vector.lanes), picks)


@lower.register
def _pack(op: Pack, cx: Context) -> None:
    e, shape, target = cx.e, op.source.shape, cx.allocate(op.result)
    rank = len(shape)

    def group_of_rows(at: Index) -> None:
        *batch, group, _ = at.at

        def piece(panel: Reg, lanes: int, start: Reg, _: Values) -> None:
            reader, column = Reader(cx), e.binary("add", e.binary("mul", panel, op.width), start)
            first = e.binary("mul", group, op.group)
            places = [at.moved(rank - 2, e.binary("add", first, k)) for k in range(op.group)]
            rows = [reader.vector(op.source, p.vector(rank - 1, column, lanes)) for p in places]
            row = interleave(e, [_fill_registers(e, row, op.lanes) for row in rows])
            corner = Index((*batch, panel, group, ZERO))
            target.write(e, corner.vector(rank, e.binary("mul", start, op.group), row.lanes), row)

        def pieces(panel: Reg, width: int) -> None:
            for part in cx.cut(width, cx.granule):
                e.loop(part.start, part.stop, part.step, partial(piece, panel, part.step))

        _each_panel(cx, shape[-1], op.width, pieces)

    cx.work += op.source.type.size
    groups = (*shape[:-2], shape[-2] // op.group, 1)
    cx.nest(groups, range(rank - 1), Index.corner(rank), group_of_rows)


def _row_blocks(rows: int, height: int) -> list[tuple[int, int, int]]:
    """The start, end and height of runs of blocks. A very low block would starve the multipliers."""
    whole, rest = divmod(rows, height)
    if whole and 0 < rest < height // 2 and (height + rest) % 2 == 0:
        split = (whole - 1) * height
        return [(0, split, height), (split, rows, (height + rest) // 2)]
    return [(0, whole * height, height), (whole * height, rows, max(rest, 1))]


class _Product:
    def __init__(self, op: PackedDot, cx: Context) -> None:
        self.op, self.cx, self.e = op, cx, cx.e
        operand, sums = op.a.element, op.acc.element
        assert isinstance(operand, Number) and isinstance(sums, Number)
        self.a, self.panels = cx.buffers[op.a], cx.buffers[op.panels]
        self.target = cx.allocate(op.result)
        self.instruction = microkernels.instruction_for(operand, sums)
        # One lane holds a whole group of operands.
        self.lane_type = stored_type(sums) if self.instruction.group == 1 else "i32"
        self.lane_bytes = operand.bytes * self.instruction.group
        self.width = op.panels.shape[-1] // self.instruction.group
        self.lanes = min(self.width, microkernels.register_lanes(cx.features, sums))
        self.height = microkernels.block_height(cx.features, sums, self.width)
        self.steps_in_trip = microkernels.steps_in_trip(cx.features, sums)
        self.prefetcher = Prefetcher(cx, op)

    def matrix(self, corner: Index) -> None:
        rows, columns = self.op.result.shape[-2:]
        for start, end, height in _row_blocks(rows, self.height):

            def band(top: Reg, _: Values, height: int = height) -> None:
                place = corner.moved(len(corner.at) - 2, top)
                _each_panel(self.cx, columns, self.width, partial(self.block, place, height))

            self.e.loop(start, end, height, band)

    def prefetch(self, top: Reg, panel: Reg, steps: int) -> Callable[[Reg], None]:
        """Spread the loop's next tiles over the blocks of this product."""
        panels, bands = self.op.panels.shape[-3], self.op.result.shape[-2] // self.height
        band = Expr(self.e, top).binary("udiv", self.height)
        part = band * panels + Expr(self.e, panel)
        return self.prefetcher.share(part, max(bands, 1) * panels, steps)

    def block(self, top: Index, height: int, panel: Reg, width: int) -> None:
        e, op, group = self.e, self.op, self.instruction.group
        row_axis, column_axis = len(top.at) - 2, len(top.at) - 1
        rows = [top.moved(row_axis, e.binary("add", top.at[row_axis], i)) for i in range(height)]
        starts, left = range(0, width, self.lanes), e.binary("mul", panel, self.width)
        places = [
            row.vector(column_axis, e.binary("add", left, start), min(self.lanes, width - start))
            for row in rows
            for start in starts
        ]
        unroll = math.gcd(op.a.shape[-1] // group, self.steps_in_trip)
        a_rows = [self.a.address(e, row) for row in rows]
        b_panel = self.panels.address(e, Index((*top.at[:-2], panel, ZERO, ZERO)))

        def step(k: Reg, sums: list[Reg]) -> list[Reg]:
            b_row = advance(e, b_panel, e.binary("mul", k, self.width * self.lane_bytes))
            pointers = [advance(e, b_row, start * self.lane_bytes) for start in starts]
            b = [self.panels.load(e, pointer, self.lanes, self.lane_type) for pointer in pointers]
            offset = e.binary("mul", k, self.lane_bytes)
            updated: list[Reg] = []
            for a_row in a_rows:
                a = self.a.load(e, advance(e, a_row, offset), 1, self.lane_type)
                for part in b:
                    old = sums[len(updated)]
                    updated.append(self.instruction.emit(e, old, e.splat(a, part.lanes), part))
            return updated

        def trip(number: Reg, sums: list[Reg]) -> Values:
            fetch(number)
            for offset in range(unroll):
                sums = step(e.binary("add", e.binary("mul", number, unroll), offset), sums)
            return sums

        trips = op.a.shape[-1] // group // unroll
        fetch = self.prefetch(top.at[row_axis], panel, trips)
        reader = Reader(self.cx)
        inits = [_fill_registers(e, reader.vector(op.acc, place), self.lanes) for place in places]
        totals = e.loop(0, trips, 1, trip, inits)
        for place, total in zip(places, totals, strict=True):
            self.target.write(e, place, e.shuffle(total, None, range(place.lanes)))


@lower.register
def _dot(op: PackedDot, cx: Context) -> None:
    shape = op.result.shape
    cx.work += math.prod(shape) * op.a.shape[-1] // 2
    cx.nest(shape, range(len(shape) - 2), Index.corner(len(shape)), _Product(op, cx).matrix)
