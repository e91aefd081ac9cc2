"""Elementwise ops, and those that move or count a tile's elements."""

from __future__ import annotations

from dataclasses import replace

from naiad.cpu.abi import ThreadWord
from naiad.cpu.lowering.buffers import ZERO, Index, advance, dense_strides, interleave
from naiad.cpu.lowering.combining import is_vectorisable
from naiad.cpu.lowering.context import Context, lower
from naiad.cpu.lowering.copies import transpose_tile
from naiad.cpu.lowering.formulas import Pass, Reader, copy_into
from naiad.cpu.lowering.guards import MeasuredBox
from naiad.cpu.ops import SortKeys
from naiad.cpu.planning.costs import is_formula
from naiad.cpu.planning.tails import row_axis
from naiad.ir import Op, Value, ops
from naiad.ir.addresses import View
from naiad.ir.addresses.boxes import slope_along
from naiad.ir.errors import CompilationError
from naiad.ir.remarks import remark
from naiad.ir.types import i32
from naiad.llvm.arithmetic import constant, scalar_type
from naiad.llvm.emitter import Emitter, Reg, Values, const, const_vector
from naiad.llvm.expressions import Expr, where


@lower.register
def _constant(op: ops.Constant, cx: Context) -> None:
    cx.scalars[op.result] = constant(op.value, op.element, 1)


@lower.register(
    ops.Elementwise | ops.Iota | ops.Broadcast | ops.Reshape | ops.Slice | ops.Transpose
)
def _formula(op: Op, cx: Context) -> None:
    value = op.result
    if value in cx.plan.edges:
        _find_row_length(value, cx)
    if not value.shape:
        cx.work += 1
        cx.scalars[value] = Reader(cx).compute(value, Index())
    elif type(op) is ops.Transpose and not is_formula(op):
        transpose_tile(op, cx)
    elif value in cx.plan.stored or not is_formula(op):
        loop, target = Pass(cx, op), cx.allocate(value)

        def step(index: Index) -> None:
            computed = loop.step(index).compute(value, index)
            target.write(cx.e, index, computed, in_place=value in cx.plan.homes)

        cx.sweep(value.shape, cx.lanes_for(op, value), step, cx.row_length(op))


def _find_row_length(edge: Value, cx: Context) -> None:
    """Round up so that the last element computed is one of the constant tail."""
    box = MeasuredBox(cx, cx.plan.edges[edge], edge.shape, Index.corner(len(edge.shape)))
    (high,), size = box.high.values(), edge.type.size
    length = ((high + cx.granule) & -cx.granule).at_most(size)
    cx.row_lengths[edge] = where(box.valid, length, size).reg


@lower.register
def _inline_assembly(op: ops.InlineAsm, cx: Context) -> None:
    raise CompilationError(
        op.location,
        "inline assembly cannot run on the CPU",
        help="choose portable code for this target with `tl.target_info.is_cuda()`",
    )


