"""Lays out each buffer, and places it in shared memory.

A buffer lives from its allocation to its last use, or to the end of a loop that uses it from
outside. The largest are placed first, each at the lowest offset that is free for all that time.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import count, pairwise

from naiad.gpu import ops as gpu
from naiad.gpu.isa import VECTOR_BYTES, Isa
from naiad.gpu.layouts.linear import apply
from naiad.gpu.layouts.moves import to_source
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.layouts.swizzles import LINE_BYTES, Visit, choose_swizzle
from naiad.gpu.layouts.visits import visits_of
from naiad.ir import Function, Region, Value, ops

#: A buffer this small outlives the next one. They then take turns, and need no barrier between.
_SMALL_BYTES = 1024


def choose_swizzles(function: Function, isa: Isa, threads: Threads) -> None:
    visits: dict[gpu.Allocate | None, list[Visit]] = defaultdict(list)
    for op in function.body.walk():
        for view, visit in visits_of(op, isa, threads):
            visits[gpu.buffer_of(view)].append(_seen_from_buffer(view, visit))
    for op in function.body.walk():
        if type(op) is gpu.Allocate and not op.swizzle:
            distinct = tuple(dict.fromkeys(visits[op]))
            op.swizzle = choose_swizzle(op.result.type.size, op.element.bytes, distinct)


def _seen_from_buffer(view: Value, visit: Visit) -> Visit:
    to_buffer = to_source(view)
    lanes, registers = (
        tuple(apply(to_buffer, bit) for bit in group) for group in (visit.lanes, visit.registers)
    )
    return visit._replace(lanes=lanes, registers=registers)


def allocate(function: Function) -> None:
    lives = _lifetimes(function.body)
    buffers = list(lives)
    for buffer, following in pairwise(buffers):
        if buffer.total_bytes <= _SMALL_BYTES:
            lives[buffer][1] = max(lives[buffer][1], lives[following][0])
    neighbours, placed = _living_together(lives), set[gpu.Allocate]()
    for buffer in sorted(buffers, key=lambda buffer: buffer.total_bytes, reverse=True):
        size = buffer.total_bytes
        alignment = max(min(buffer.slot_bytes, max(buffer.alignment, LINE_BYTES)), VECTOR_BYTES)
        rivals = [other for other in neighbours[buffer] if other in placed]
        buffer.offset = 0
        for other in sorted(rivals, key=lambda other: other.offset):
            if buffer.offset + size > other.offset:
                buffer.offset = max(buffer.offset, other.end + -other.end % alignment)
        placed.add(buffer)
    program = function.body.ops[0]
    assert type(program) is gpu.Program
    program.shared_bytes = max((each.end for each in placed), default=0)


def _living_together(
    lives: dict[gpu.Allocate, list[int]],
) -> dict[gpu.Allocate, list[gpu.Allocate]]:
    """`lives` is in the order of their starts."""
    neighbours: dict[gpu.Allocate, list[gpu.Allocate]] = {}
    living: list[gpu.Allocate] = []
    for buffer, (start, _) in lives.items():
        neighbours[buffer] = [other for other in living if start <= lives[other][1]]
        for other in neighbours[buffer]:
            neighbours[other].append(buffer)
        living = [*neighbours[buffer], buffer]
    return neighbours


def _lifetimes(body: Region) -> dict[gpu.Allocate, list[int]]:
    lives: dict[gpu.Allocate, list[int]] = {}
    clock = count()

    def visit(region: Region) -> set[gpu.Allocate]:
        """Give the buffers that the region uses."""
        used: set[gpu.Allocate] = set()
        for op in region.ops:
            began = next(clock)
            if type(op) is gpu.Allocate:
                lives[op] = [began, began]
            touched = {buffer for value in op.operands if (buffer := gpu.buffer_of(value))}
            for nested in op.regions:
                inner = visit(nested)
                used |= inner
                if isinstance(op, ops.For | ops.While):
                    touched |= {buffer for buffer in inner if lives[buffer][0] < began}
            now = next(clock)
            for buffer in touched:
                lives[buffer][1] = now
            used |= touched
        return used

    visit(body)
    return lives
