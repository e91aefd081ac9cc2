"""Reductions. Each row is combined into one vector, which is then halved down to one lane."""

from __future__ import annotations

import math
from collections.abc import Sequence

from naiad.cpu.lowering.buffers import ZERO, Index
from naiad.cpu.lowering.combining import blank, combine_unless_first, is_vectorisable
from naiad.cpu.lowering.context import Context, lower
from naiad.cpu.lowering.formulas import Pass
from naiad.cpu.planning.tails import row_axis
from naiad.ir import Number, Type, ops
from naiad.ir.addresses.views import long_axes
from naiad.ir.types import i64
from naiad.llvm.arithmetic import binary, constant, convert
from naiad.llvm.emitter import Reg, Values, const, const_vector

# Up to this many registers long, rows are reduced in groups.
_SHORT_ROW = 16


class _Reduction:
    def __init__(self, op: ops.Reduce, cx: Context) -> None:
        self.op, self.cx, self.e = op, cx, cx.e
        self.shape = op.sources[0].shape
        self.loop = Pass(cx, op)
        self.targets = [cx.allocate(result) for result in op.results if result.shape]
        self.widest = cx.lanes_for(op, *op.sources) if is_vectorisable(op.combiner) else 1
        if len(op.sources) > 1:
            self.widest = min(self.widest, cx.register_lanes)

    def read(self, index: Index) -> list[Reg]:
        reader = self.loop.step(index)
        return [reader.vector(source, index) for source in self.op.sources]

    def finish(self, index: Index, totals: Values) -> None:
        remaining = tuple(axis for axis in range(len(self.shape)) if axis != self.op.axis)
        if not remaining:
            self.cx.scalars.update(zip(self.op.results, totals, strict=True))
        for target, total in zip(self.targets, totals, strict=False):
            target.write(self.e, index.through(remaining), total)

    def accumulate(self, index: Index, part: range | None = None) -> tuple[list[Reg], Reg]:
        """Combine the vectors of a part of a row, or those of all rows at `index`.

        Also gives the last one read of the first source.
        """
        op, e = self.op, self.e
        identity = op.neutral if op.sources[0].element.bits >= 16 else None
        start, lanes = (part.start, part.step) if part else (0, index.lanes)

        def step(at: Index, carried: list[Reg]) -> Values:
            values, first = self.read(at), e.compare("eq", at.at[op.axis], start)
            if identity is not None and first.known is None:
                # x86 tests the first operand of `max` for NaN, which need not wait if it is the new one.
                return [*self.cx.apply(op.combiner, [*values, carried[0]]), values[0]]
            return [*combine_unless_first(self.cx, op, first, carried[:-1], values), values[0]]

        inits = blank(op, lanes)
        if identity is not None:
            assert isinstance(op.sources[0].element, Number)
            inits = [constant(identity, op.sources[0].element, lanes)]
        size, inits = self.shape[op.axis], [*inits, inits[0]]
        if part:
            length = self.cx.row_length(op)
            *totals, last = self.cx.steps(index, op.axis, size, part, length, step, inits)
        else:
            *totals, last = e.loop(0, size, 1, lambda k, c: step(index.moved(op.axis, k), c), inits)
        return totals, last

    def merge(self, vectors: Values, others: Values, picks: Sequence[int | None]) -> list[Reg]:
        """Combine each lane with the lane of `others` that is picked for it, if any."""
        e, sources = self.e, [pick or 0 for pick in picks]
        picked = [e.shuffle(other, None, sources) for other in others]
        combined = self.cx.apply(self.op.combiner, [*vectors, *picked])
        if None not in picks:
            return combined
        exists = const_vector([int(pick is not None) for pick in picks], "i1")
        return [e.select(exists, new, old) for new, old in zip(combined, vectors, strict=True)]

    def narrow(self, vectors: Values, most: int, rows: int = 1) -> Values:
        """Halve the rows that lie side by side in the vectors, down to `most` lanes for each."""
        while (width := vectors[0].lanes // rows) > most:
            half = 1 << (width - 1).bit_length() - 1
            kept = [row * width + lane for row in range(rows) for lane in range(half)]
            picks = [lane + half if lane % width + half < width else None for lane in kept]
            vectors = self.merge([self.e.shuffle(v, None, kept) for v in vectors], vectors, picks)
        return vectors

    def fold_row(self, index: Index) -> tuple[Values, Reg]:
        """Combine a row into one vector of each source. Also gives the last one read."""
        first, *others = self.cx.cut(self.shape[self.op.axis], self.widest)
        vectors, last = self.accumulate(index, first)
        for part in others:
            picks = [lane if lane < part.step else None for lane in range(self.cx.register_lanes)]
            vectors = self.merge(
                self.narrow(vectors, len(picks)), self.accumulate(index, part)[0], picks
            )
        return vectors, last

    def along_row(self, index: Index) -> None:
        vectors, last = self.fold_row(index)
        totals, length = self.narrow(vectors, 1), self.cx.row_length(self.op)
        if length and self.op.simple_kind == "add":
            totals = [self.add_tail(totals[0], self.e.extract(last, last.lanes - 1), length)]
        self.finish(index, totals)

    def along_rows(self, first: Index) -> None:
        """Let short rows share the shuffles that end them, which would otherwise dominate."""
        cx, e, axis = self.cx, self.e, first.axis
        assert axis is not None
        shape = (first.lanes * cx.register_lanes,)
        parts = [cx.scratch(Type(source.element, shape)) for source in self.op.sources]
        width = 0

        def row(number: Reg, _: Values) -> None:
            nonlocal width
            index = first.vector(axis, e.binary("add", first.at[axis], number), 1)
            vectors = self.narrow(self.fold_row(index)[0], cx.register_lanes)
            width = vectors[0].lanes
            place = Index.corner(1).vector(0, e.binary("mul", number, width), width)
            for part, vector in zip(parts, vectors, strict=True):
                part.write(e, place, vector)

        e.loop(0, first.lanes, 1, row)
        folded = [part.read(e, Index((ZERO,), 0, first.lanes * width)) for part in parts]
        self.finish(first, self.narrow(folded, 1, first.lanes))

    def rows_at_once(self, rows: int) -> int:
        cx, size = self.cx, self.shape[self.op.axis]
        if self.widest == 1 or size > _SHORT_ROW * cx.register_lanes or cx.row_length(self.op):
            return 1
        return math.gcd(rows, cx.register_lanes)

    def add_tail(self, total: Reg, repeated: Reg, length: Reg) -> Reg:
        """Account for the equal elements past the end of a row that stopped early."""
        e, features, element = self.e, self.cx.features, self.op.sources[0].element
        assert isinstance(element, Number)
        skipped = e.binary("sub", const(self.shape[self.op.axis]), length)
        count = convert(e, skipped, i64, element, "rtne", features)
        tail = binary(e, "mul", element, repeated, count, features)
        with_tail = binary(e, "add", element, total, tail, features)
        return e.select(e.compare("eq", skipped, 0), total, with_tail)

    def across_rows(self, index: Index) -> None:
        self.finish(index, self.accumulate(index)[0])


@lower.register
def _reduce(op: ops.Reduce, cx: Context) -> None:
    reduction = _Reduction(op, cx)
    shape = reduction.shape
    others = [axis for axis in long_axes(shape) if axis != op.axis]
    if op.axis != row_axis(op.sources[0]):
        cx.sweep(shape, reduction.widest, reduction.across_rows, axes=others)
        return
    cx.work += math.prod(shape)
    corner = Index.corner(len(shape))
    if not others or (group := reduction.rows_at_once(shape[others[-1]])) == 1:
        cx.nest(shape, others, corner, reduction.along_row)
        return
    *outer, axis = others

    def groups(index: Index) -> None:
        def one_group(first: Reg, _: Values) -> None:
            reduction.along_rows(index.vector(axis, first, group))

        cx.e.loop(0, shape[axis], group, one_group)

    cx.nest(shape, outer, corner, groups)
