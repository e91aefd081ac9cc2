"""Loads whose addresses repeat along the tile, as `bias + i % channels` does.

Only the first period comes from memory, and the rest of the tile is copied from that.
"""

from __future__ import annotations

from dataclasses import replace

from naiad.cpu.lowering.buffers import Buffer, Index, advance, copy_bytes
from naiad.cpu.lowering.context import Context
from naiad.cpu.lowering.guards import MeasuredBox, run_guards
from naiad.ir import Value, ops
from naiad.ir.addresses import Box, boxes
from naiad.ir.addresses.views import long_axes
from naiad.llvm.emitter import Reg, Values
from naiad.llvm.expressions import Expr, where


def find_period(cx: Context, op: ops.Access, box: Box, corner: Index) -> Expr | None:
    """After how many lanes a loaded row repeats, which may be its length. None if it never does."""
    shape, runs = op.pointer.shape, run_guards(box)
    if type(op) is not ops.Load or len(long_axes(shape)) != 1 or len(runs) != 1:
        return None
    ((axis, slope, guard),) = runs
    others = [other for other in box.guards if other is not guard]
    if slope != 1 or any(isinstance(other, boxes.OneQuotient) for other in others):
        return None
    # Then the one division is the pointer's remainder, and the mask does not depend on it.
    by_remainder = box.strides.get(axis) and all(_sources(op.pointer))
    if not by_remainder or (op.mask and any(_sources(op.mask))):
        return None
    whole = MeasuredBox(cx, replace(box, guards=others), shape, corner)
    first, _, period = whole.divide(guard)
    tests = [whole.valid, whole.live, whole.spans(whole.low, whole.high, box.free), first >= 0]
    return where(whole.all([*tests, period > 0]), period.at_most(shape[axis]), shape[axis])


def _sources(tile: Value) -> list[bool]:
    """For each thing that makes `tile` vary, whether it is a remainder."""
    found, pending, seen = [], [tile], {tile}
    while pending:
        op = pending.pop().producer
        if type(op) is ops.Binary and op.kind == "rem":
            found.append(True)
        elif isinstance(op, ops.Elementwise | ops.Broadcast | ops.Reshape) and not op.effects:
            varying = {value for value in op.operands if value.type.size > 1} - seen
            pending += varying
            seen |= varying
        else:
            found.append(False)
    return found


def repeat_period(cx: Context, row: Buffer, period: Expr, length: int) -> None:
    """Fill a dense row from its start, doubling what is filled with each copy."""
    e, size = cx.e, row.element.bytes

    def double(values: list[Reg]) -> tuple[Reg, Values]:
        filled = Expr(e, values[0])
        count = filled.at_most(length * size - filled)
        copy_bytes(e, advance(e, row.base, filled.reg), row.base, count.reg)
        return (filled + count < length * size).reg, [(filled + count).reg]

    e.repeat([(period * size).reg], double)
