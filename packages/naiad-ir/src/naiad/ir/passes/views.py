"""Rules for ops that only move elements.

They put the broadcast last in any chain where they can, so that it stays visible to the next op
and everything before it works on the fewest elements.
"""

from __future__ import annotations

from collections.abc import Iterator

from naiad.ir import ops
from naiad.ir.addresses.views import source_axes
from naiad.ir.builder import Builder
from naiad.ir.cloning import clone_op
from naiad.ir.core import Value
from naiad.ir.ops.shapes import replace_axis
from naiad.ir.passes.constants import constant_of
from naiad.ir.passes.rules import simplifies
from naiad.ir.types import Shape, i32

_MOST_RECOMPUTED_OPS = 32


def _long_sizes(shape: Shape) -> list[int]:
    return [size for size in shape if size > 1]


@simplifies(ops.Broadcast)
def _broadcast(op: ops.Broadcast, b: Builder) -> Value | None:
    inner = op.source.producer
    if type(inner) is ops.Broadcast:
        return b.broadcast(inner.source, op.shape)
    return op.source if op.source.type.shape == op.shape else None


@simplifies(ops.Reshape)
def _reshape(op: ops.Reshape, b: Builder) -> Value | None:
    source, inner = op.source, op.source.producer
    if source.shape == op.shape or not source.shape:
        return b.broadcast(source, op.shape)
    if type(inner) is ops.Reshape:
        return b.reshape(inner.source, op.shape)
    if type(inner) is ops.Broadcast:
        small = inner.source
        if not small.shape:
            return b.broadcast(small, op.shape)
        if _long_sizes(source.shape) == _long_sizes(op.shape):
            kept = (old for old, new in zip(small.shape, source.shape, strict=True) if new > 1)
            shape = tuple(next(kept) if size > 1 else 1 for size in op.shape)
            return b.broadcast(b.reshape(small, shape), op.shape)
    return None


@simplifies(ops.Transpose)
def _transpose(op: ops.Transpose, b: Builder) -> Value | None:
    source, inner, shape = op.source, op.source.producer, op.result.shape
    moved = [axis for axis in op.order if source.shape[axis] > 1]
    if moved == sorted(moved):
        return b.reshape(source, shape)
    if type(inner) is ops.Transpose:
        return b.emit(ops.Transpose(inner.source, tuple(inner.order[axis] for axis in op.order)))
    if type(inner) is ops.Broadcast:
        small = inner.source
        return b.broadcast(b.emit(ops.Transpose(small, op.order)) if small.shape else small, shape)
    return None


@simplifies(ops.Slice)
def _slice(op: ops.Slice, b: Builder) -> Value | None:
    source, inner, axis = op.source, op.source.producer, op.axis
    if op.size == source.shape[axis]:
        return source
    if type(inner) is ops.Broadcast:
        small = inner.source
        if small.shape and small.shape[axis] > 1:
            small = b.emit(ops.Slice(small, axis, op.start, op.size))
        return b.broadcast(small, replace_axis(source.shape, axis, op.size))
    if type(inner) is ops.Slice and inner.axis == axis:
        return b.emit(ops.Slice(inner.source, axis, inner.start + op.start, op.size))
    if _is_computed_from_positions(source, axis, iter(range(_MOST_RECOMPUTED_OPS))):
        return _recomputed(op, b)
    if type(inner) is ops.Concat and inner.axis == axis:
        seam = inner.first.shape[axis]
        if (op.start, op.size) == (0, seam):
            return inner.first
        if (op.start, op.size) == (seam, inner.second.shape[axis]):
            return inner.second
    return None


def _source_axis(op: ops.Reshape, axis: int) -> int | None:
    axes = source_axes(op.result) or ()
    return axes.index(axis) if axis in axes else None


def _is_computed_from_positions(tile: Value, axis: int, budget: Iterator[int]) -> bool:
    """Whether a few cheap ops on `iota` are all that varies along `axis`, as in addresses and masks."""
    op = tile.producer
    if next(budget, None) is None:
        return False
    if type(op) is ops.Broadcast:
        is_repeated = not op.source.shape or op.source.shape[axis] == 1
        return is_repeated or _is_computed_from_positions(op.source, axis, budget)
    if type(op) is ops.Reshape:
        moved = _source_axis(op, axis)
        return moved is not None and _is_computed_from_positions(op.source, moved, budget)
    if isinstance(op, ops.Binary | ops.Compare | ops.AddPointer | ops.Cast):
        return all(_is_computed_from_positions(each, axis, budget) for each in op.operands)
    return type(op) is ops.Iota


def _recomputed(op: ops.Slice, b: Builder) -> Value:
    """Slice the operands instead, so that the address analysis still sees a ramp."""
    inner = op.source.producer
    assert inner is not None
    if type(inner) is ops.Iota:
        return b.binary("add", b.emit(ops.Iota(op.size)), b.constant(op.start, i32, (op.size,)))
    if type(inner) is ops.Reshape:
        axis = _source_axis(inner, op.axis)
        assert axis is not None
        return b.reshape(b.emit(ops.Slice(inner.source, axis, op.start, op.size)), op.result.shape)
    parts = {v: b.emit(ops.Slice(v, op.axis, op.start, op.size)) for v in inner.operands}
    return b.emit(clone_op(inner, parts))


@simplifies(ops.Gather)
def _gather(op: ops.Gather, b: Builder) -> Value | None:
    """An index that turns out to be a constant, as in `k = 2` and then `x[k]`."""
    position = constant_of(op.indices)
    if position is None or not 0 <= position < op.source.shape[op.axis]:
        return None
    return b.broadcast(b.emit(ops.Slice(op.source, op.axis, int(position), 1)), op.result.shape)


@simplifies(ops.Reduce, ops.Scan)
def _combine_one(op: ops.Reduce | ops.Scan, b: Builder) -> list[Value] | None:
    """Along an axis of size 1 the combiner never runs."""
    if op.sources[0].shape[op.axis] > 1:
        return None
    return [b.reshape(source, op.results[0].shape) for source in op.sources]
