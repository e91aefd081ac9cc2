"""Products that groups of warps start, and later wait for."""

from __future__ import annotations

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.engines import Panels, Step, Sum
from naiad.gpu.layouts.groups import GroupProduct, group_product, row_axes
from naiad.gpu.layouts.linear import apply, bits, log2, span, union
from naiad.gpu.layouts.panels import panel_swizzle, swizzled_bytes
from naiad.gpu.lowering.control import flatten, unflatten
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.ir import Value
from naiad.ir.errors import CompilationError
from naiad.llvm.arithmetic import binary
from naiad.llvm.emitter import const

#: An assembler takes cubic time in the dots of a block, so one ends after this many.
_DOTS_IN_A_BLOCK = 12


@lowers(async_ops.GroupDot)
def _dot(t: Thread, op: async_ops.GroupDot) -> Tile:
    t.group_dots += 1
    product, layout = group_product(op, t.isa, t.threads), t.layout(op.result)
    assert product
    unit, columns = product.unit, product.columns(layout)
    inner = [*product.own, *bits(columns - product.instruction.n)]
    a = _panels(t, op, product, op.a, 0) if op.a in t.views else None
    operands = a, _panels(t, op, product, op.b, 1)
    corners = t.registers(op.result, ~union(inner))
    keys = [[corner | key for key in span(inner)] for corner in corners]
    steps = [_steps(t, op, product, corner) for corner in corners]
    total = dict(t.tiles[op.acc]) if op.acc else Tile()
    enabled = t.scalar(op.enabled) if op.enabled else None
    if not op.precise_every:
        starts = ([total[key] for key in each] if op.acc else None for each in keys)
        results = unit.start(t.e, op, columns, operands, list(map(Sum, starts, steps)), enabled)
        return {k: reg for each in zip(keys, results, strict=True) for k, reg in zip(*each)}
    count = op.precise_every // product.instruction.k
    for each, terms in zip(keys, steps, strict=True):
        for first in range(0, len(terms), count):
            part = terms[first : first + count]
            (started,) = unit.start(t.e, op, columns, operands, [Sum(None, part)], None)
            for key, term in zip(each, unit.wait(t.e, 0, started, ()), strict=True):
                if key in total:
                    term = binary(t.e, "add", op.element, total[key], term, t.isa.features)
                total[key] = term
            # Otherwise all parts would start at once, and each take registers.
            sums = unit.hold_back(t.e, t.warp, [total[key] for key in each])
            total.update(zip(each, sums, strict=True))
    return total


def _panels(
    t: Thread, op: async_ops.GroupDot, product: GroupProduct, operand: Value, side: int
) -> Panels:
    """Where this thread's group finds its part of an operand."""
    view, shape, size = t.views[operand], operand.shape, operand.element.bytes
    axes = row_axes(product.unit, operand, side)
    axis = next((axis for axis in axes if panel_swizzle(shape, axis, size) == view.swizzle), None)
    if axis is None:
        raise CompilationError(op.location, f"{op.mnemonic} needs its views in panels")
    in_group, to_operand = log2(product.unit.warps), (product.to_a, product.to_b)[side]
    groups = t.layout(op.result).warps[in_group:]
    offsets = [0] * in_group + [apply(view.swizzle, apply(to_operand, bit)) for bit in groups]
    buffer, source = gpu.buffer_of(operand), gpu.slot_of(operand).producer
    assert buffer
    start = t.e.binary("add", t.views[buffer.result].start, t.linear(offsets, t.warp))
    slot = const(0, "i32")
    if isinstance(source, gpu.Wait | gpu.Acquire) and buffer.slots > 1:
        slot = t.scalar(source.slot)
    width = swizzled_bytes(shape, axis, size)
    return Panels(
        start, slot, buffer.slot_bytes, width, width * shape[1 - axis], transposed=axis == side
    )


def _steps(t: Thread, op: async_ops.GroupDot, product: GroupProduct, corner: int) -> list[Step]:
    fragment, steps = span(product.fragments()[0]), []
    for depth in range(0, product.k, product.instruction.k):
        a, b = apply(product.to_a, corner) | depth, apply(product.to_b, corner) | depth * product.n
        right = apply(t.views[op.b].swizzle, b)
        if op.a in t.views:
            steps.append(Step(apply(t.views[op.a].swizzle, a), right))
        else:
            steps.append(Step([t.tiles[op.a][a | key] for key in fragment], right))
    return steps


@lowers(async_ops.GroupWait)
def _wait(t: Thread, op: async_ops.GroupWait) -> list[Tile]:
    assert t.isa.group_products
    if op.overlaps:
        t.isa.group_products.hold_back(t.e, t.warp)
    held = flatten(t, [value for value in op.held if value not in t.views])
    results = t.isa.group_products.wait(t.e, op.pending, flatten(t, op.values), held)
    if not op.pending and t.group_dots >= _DOTS_IN_A_BLOCK:
        # A loop that never goes round, though no compiler can tell.
        t.e.repeat((), lambda _: (t.e.compare("eq", t.isa.clock(t.e), -1), ()))
        t.group_dots = 0
    return unflatten(t, op.results, results)


@lowers(async_ops.Fence)
def _fence(t: Thread, op: async_ops.Fence) -> None:
    t.isa.fence_engines(t.e, "shared")
