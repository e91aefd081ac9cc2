"""Ops for which a thread needs only its own registers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.linear import apply, bits, span
from naiad.gpu.layouts.moves import index_map, slice_start
from naiad.gpu.layouts.registers import axis_bits
from naiad.gpu.lowering.demand import WHOLE
from naiad.gpu.lowering.thread import Thread, Tile, View, lowers
from naiad.ir import Op, ops
from naiad.llvm.arithmetic import LOWERED_OPS, lower_elementwise
from naiad.llvm.emitter import const
from naiad.llvm.formats import constant, scalar_type


def _packs(keys: list[int], width: int) -> Iterator[list[int]]:
    """Groups of `width` keys. The last repeats a key if there are too few."""
    for start in range(0, len(keys), width):
        group = keys[start : start + width]
        yield group + group[-1:] * (width - len(group))


@lowers(*LOWERED_OPS, ops.Math)
def _arithmetic(t: Thread, op: Op) -> Tile:
    e, operands = t.e, [t.tiles[operand] for operand in op.operands]
    repeats = t.demand.constant_bits.get(op.result, 0)
    keys = t.registers(op.result, t.demand.bits[op.result] & ~repeats)
    result: Tile = {}
    if native := t.isa.native(op):
        for pack in _packs(keys, native.width):
            computed = native.emit(e, [[tile[key] for key in pack] for tile in operands])
            result.update(zip(pack, computed, strict=True))
    else:
        for key in keys:
            result[key] = lower_elementwise(e, op, [tile[key] for tile in operands], t.isa.features)
    return {key: result[key & ~repeats] for key in t.demanded(op.result)} if repeats else result


@lowers(ops.ExternCall)
def _extern(t: Thread, op: ops.ExternCall) -> Tile:
    operands, returns = [t.tiles[value] for value in op.arguments], scalar_type(op.returns)
    if native := t.isa.native(op):
        return {0: native.emit(t.e, ())[0]}
    return {
        key: t.e.call_library(op.symbol, returns, [tile[key] for tile in operands], op.pure)
        for key in t.registers(op.result)
    }


@lowers(ops.InlineAsm)
def _assembly(t: Thread, op: ops.InlineAsm) -> list[Tile]:
    results: list[Tile] = [{} for _ in op.results]
    for pack in _packs(t.registers((*op.arguments, *op.results)[0]), op.pack):
        packs = [[t.tiles[value][key] for key in pack] for value in op.arguments]
        for tile, computed in zip(results, t.isa.inline_assembly(t.e, op, packs), strict=True):
            tile.update(reversed(list(zip(pack, computed, strict=True))))
    return results


@lowers(ops.Map)
def _map(t: Thread, op: ops.Map) -> list[Tile]:
    enabled = t.owns(t.layout(op.sources[0])) if gpu.runs_in_owners(op) else None
    zeros = [constant(0, result.element) for result in op.results]
    results: list[Tile] = [{} for _ in op.results]
    for key in t.registers(op.sources[0]):
        run = partial(t.call, op.body, [t.tiles[source][key] for source in op.sources])
        for tile, computed in zip(results, t.e.when(enabled, run, zeros), strict=True):
            tile[key] = computed
    return results


@lowers(ops.Constant)
def _constant(t: Thread, op: ops.Constant) -> Tile:
    return {0: constant(op.value, op.element)}


@lowers(ops.Iota)
def _iota(t: Thread, op: ops.Iota) -> Tile:
    first = t.linear(t.layout(op.result).threads)
    return {key: t.e.binary("add", first, const(key, "i32")) for key in t.demanded(op.result)}


@lowers(ops.Broadcast, ops.Reshape, ops.Transpose, ops.Slice)
def _move(t: Thread, op: ops.Broadcast | ops.Reshape | ops.Transpose | ops.Slice) -> Tile | None:
    to_source, result = index_map(op), op.result
    if view := t.views.get(op.source):
        t.views[result] = View(view.start, tuple(apply(view.swizzle, base) for base in to_source))
        return None
    source, start = t.tiles[op.source], slice_start(op) if isinstance(op, ops.Slice) else 0
    wanted, tile = t.layout(result).registers(result.type.size) & t.demand.bits[result], Tile()
    for first, varying in t.demand.parts(result) or [WHOLE]:
        keys, corner = bits(wanted & varying), start | apply(to_source, first)
        origins = span(apply(to_source, bit) for bit in keys)
        pairs = zip(span(keys), origins, strict=True)
        tile |= {first | key: source[corner | origin] for key, origin in pairs}
    return tile


@lowers(ops.Concat)
def _concat(t: Thread, op: ops.Concat) -> Tile:
    first, second, to_source = t.tiles[op.first], t.tiles[op.second], index_map(op)
    seam, threads = axis_bits(op.result.shape, op.axis)[-1], t.layout(op.result).threads
    result = {}
    for key in t.demanded(op.result):
        beyond = (
            t.has_bit(1 << threads.index(seam)) if seam in threads else const(key & seam > 0, "i1")
        )
        origin = apply(to_source, key)
        result[key] = t.e.select(beyond, second[origin], first[origin])
    return result
