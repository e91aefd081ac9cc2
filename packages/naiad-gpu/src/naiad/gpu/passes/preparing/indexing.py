"""Takes gathers and histograms through shared memory, the only place a thread can index freely."""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.ir import Builder, Function, Op, Value, ops
from naiad.ir.idioms import against, both, like, positions, row_major
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32, u32, u64


def index_through_shared_memory(function: Function) -> None:
    rewrite(function.body, _rule)


def _stored(b: Builder, tile: Value) -> Value:
    view = b.emit(gpu.Allocate(1, tile.element, tile.shape))
    b.append(gpu.Write(view, tile))
    return view


def _rule(op: Op, b: Builder) -> Value | None:
    if type(op) is ops.Gather:
        shape = op.indices.shape
        coordinates = [
            op.indices if axis == op.axis else positions(b, shape, axis)
            for axis in range(len(shape))
        ]
        indices = row_major(b, coordinates, op.source.shape)
        return b.emit(gpu.Pick(_stored(b, op.source), indices))
    if type(op) is ops.Histogram:
        counts = _stored(b, b.constant(0, i32, (op.bins,)))
        bins = b.cast(op.source, u64 if op.source.element.bits == 64 else u32)
        mask, indices = both(b, op.mask, against(b, "lt", bins, op.bins)), b.cast(bins, i32)
        b.append(gpu.Put(counts, indices, like(b, indices, 1), mask, adds=True))
        return b.emit(gpu.Read(counts))
    return None
