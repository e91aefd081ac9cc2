"""Reductions and scans. A combiner of plain arithmetic runs on whole vectors."""

from __future__ import annotations

import math

from naiad.cpu.lowering.buffers import Index
from naiad.cpu.lowering.context import Context, lower
from naiad.cpu.lowering.formulas import Pass, Reader
from naiad.cpu.planning.costs import is_formula
from naiad.cpu.planning.tails import row_axis
from naiad.ir import Number, Region, ops
from naiad.ir.addresses.views import long_axes
from naiad.ir.types import i64
from naiad.llvm.arithmetic import binary, constant, convert
from naiad.llvm.emitter import Reg, Values, const, const_vector


def is_vectorisable(region: Region) -> bool:
    return all(
        type(op) is ops.Constant
        or (isinstance(op, ops.Elementwise) and is_formula(op) and not op.result.shape)
        for op in region.ops
    )


def _identity(op: ops.Reduce) -> int | float | None:
    """The value that the combiner leaves any other unchanged by, if one is known."""
    element, kind = op.sources[0].element, op.simple_kind
    if not isinstance(element, Number) or kind is None or element.bits < 16:
        return None
    if element.is_float:
        floats = {"add": -0.0, "mul": 1.0, "min_nan": math.inf, "max_nan": -math.inf}
        return {**floats, "min": math.nan, "max": math.nan}.get(kind)
    limits = {"min": element.highest, "max": element.lowest, "and": element.wrap(-1)}
    return {**limits, "add": 0, "or": 0, "xor": 0, "mul": 1}.get(kind)


def _combine_unless_first(
    cx: Context, op: ops.Combining, first: Reg, earlier: Values, later: Values
) -> list[Reg]:
    """Without an identity to start from, the first step of a loop just takes its operand."""
    if is_vectorisable(op.combiner) and first.known is None:
        combined = cx.apply(op.combiner, [*earlier, *later])
        return [cx.e.select(first, a, b) for a, b in zip(later, combined, strict=True)]
    return cx.e.branch(first, lambda: later, lambda: cx.apply(op.combiner, [*earlier, *later]))


def _blank(op: ops.Combining, lanes: int) -> list[Reg]:
    elements = [s.element if isinstance(s.element, Number) else i64 for s in op.sources]
    return [constant(0.0 if element.is_float else 0, element, lanes) for element in elements]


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

    def accumulate(
        self, index: Index, lanes: int, row_length: Reg | None = None
    ) -> tuple[list[Reg], Reg]:
        """Combine vectors along the axis. Also gives the last one read of the first source."""
        op, e, identity = self.op, self.e, _identity(self.op)

        def step(at: Index, carried: list[Reg]) -> Values:
            values, first = self.read(at), e.compare("eq", at.at[op.axis], 0)
            if identity is not None and first.known is None:
                return [*self.cx.apply(op.combiner, [carried[0], *values]), values[0]]
            return [*_combine_unless_first(self.cx, op, first, carried[:-1], values), values[0]]

        inits = _blank(op, lanes)
        if identity is not None:
            assert isinstance(op.sources[0].element, Number)
            inits = [constant(identity, op.sources[0].element, lanes)]
        size, inits = self.shape[op.axis], [*inits, inits[0]]
        if row_length:
            *totals, last = self.cx.steps(index, op.axis, size, lanes, row_length, step, inits)
        else:
            *totals, last = e.loop(0, size, 1, lambda k, c: step(index.moved(op.axis, k), c), inits)
        return totals, last

    def across_lanes(self, vectors: Values) -> Values:
        """Halve the vectors until one lane is left."""
        e, lanes = self.e, vectors[0].lanes
        if lanes == 1:
            return vectors
        half = lanes // 2
        parts = [e.shuffle(v, None, range(at, at + half)) for at in (0, half) for v in vectors]
        totals = self.across_lanes(self.cx.apply(self.op.combiner, parts))
        if lanes % 2:
            odd_ones = [e.extract(vector, lanes - 1) for vector in vectors]
            return self.cx.apply(self.op.combiner, [*totals, *odd_ones])
        return totals

    def along_row(self, index: Index) -> None:
        cx, op, size = self.cx, self.op, self.shape[self.op.axis]
        lanes, left_over = cx.cut(size, self.widest)
        length = cx.row_length(op)
        vectors, last = self.accumulate(index, lanes, length or const(size - left_over))
        totals = self.across_lanes(vectors)
        if left_over:
            rest = self.read(index.vector(op.axis, const(size - left_over), left_over))
            totals = cx.apply(op.combiner, [*totals, *self.across_lanes(rest)])
        if length and op.simple_kind == "add":
            totals = [self.add_tail(totals[0], self.e.extract(last, lanes - 1), length)]
        self.finish(index, totals)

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
        self.finish(index, self.accumulate(index, index.lanes)[0])


@lower.register
def _reduce(op: ops.Reduce, cx: Context) -> None:
    reduction = _Reduction(op, cx)
    shape = reduction.shape
    others = [axis for axis in long_axes(shape) if axis != op.axis]
    if op.axis == row_axis(op.sources[0]):
        cx.work += math.prod(shape)
        cx.nest(shape, others, Index.corner(len(shape)), reduction.along_row)
    else:
        cx.sweep(shape, reduction.widest, reduction.across_rows, axes=others)


def _scan_lanes(cx: Context, op: ops.Scan, vectors: list[Reg]) -> list[Reg]:
    """Scan inside vectors, by combining with lanes ever further back."""
    e, lanes, distance = cx.e, vectors[0].lanes, 1
    direction = -1 if op.reverse else 1
    while distance < lanes:
        sources = [lane - direction * distance for lane in range(lanes)]
        picks = [source % lanes for source in sources]
        combined = cx.apply(op.combiner, [*(e.shuffle(v, None, picks) for v in vectors), *vectors])
        exists = const_vector([int(0 <= source < lanes) for source in sources], "i1")
        vectors = [e.select(exists, new, old) for new, old in zip(combined, vectors, strict=True)]
        distance *= 2
    return vectors


@lower.register
def _scan(op: ops.Scan, cx: Context) -> None:
    e, shape = cx.e, op.sources[0].shape
    size, targets = shape[op.axis], [cx.allocate(result) for result in op.results]
    widest = cx.register_lanes if is_vectorisable(op.combiner) else 1
    along_row = op.axis == row_axis(op.sources[0])
    step = math.gcd(size, widest) if along_row else 1

    def line(start: Index) -> None:
        def trip(count: Reg, carried: list[Reg]) -> Values:
            position = e.binary("sub", const(size - step), count) if op.reverse else count
            index = start.vector(op.axis, position, step) if along_row else start
            index, reader = index.moved(op.axis, position), Reader(cx)
            values = [reader.vector(source, index) for source in op.sources]
            if along_row:
                values = _scan_lanes(cx, op, values)
            earlier = [e.splat(value, index.lanes) for value in carried]
            values = _combine_unless_first(cx, op, e.compare("eq", count, 0), earlier, values)
            for target, value in zip(targets, values, strict=True):
                target.write(e, index, value)
            newest = 0 if op.reverse else step - 1
            return [e.extract(value, newest) for value in values] if along_row else values

        e.loop(0, size, step, trip, _blank(op, start.lanes))

    others = [axis for axis in long_axes(shape) if axis != op.axis]
    cx.sweep(shape, 1 if along_row else widest, line, axes=others)
