"""Recomputes chosen elements of a tile that is made from iotas and scalars alone."""

from __future__ import annotations

from naiad.ir import Builder, Value, ops
from naiad.ir.addresses import View
from naiad.ir.cloning import clone_op
from naiad.ir.passes.rules import LANEWISE
from naiad.ir.types import i32

#: Deeper expressions count as opaque, which bounds the recursion.
DEEPEST = 48


def is_computable(tile: Value) -> bool:
    level = {tile}
    for _ in range(DEEPEST):
        sources = (View.of(value).underlying().value for value in level)
        producers = {value.producer for value in sources if value.shape}
        level = set()
        for op in producers:
            if op is None or (type(op) not in LANEWISE and type(op) is not ops.Iota):
                return False
            level.update(op.operands)
    return not level


def sample(b: Builder, tile: Value, coordinates: list[Value]) -> Value:
    """The elements of a computable tile at `coordinates`, which all have one shape."""
    shape = coordinates[0].shape
    found: dict[View, Value] = {}

    def at(view: View) -> Value:
        view = view.underlying()
        if view not in found:
            found[view] = compute(view) if view.value.shape else b.broadcast(view.value, shape)
        return found[view]

    def compute(view: View) -> Value:
        op = view.value.producer
        assert op
        if type(op) is ops.Iota:
            (axis,) = view.axes
            return b.constant(0, i32, shape) if axis is None else coordinates[axis]
        return b.emit(clone_op(op, {value: at(view.beside(value)) for value in op.operands}))

    return at(View.of(tile))
