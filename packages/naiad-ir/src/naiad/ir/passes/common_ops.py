"""Replaces a pure op by an equal one that has already run.

One forward walk keeps a table of the ops that are visible, and forgets a region's ops on leaving
it. Ops with regions are never merged, though the ops inside them are.
"""

from __future__ import annotations

import struct

from naiad.ir import ops
from naiad.ir.core import Function, Op, Region, Value


def _key(op: Op) -> tuple[object, ...]:
    if type(op) is ops.Constant and type(op.value) is float:
        return op.element, struct.pack("d", op.value)  # 0.0 equals -0.0, and NaN not even itself.
    return type(op), *[getattr(op, name) for name in op.roles]


def eliminate_common_ops(function: Function) -> None:
    replaced: dict[Value, Value] = {}
    visible: dict[tuple[object, ...], Op] = {}

    def current(value: Value) -> Value:
        return replaced.get(value, value)

    def visit(region: Region) -> None:
        outer_count, kept = len(visible), []
        for op in region.ops:
            op.map_operands(current)
            if regions := op.regions:
                for nested in regions:
                    visit(nested)
            elif not op.effects and (first := visible.setdefault(_key(op), op)) is not op:
                replaced.update(zip(op.results, first.results, strict=True))
                continue
            kept.append(op)
        region.ops, region.yields = kept, tuple(map(current, region.yields))
        while len(visible) > outer_count:
            visible.popitem()

    visit(function.body)
