"""Ping-pong: has the two warps that share a matrix unit take turns, so that it is never idle.

A trip with one dot and one slot becomes four phases that each end in a barrier: read the operands,
multiply their first halves, refill the slot, multiply their second halves. The later half of the
warps runs one barrier behind, so one half multiplies while the other moves data. Two barriers lie
between the reads and the writes either way round, and the lag takes up only one of them. Operands
that do not fit in the registers are cut into quarters, of which the first two get phases of their own.

With fewer warps, those that share a unit belong to different programs. The one that multiplies is
then only given priority.
"""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.linear import log2, union
from naiad.gpu.layouts.moves import without
from naiad.gpu.layouts.registers import Threads, axis_bits, words_of
from naiad.gpu.layouts.visits import product_of
from naiad.gpu.passes.placing.conversions import LayoutBuilder
from naiad.ir import Builder, Effect, Function, Op, Region, Value, ops
from naiad.ir.queries import uses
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
        if is_paired and (parts := _count_parts(loop.body, dot, isa, threads)):
            _cut_into_phases(loop.body, dot, parts, isa, threads)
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


def _count_parts(body: Region, dot: ops.Dot, isa: Isa, threads: Threads) -> int:
    """Into how many the inner axis is cut. Zero if the loop does more than feed the dot."""
    product, result = product_of(dot, isa), threads.layout_of(dot.result)
    writes = [op for op in body.ops if type(op) is gpu.Write]
    ring_ops = (gpu.Wait, gpu.Acquire, gpu.Commit, gpu.Release, gpu.Load, ops.Barrier)
    for op in body.ops:
        if op.regions or (
            op.effects != Effect.NONE and op not in writes and type(op) not in ring_ops
        ):
            return 0
        if dot.result in uses(op):
            return 0
    from_rings = all(type(gpu.slot_of(view).producer) is gpu.Wait for view in (dot.a, dot.b))
    to_rings = all(type(write.view.producer) is gpu.Acquire for write in writes)
    held = words_of(dot.result, result) + _WORKING_REGISTERS
    held += sum(words_of(write.value, threads.layout_of(write.value)) for write in writes)
    operands = sum(map(words_of, (dot.a, dot.b), product.operand_layouts(result)))
    for parts in (2, 4) if from_rings and to_rings else ():
        fits = held + 2 * operands // parts <= isa.registers_among(threads.count)
        if fits and parts << len(product.step) <= product.k:
            return parts
    return 0


def _cut_into_phases(body: Region, dot: ops.Dot, parts: int, isa: Isa, threads: Threads) -> None:
    result, rank = threads.layout_of(dot.result), len(dot.a.shape)
    layouts = product_of(dot, isa).operand_layouts(result)
    refill = [op for op in body.ops if type(op) in (gpu.Acquire, gpu.Write)]
    releases = [op for op in body.ops if type(op) is gpu.Release]
    moved = {dot, *refill, *releases}
    body.ops = [op for op in body.ops if op not in moved and type(op) is not ops.Barrier]
    b, total = LayoutBuilder(body, dot.location, threads), dot.acc
    for part in range(parts):
        if part < parts - 1:
            # LLVM drops the reads of the parts that a phase does not use.
            left, right = map(b.read, (dot.a, dot.b), layouts)
        if part == parts - 2:
            body.ops += releases
        elif part == parts - 1:
            body.ops += refill
        b.append(ops.Barrier())
        b.append(gpu.Priority(high=True))
        pieces = _part(b, left, rank - 1, part, parts), _part(b, right, rank - 2, part, parts)
        (total,) = b.place(ops.Dot(*pieces, total, dot.precision), result)
        b.append(gpu.Priority(high=False))
        b.append(ops.Barrier())
    body.yields = tuple(total if value is dot.result else value for value in body.yields)


def _part(b: LayoutBuilder, tile: Value, axis: int, part: int, parts: int) -> Value:
    length = tile.shape[axis] // parts
    cut = union(axis_bits(tile.shape, axis)[log2(length) :])
    kept = without(b.threads.layout_of(tile), cut, tile.type.size)
    return b.place(ops.Slice(tile, axis, part * length, length), kept)[0]
