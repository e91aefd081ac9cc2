"""Scans. Each vector is scanned by itself, and then combined with the last of the one before."""

from __future__ import annotations

import math

from naiad.cpu.lowering.buffers import Index
from naiad.cpu.lowering.combining import blank, combine_unless_first, is_vectorisable
from naiad.cpu.lowering.context import Context, lower
from naiad.cpu.lowering.formulas import Reader
from naiad.cpu.planning.tails import row_axis
from naiad.ir import ops
from naiad.ir.addresses.views import long_axes
from naiad.llvm.emitter import Reg, Values, const, const_vector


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
            values = combine_unless_first(cx, op, e.compare("eq", count, 0), earlier, values)
            for target, value in zip(targets, values, strict=True):
                target.write(e, index, value)
            newest = 0 if op.reverse else step - 1
            return [e.extract(value, newest) for value in values] if along_row else values

        e.loop(0, size, step, trip, blank(op, start.lanes))

    others = [axis for axis in long_axes(shape) if axis != op.axis]
    cx.sweep(shape, 1 if along_row else widest, line, axes=others)