@lower.register
def _map(op: ops.Map, cx: Context) -> None:
    e, shape = cx.e, op.sources[0].shape
    if not shape:
        results = cx.apply(op.body, [cx.scalars[source] for source in op.sources])
        cx.scalars.update(zip(op.results, results, strict=True))
        return
    targets = [cx.allocate(result) for result in op.results]

    def step(index: Index) -> None:
        reader = Reader(cx)
        results = cx.apply(op.body, [reader.vector(source, index) for source in op.sources])
        for target, result in zip(targets, results, strict=True):
            target.write(e, index, result)

    def packed_step(first: Reg, _: Values) -> None:
        places = [Index((e.binary("add", first, lane),)) for lane in range(op.pack)]
        sources, outputs = (
            [replace(buffer, strides=dense_strides((1,), buffer.element)) for buffer in buffers]
            for buffers in ([cx.buffers[source] for source in op.sources], targets)
        )
        results = iter(cx.apply(op.body, [s.read(e, at) for s in sources for at in places]))
        for output in outputs:
            for at in places:
                output.write(e, at, next(results))

    if op.pack == 1:
        cx.sweep(shape, cx.granule // 2 if is_vectorisable(op.body) else 1, step)
    else:
        cx.work += op.sources[0].type.size
        e.loop(0, op.sources[0].type.size, op.pack, packed_step)


@lower.register
def _concat(op: ops.Concat, cx: Context) -> None:
    target, shape = cx.allocate(op.result), op.result.shape
    if op.axis == len(shape) - 1 and shape[-1] == 2:

        def pairs(index: Index) -> None:
            reader, start = Reader(cx), Index(index.at)
            if index.lanes == 1:
                both = cx.e.pack([reader.read(half, index) for half in op.operands])
            else:
                both = interleave(cx.e, [reader.vector(half, index) for half in op.operands])
            target.write(cx.e, start.vector(op.axis, ZERO, both.lanes), both)

        cx.sweep(op.first.shape, cx.granule // 2, pairs)
        return
    offset = cx.e.binary("mul", target.strides[op.axis], op.first.shape[op.axis])
    copy_into(cx, target, op.first)
    copy_into(cx, replace(target, base=advance(cx.e, target.base, offset)), op.second)


def _position(
    cx: Context, reader: Reader, tile: Value, index: Index, size: int
) -> tuple[Expr, Expr]:
    """An element as a position along an axis, or zero, and whether it was one."""
    position = Expr(cx.e, reader.read(tile, index)).resize(64, tile.element.is_signed)
    inside = position.compare("ult", size)
    return where(inside, position, 0), inside


@lower.register
def _gather(op: ops.Gather, cx: Context) -> None:
    e, source, target = cx.e, cx.buffers[op.source], cx.allocate(op.result)
    size, axis = op.source.shape[op.axis], row_axis(op.result)

    def along_other_axis(index: Index) -> None:
        """One lane, or lanes that all pick the same position."""
        position, inside = _position(cx, Reader(cx), op.indices, Index(index.at), size)
        cx.note_read(op.source, index.lanes)
        picked = source.read(e, index.moved(op.axis, position.reg))
        target.write(e, index, e.select(inside.reg, picked, 0))

    def evenly_spaced(index: Index, slope: int) -> None:
        """Windows and reversals. The slope is a guess, which each vector tests."""
        lanes, picks = index.lanes, Reader(cx).vector(op.indices, index)
        if lanes == 1:
            return along_other_axis(index)
        first, inside = e.extract(picks, 0), e.compare("ult", picks, size)
        ramp = const_vector(range(0, slope * lanes, slope), picks.scalar)
        regular = e.compare("eq", picks, e.binary("add", e.splat(first, lanes), ramp))

        def whole() -> None:
            lowest = e.cast("sext", first if slope > 0 else e.extract(picks, lanes - 1), "i64")
            start = source.address(e, index.moved(op.axis, lowest))
            stride = e.binary("mul", source.strides[op.axis], abs(slope))
            row = replace(source, base=start, strides=(stride,)).read(e, Index((ZERO,), 0, lanes))
            target.write(e, index, e.shuffle(row, None, range(lanes)[:: 1 if slope > 0 else -1]))

        def lane(number: Reg, _: Values) -> None:
            at = e.binary("add", index.at[op.axis], number)
            along_other_axis(Index(index.moved(op.axis, at).at))

        def partly() -> None:
            nothing = const(0, scalar_type(op.result.element))
            some = _across(e, "or", inside)
            e.branch(
                some, lambda: e.loop(0, lanes, 1, lane), lambda: target.write(e, index, nothing)
            )

        e.branch(_across(e, "and", e.binary("and", inside, regular)), whole, partly, likely=True)
        return None

    slope = slope_along(op.indices, op.axis)
    if axis is None or (axis != op.axis and axis not in View.of(op.indices).underlying().axes):
        cx.sweep(op.result.shape, cx.granule // 2, along_other_axis)
    elif axis == op.axis and op.indices.element is i32 and slope and abs(slope) < size:
        cx.sweep(op.result.shape, cx.register_lanes, lambda index: evenly_spaced(index, slope))
    else:
        remark(op, "no vectors: the indices are neither equal nor evenly spaced along a row")
        cx.sweep(op.result.shape, 1, along_other_axis)


def _across(e: Emitter, kind: str, mask: Reg) -> Reg:
    return e.call(f"llvm.vector.reduce.{kind}.{mask.suffix}", "i1", 1, mask)


@lower.register
def _histogram(op: ops.Histogram, cx: Context) -> None:
    e, counts = cx.e, cx.allocate(op.result)
    cx.sweep((op.bins,), cx.granule, lambda index: counts.write(e, index, const(0, "i32")))

    def lane(index: Index) -> None:
        reader = Reader(cx)
        position, counted = _position(cx, reader, op.source, index, op.bins)
        if op.mask:
            counted &= Expr(e, reader.read(op.mask, index))
        at = Index((position.reg,))
        count = replace(counts, anchor=e.anchor()).read(e, at)
        counts.write(e, at, (counted.resize(32) + Expr(e, count)).reg)

    cx.sweep(op.source.shape, 1, lane)


@lower.register
def _sort(op: SortKeys, cx: Context) -> None:
    keys, columns = cx.allocate(op.result), op.source.shape[-1]
    copy_into(cx, keys, op.source)
    cx.work += 64 * op.source.type.size
    rows = op.source.type.size // columns
    cx.serve(ThreadWord.SORT, keys.base, *map(const, (rows, columns, op.least)), may_stop=False)
