"""Ops that only move elements, as linear maps from the result's index to the source's."""

from __future__ import annotations

from naiad.gpu.layouts.linear import apply, bits, inverse, union
from naiad.gpu.layouts.registers import Layout, axis_bits
from naiad.ir import Op, Value, ops

#: The ops that give every element of their source once.
VIEWS = (ops.Reshape, ops.Transpose)
MOVES = (*VIEWS, ops.Broadcast, ops.Slice, ops.Concat)


def index_map(op: Op) -> list[int]:
    """The linear part of a move. A slice adds its start; a concatenation loses its seam."""
    source, shape = op.operands[0].shape, op.results[0].shape
    if isinstance(op, ops.Reshape):
        return bits(op.result.type.size - 1)
    order = op.order if isinstance(op, ops.Transpose) else range(len(shape))
    bases = []
    for axis in reversed(range(len(shape))):
        wanted = shape[axis].bit_length() - 1
        found = axis_bits(source, order[axis]) if source else []
        bases += (found + [0] * wanted)[:wanted]
    return bases


def slice_start(op: ops.Slice) -> int:
    """The index in its source of a slice's first element."""
    return apply(axis_bits(op.source.shape, op.axis), op.start)


def to_source(value: Value) -> list[int]:
    """The map from the index of a chain of views to that of the tile at which it begins."""
    bases = bits(value.type.size - 1)
    while isinstance(value.producer, VIEWS):
        bases = [apply(index_map(value.producer), bit) for bit in bases]
        value = value.producer.source
    return bases


def source_layout(op: Op, layout: Layout) -> Layout:
    """The layout of the operands from which each thread has its part of the result at hand."""
    return layout.mapped(index_map(op)) if isinstance(op, MOVES) else layout


def result_layout(op: Op, layout: Layout) -> Layout:
    """The layout of the result that leaves most elements where `layout` has the operands'."""
    if isinstance(op, ops.Reduce):
        source = op.sources[0]
        return without(layout, union(axis_bits(source.shape, op.axis)), source.type.size)
    if isinstance(op, MOVES):
        return layout.mapped(inverse(index_map(op), op.operands[0].type.size))
    return layout


def without(layout: Layout, removed: int, size: int) -> Layout:
    """The layout after some bits are cut out of the index. Their threads hold copies."""
    return layout.mapped(inverse(bits(size - 1 & ~removed), size))
