"""Ping-pong: has the two warps that share a matrix unit take turns, so that it is never idle.

A trip with one dot and one slot becomes four phases that each end in a barrier: read the operands,
multiply their first halves, refill the slot, multiply their second halves. The later half of the
warps runs one barrier behind, so one half multiplies while the other moves data. Two barriers lie
between the reads and the writes either way round, and the lag takes up only one of them.

With fewer warps, those that share a unit belong to different programs. The one that multiplies is
then only given priority.
"""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.moves import without
from naiad.gpu.layouts.registers import Layout, Threads, axis_bits
from naiad.gpu.layouts.visits import product_of
from naiad.gpu.passes.building import uses
from naiad.gpu.passes.conversions import LayoutBuilder
from naiad.ir import Builder, Effect, Function, Op, Region, Value, ops
from naiad.ir.remarks import describe
from naiad.ir.rewriting import rewrite

#: A program of this many warps has two on each matrix unit.
_PAIRED_WARPS = 8
#: Registers for addresses and counters.
_WORKING_REGISTERS = 40


def alternate_warps(function: Function, isa: Isa, threads: Threads) -> None:
    wanted = isa.staging.alternates if isa.staging else False

    def rule(loop: Op, b: Builder) -> Sequence[Value] | None:
        if type(loop) is not ops.For or not (dot := _only_dot(loop.body, isa)):
            return None
        is_paired = threads.count >= _PAIRED_WARPS * isa.warp_size
        if is_paired and _has_phases(loop.body, dot, isa, threads):
            _cut_into_phases(loop.body, dot, isa, threads)
            describe(dot, "warps take turns to multiply and to move data")
            b.append(ops.Barrier())
            b.append(gpu.Lag(later_half=True))
            b.region.ops.append(loop)
            b.append(gpu.Lag(later_half=False))
            return loop.results
        if wanted:
            place = loop.body.ops.index(dot)
            urgent = Builder(Region(), dot.location)
            urgent.append(gpu.Priority(high=True))
            urgent.region.ops.append(dot)
            urgent.append(gpu.Priority(high=False))
            loop.body.ops[place : place + 1] = urgent.region.ops
        return None

    if wanted is not False:
        rewrite(function.body, rule)


def _only_dot(body: Region, isa: Isa) -> ops.Dot | None:
    dots = [op for op in body.walk() if isinstance(op, ops.Dot)]
    is_pipelined = any(type(op) is gpu.Release for op in body.ops)
    if is_pipelined and len(dots) == 1 and dots[0] in body.ops and isa.matrix_instruction(dots[0]):
        return dots[0]
    return None


def _has_phases(body: Region, dot: ops.Dot, isa: Isa, threads: Threads) -> bool:
    """Whether the loop does nothing but feed the dot, and has registers for its whole operands."""
    product, result = product_of(dot, isa), threads.layout_of(dot.result)
    writes = [op for op in body.ops if type(op) is gpu.Write]
    ring_ops = (gpu.Wait, gpu.Acquire, gpu.Commit, gpu.Release, gpu.Load, ops.Barrier)
    for op in body.ops:
        if op.regions or (
            op.effects != Effect.NONE and op not in writes and type(op) not in ring_ops
        ):
            return False
        if dot.result in uses(op):
            return False
    from_rings = all(type(gpu.slot_of(view).producer) is gpu.Wait for view in (dot.a, dot.b))
    to_rings = all(type(write.view.producer) is gpu.Acquire for write in writes)
    held = [
        (dot.result, result),
        *zip((dot.a, dot.b), product.operand_layouts(result), strict=True),
        *((write.value, threads.layout_of(write.value)) for write in writes),
    ]
    words = sum(v.element.bytes << layout.registers(v.type.size).bit_count() for v, layout in held)
    fits = words // 4 + _WORKING_REGISTERS <= isa.registers_among(threads.count)
    return from_rings and to_rings and fits and len(product.step) < len(product.depths)


def _cut_into_phases(body: Region, dot: ops.Dot, isa: Isa, threads: Threads) -> None:
    result, rank = threads.layout_of(dot.result), len(dot.a.shape)
    layouts = product_of(dot, isa).operand_layouts(result)
    refill = [op for op in body.ops if type(op) in (gpu.Acquire, gpu.Write)]
    releases: list[Op] = [op for op in body.ops if type(op) is gpu.Release]
    moved = {dot, *refill, *releases}
    body.ops = [op for op in body.ops if op not in moved and type(op) is not ops.Barrier]
    b = LayoutBuilder(body, dot.location, threads)
    lefts = _halves(b, dot.a, layouts[0], rank - 1)
    rights = _halves(b, dot.b, layouts[1], rank - 2)
    total = dot.acc
    for moving, left, right in zip((releases, refill), lefts, rights, strict=True):
        body.ops += moving
        b.append(ops.Barrier())
        b.append(gpu.Priority(high=True))
        (total,) = b.place(ops.Dot(left, right, total, dot.precision), result)
        b.append(gpu.Priority(high=False))
        b.append(ops.Barrier())
    body.yields = tuple(total if value is dot.result else value for value in body.yields)


def _halves(b: LayoutBuilder, view: Value, layout: Layout, axis: int) -> list[Value]:
    tile, half = b.read(view, layout), view.shape[axis] // 2
    kept = without(layout, axis_bits(view.shape, axis)[-1], view.type.size)
    return [b.place(ops.Slice(tile, axis, start, half), kept)[0] for start in (0, half)]
