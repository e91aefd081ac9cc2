"""Fills rings on a chip that cannot copy to any place in shared memory without waiting.

A copy becomes a load at the start of a trip and a write at its end, so registers hold the tile
while it is on its way. If a dot needs neighbours along another axis than memory has them, each
thread loads a block of both, and transposes it as it writes.

A *direct* copy bypasses the registers, but puts the lanes' vectors side by side. Its buffer is
swizzled by having each lane fetch the elements that belong in its place.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.isa import VECTOR_BYTES, Isa
from naiad.gpu.layouts.coalescing import in_memory_order
from naiad.gpu.layouts.linear import apply, bits, inverse, log2
from naiad.gpu.layouts.registers import Threads, laid_out
from naiad.gpu.passes.sampling import is_computable, sample
from naiad.ir import Builder, Function, Op, Region, Value, ops
from naiad.ir.cloning import clone_op
from naiad.ir.idioms import positions, remade, with_number
from naiad.ir.queries import uses
from naiad.ir.remarks import describe
from naiad.ir.rewriting import rewrite

#: The bytes of the largest tile that gets a second ring, so that dots can read it both ways.
_MOST_TWINNED = 8 << 10


class _Reader(NamedTuple):
    dot: ops.Dot
    side: str
    #: The axis of the loaded tile that is the dot's inner one.
    axis: int


def plan_copies(function: Function, isa: Isa, threads: Threads) -> None:
    """Mark the loads of dots' operands that are direct, or are transposed on their way."""
    if not (staging := isa.staging):
        return
    readers: dict[gpu.Load, list[_Reader]] = defaultdict(list)
    for op in function.body.walk():
        if type(op) is ops.Dot and isa.matrix_instruction(op):
            rank = len(op.a.shape)
            for side, axis in (("a", rank - 1), ("b", rank - 2)):
                for load, inner in _loads_of(getattr(op, side), axis):
                    readers[load].append(_Reader(op, side, inner))
    twins: dict[Op, list[_Reader]] = {}
    for load, found in readers.items():
        crossing = [reader for reader in found if reader.axis != load.axis]
        has_columns = bool(isa.column_load and isa.column_load.element_bytes == load.element_bytes)
        transposes = not has_columns if staging.transposes is None else staging.transposes
        is_readable = not crossing or (has_columns and not transposes) or staging.always_direct
        if is_readable and _can_be_direct(load, staging.direct_bytes, threads):
            load.direct = True
        elif transposes and crossing and load.vector > 1:
            if len(crossing) < len(found):
                if load.result.type.size * load.element_bytes > _MOST_TWINNED:
                    continue
                twins[load] = crossing
            load.across = crossing[0].axis
            describe(load, "transposed in registers")
    if twins:
        _add_twins(function, twins)


def _loads_of(value: Value, axis: int) -> Iterator[tuple[gpu.Load, int]]:
    op = value.producer
    if type(op) is gpu.Load:
        yield op, axis
    elif type(op) is ops.Transpose:
        yield from _loads_of(op.source, op.order[axis])
    elif type(op) is ops.Cast:
        yield from _loads_of(op.source, axis)


def _add_twins(function: Function, twins: dict[Op, list[_Reader]]) -> None:
    """Give the readers their own copy of a load, and so their own ring."""
    copies: dict[Value, Value] = {}

    def repeat(b: Builder, value: Value) -> Value:
        if value in copies:
            return copies[value]
        assert value.producer
        source = value.producer.operands[0]
        return b.emit(clone_op(value.producer, {source: repeat(b, source)}))

    def rule(op: Op, b: Builder) -> None:
        if op in twins:
            b.region.ops.append(clone_op(op, copies))
        for reader in (reader for found in twins.values() for reader in found if reader.dot is op):
            setattr(op, reader.side, repeat(b, getattr(op, reader.side)))

    rewrite(function.body, rule)


def _can_be_direct(load: gpu.Load, size: int, threads: Threads) -> bool:
    tile = load.result.type
    fits = 0 < load.element_bytes <= size <= load.vector * load.element_bytes
    fills_threads = tile.size * load.element_bytes >= threads.count * size
    is_plain = len(tile.shape) == 2 and not load.other
    sources = filter(None, (load.pointer, load.mask))
    return fits and fills_threads and is_plain and all(map(is_computable, sources))


