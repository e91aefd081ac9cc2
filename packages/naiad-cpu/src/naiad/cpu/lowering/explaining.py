"""Says for `naiad explain` how each op was lowered, from the plan and the loops that were emitted."""

from __future__ import annotations

from naiad.cpu import microkernels
from naiad.cpu.lowering.atomics import neighbours_at_once
from naiad.cpu.lowering.combining import is_vectorisable
from naiad.cpu.lowering.context import Context
from naiad.cpu.lowering.guards import run_guards
from naiad.cpu.ops import PackedDot
from naiad.cpu.planning import Need, is_lanewise
from naiad.cpu.planning.costs import is_formula, is_regrouping
from naiad.ir import Function, Number, Op, ops
from naiad.ir.addresses import Box, find_box
from naiad.ir.addresses.strides import known_stride
from naiad.ir.addresses.views import long_axes
from naiad.ir.remarks import describe, remark


def explain(function: Function, cx: Context) -> None:
    for op in function.body.walk():
        if isinstance(op, ops.Access):
            _access(op, cx)
        elif isinstance(op, PackedDot):
            _dot(op, cx)
        elif any(value.type.size > 1 for value in (*op.operands, *op.results)):
            _tile_op(op, cx)
    for loop, accesses in cx.plan.prefetches.items():
        for access in accesses:
            describe(access, f"its next tile is prefetched during line {loop.location.line}")


def _in_lanes(lanes: int) -> str:
    return f"{lanes} lanes a step" if lanes > 1 else "one element a step"


def _own_loop(op: Op, cx: Context) -> str:
    data = [op.value] if type(op) is ops.Store else op.operands
    lanes = max((cx.lanes_read[value].get(op, 1) for value in data), default=1)
    stops = ", which stops at the mask's edge" * (op in cx.plan.stops)
    return f"a loop of {_in_lanes(lanes)}{stops}"


def _tile_op(op: Op, cx: Context) -> None:
    if isinstance(op, ops.Combining | ops.Map):
        describe(op, f"{op.mnemonic} {op.sources[0].type}: {_own_loop(op, cx)}")
        if not is_vectorisable(op.regions[0]):
            remark(op, "no vectors: its function has a branch, a loop or an effect")
    elif isinstance(op, ops.Gather | ops.Concat | ops.Histogram):
        describe(op, f"{op.mnemonic} {op.result.type}: {_own_loop(op, cx)}")
    elif type(op) is ops.Sort:
        describe(op, f"sort of {list(op.source.shape)}: by the native library, as 64-bit keys")
    elif type(op) is ops.Transpose and not is_formula(op):
        describe(op, f"layout conversion: {op.source.type} is transposed by a block copy")
    elif is_regrouping(op):
        describe(op, f"layout conversion: {op.operands[0].type} is made dense to be reshaped")
    elif isinstance(op, ops.Elementwise):
        _arithmetic(op, cx)


def _arithmetic(op: ops.Elementwise, cx: Context) -> None:
    tile = op.results[0]
    if type(op) is ops.ExternCall:
        remark(op, f"no vectors: `{op.symbol}` is called for each element")
    if tile in cx.plan.stored:
        describe(op, f"arithmetic on {tile.type}: kept in memory by {_own_loop(op, cx)}")
    elif tile.element.is_float and cx.lanes_read[tile]:
        # Other tiles are mostly addresses and masks, which only a slow path computes whole.
        first, lanes = next(iter(cx.lanes_read[tile].items()))
        where = f"fused into the loop of line {first.location.line}"
        kept = ", and kept in memory" * (tile in cx.buffers)
        describe(op, f"arithmetic on {tile.type}: {where}, {_in_lanes(lanes)}{kept}")


def _dot(op: PackedDot, cx: Context) -> None:
    operand, sums = op.a.element, op.acc.element
    assert isinstance(operand, Number) and isinstance(sums, Number)
    instruction = microkernels.instruction_for(operand, sums)
    width = op.panels.shape[-1] // instruction.group
    rows, columns = op.result.shape[-2:]
    height = min(microkernels.block_height(cx.features, sums, width), rows)
    lanes = microkernels.register_lanes(cx.features, sums)
    describe(
        op,
        f"dot {rows} x {columns} x {op.a.shape[-1]}: {instruction.name} on {operand}, "
        f"{min(lanes, width)} lanes, with {height} x {width} sums in registers",
    )
    if columns % lanes:
        remark(op, f"lanes are idle: N, {columns}, is no multiple of {lanes}")


def _access(op: ops.Access, cx: Context) -> None:
    if op.pointer.type.size == 1:
        return
    heading = f"{op.mnemonic} {op.accessed_type()}"
    if is_lanewise(op):
        count = neighbours_at_once(cx, op)
        how = f"up to {count} neighbours" if count > 1 else "one element"
        kind = "atomic" if isinstance(op, ops.Atomic) else "volatile"
        remark(op, f"{heading} takes {how} at a time, because it is {kind}")
        return
    box, axes = cx.plan.boxes[op], long_axes(op.pointer.shape)
    if box is None or list(box.free) != axes:
        how = "a table of addresses" if box is None else "a copy for each row"
        remark(op, f"{heading} needs {how}: {_irregularity(op, tuple(axes))}")
    elif reason := _reason_to_copy(op, box, cx):
        remark(op, f"{heading} needs a block copy: {reason}")
    else:
        describe(op, f"{heading}: in place{_conditions(box)}")
    if type(op) is ops.Store:
        describe(op, f"its value is computed by {_own_loop(op, cx)}")


def _irregularity(op: ops.Access, axes: tuple[int, ...]) -> str:
    if find_box(op.pointer, None, axes) is None:
        return "its addresses are not linear in the tile's indices"
    if find_box(None, op.mask, axes) is None:
        return "its mask is not made of bounds on single axes"
    return "its pointers come from several arguments"


def _reason_to_copy(op: ops.Access, box: Box, cx: Context) -> str:
    size = op.accessed_type().element.bytes
    stride = known_stride(box.strides.get(box.free[-1], ()))
    if stride not in (None, size):
        return f"neighbours in a row are {stride} bytes apart, not {size}"
    if type(op) is ops.Load and cx.plan.needs[op.result] is Need.DENSE:
        return "a store may change the memory while the tile is in use, or it is reshaped"
    return ""


def _conditions(box: Box) -> str:
    """The tests at run time that a user can do something about."""
    tests = []
    if known_stride(box.strides.get(box.free[-1], ())) is None:
        tests.append("the last axis has stride 1")
    if any(run_guards(box)):
        tests.append("`//` and `%` do not wrap inside the tile")
    if box.limits:
        tests.append("the mask at most shortens the rows")
    return f" if {' and '.join(tests)}, else by a block copy" if tests else ""