def swizzle_sources(function: Function, isa: Isa) -> None:
    """Give each ring of direct copies its swizzle, and have the copies fetch accordingly."""
    staging = isa.staging

    def rule(op: Op, b: Builder) -> Sequence[Value] | None:
        if type(op) is not gpu.Copy or not op.direct:
            return None
        ring, shape, axis = gpu.buffer_of(op.view), op.pointer.shape, op.axis
        assert ring and staging
        # Over GF(2), each row bit that leaves the line of banks is added to a bit of the column.
        line = isa.line_bytes // op.element_bytes
        columns = bits(min(shape[axis], line) - 1)[log2(VECTOR_BYTES // op.element_bytes) :]
        rows = bits(shape[1 - axis] - 1)[log2(max(line // shape[axis], 1)) :]
        flips = dict(zip(rows, reversed(columns), strict=False))
        row, column = positions(b, shape, 1 - axis), positions(b, shape, axis)
        for row_bit, column_bit in flips.items():
            is_set = with_number(b, "and", with_number(b, "shr", row, log2(row_bit)), 1)
            column = b.binary("xor", column, with_number(b, "mul", is_set, column_bit))
        coordinates = [row, column] if axis else [column, row]
        places = bits(shape[axis] - 1)
        places += [bit * shape[axis] ^ flips.get(bit, 0) for bit in bits(shape[1 - axis] - 1)]
        to_place = inverse(in_memory_order(shape, axis), op.pointer.type.size)
        ring.swizzle = tuple(apply(places, place) * op.element_bytes for place in to_place)
        vector = staging.direct_bytes // op.element_bytes
        pointer = sample(b, op.pointer, coordinates)
        mask = op.mask and sample(b, op.mask, coordinates)
        runs = {"vector": vector, "contiguous": vector}
        describe(op, "copied straight into shared memory")
        return b.append(remade(op, gpu.Copy, pointer=pointer, mask=mask, **runs))

    if staging and staging.direct_bytes:
        rewrite(function.body, rule)


def stage_in_registers(function: Function, isa: Isa, threads: Threads) -> None:
    """Split each copy that is not direct into a load, and a write as late as it may be."""
    if not isa.staging:
        return
    waits = (op for op in function.body.walk() if type(op) is gpu.Wait)
    rings = {ring.producer for wait in waits for ring in wait.rings}
    for region in _regions(function):
        _stage(region, rings, threads)


def _stage(region: Region, rings: set[Op | None], threads: Threads) -> None:
    """A trip writes at its end, and a prologue just before its loop.

    Until then the memory of the prologue's rings can serve to convert other tiles.
    """
    refilled = _released_rings(region)
    pending, region.ops = region.ops, []
    b, prologue, ending = Builder(region), Builder(Region()), Builder(Region())
    loaded: dict[tuple[Value, Value | None], Value] = {}
    for op in pending:
        b.location = prologue.location = ending.location = op.location
        if type(op) is gpu.Copy and not op.direct:
            if (key := (op.pointer, op.mask)) not in loaded:
                tile = loaded[key] = b.emit(remade(op, gpu.Load))
                tile.type = laid_out(tile.type, threads.layout_of(op.pointer))
            late = ending if gpu.buffer_of(op.view) in refilled else prologue
            late.append(gpu.Write(op.view, loaded[key]))
        elif op in rings or (type(op) is gpu.Acquire and op.ring.producer not in refilled):
            prologue.region.ops.append(op)
        else:
            if op.regions or type(op) in (gpu.Copy, gpu.Wait):
                region.ops += prologue.region.ops
                prologue.region.ops = []
            region.ops.append(op)
    region.ops += prologue.region.ops + ending.region.ops


def load_early(function: Function, isa: Isa) -> None:
    """Move the loads that fill a trip's rings, and their addresses, up to its first barrier.

    Not above it, since a barrier may wait for loads. Nothing in the loop writes what they read.
    """
    if not isa.staging:
        return
    for region in filter(_released_rings, _regions(function)):
        members, rings = region.ops, _released_rings(region)
        start = next((k + 1 for k, op in enumerate(members) if type(op) is ops.Barrier), 0)
        later = set(members[start:])
        fills = [op for op in members if type(op) is gpu.Write and gpu.buffer_of(op.view) in rings]
        moved = {op for fill in fills for op in _movable_sources(fill.value, later)}
        if moved and not any(type(op) is gpu.Copy for op in members):
            moved.update(op for op in later if type(op) is gpu.Commit)
        members[start:] = sorted(members[start:], key=lambda op: op not in moved)


def _regions(function: Function) -> list[Region]:
    return [function.body, *(region for op in function.body.walk() for region in op.regions)]


def _released_rings(region: Region) -> set[gpu.Allocate | None]:
    """Those of which `region` is a trip."""
    releases = (op for op in region.ops if type(op) is gpu.Release)
    return {gpu.buffer_of(view) for release in releases for view in release.views}


def _movable_sources(value: Value, among: set[Op]) -> set[Op]:
    """The ops of `among` that compute `value`, or none if any of them must stay."""
    found: set[Op] = set()
    pending = [value]
    while pending:
        op = pending.pop().producer
        if op and op in among and op not in found:
            reads_view = any(map(gpu.buffer_of, uses(op)))
            if reads_view or (op.effects and type(op) is not gpu.Load):
                return set()
            found.add(op)
            pending += uses(op)
    return found
