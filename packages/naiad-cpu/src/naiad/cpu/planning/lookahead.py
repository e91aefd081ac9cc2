"""Chooses the loops that prefetch, so that memory is busy while a program computes.

A program that makes several passes over a row waits for memory in the first, where it reads, and in
the last, where it writes. In between, memory idles. So another pass fetches the row that the next
program will read, and the one that this program is about to write. In a loop that multiplies, the
products fetch the tiles of the next trip.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from naiad.cpu.ops import PackedDot
from naiad.ir import Function, Op, Region, Value, ops
from naiad.ir.addresses.views import long_axes

if TYPE_CHECKING:
    from naiad.cpu.planning.plan import Plan

# Shorter rows are over before a fetch could help, and longer ones would evict the current row.
_ROW_BYTES = range(512, (128 << 10) + 1)


def choose_prefetches(function: Function, plan: Plan) -> dict[Op, list[ops.Access]]:
    """For each op that prefetches, the accesses that it does so for."""
    moving = _moving_values(function)
    chosen: dict[Op, list[ops.Access]] = defaultdict(list)
    for region in dict.fromkeys(plan.timeline.regions):
        accesses = [
            op
            for op in region.ops
            if isinstance(op, ops.Access) and op.pointer in moving and _is_one_box(op, plan)
        ]
        products = [op for op in region.ops if type(op) is PackedDot]
        passes = _passes_by_length(region, plan)
        for access in accesses:
            tile, now = access.pointer.type, plan.timeline.time[access]
            rank = len(long_axes(tile.shape))
            host: Op | None = None
            if rank == 2 and type(access) is ops.Load and plan.timeline.loops[now]:
                host = next((op for op in products if plan.timeline.time[op] > now), None)
            elif rank == 1 and access.accessed_type().element.bytes * tile.size in _ROW_BYTES:
                costs = passes[tile.size]
                if all(type(op) is ops.Store for op in costs):
                    continue  # Such passes read and write at once, so memory is never idle.
                others = list(costs)[1:] if type(access) is ops.Load else list(costs)[:-1]
                host = max(others, key=costs.__getitem__, default=None)
            if host:
                chosen[host].append(access)
    return dict(chosen)


def _is_one_box(access: ops.Access, plan: Plan) -> bool:
    box = plan.boxes.get(access)
    return box is not None and list(box.free) == long_axes(access.pointer.shape)


def _moving_values(function: Function) -> set[Value]:
    """The values that may differ between programs, or between the trips of a loop."""
    moving: set[Value] = set()
    for op in function.body.walk():
        for region in op.regions:
            moving.update(region.arguments)
        if type(op) is ops.ProgramId or op.regions or not moving.isdisjoint(op.operands):
            moving.update(op.results)
    return moving


def _passes_by_length(region: Region, plan: Plan) -> dict[int, dict[Op, int]]:
    """The ops that loop over a single row, in order, with the cost of each."""
    passes: dict[int, dict[Op, int]] = defaultdict(dict)
    for op in region.ops:
        if type(op) is ops.Reduce:
            tile = op.sources[0]
        elif type(op) is ops.Store and op in plan.boxes:
            tile = op.value
        elif op.results and op.results[0] in plan.stored:
            tile = op.results[0]
        else:
            continue
        if len(long_axes(tile.shape)) == 1:
            passes[tile.type.size][op] = plan.cost_of_loop(op, tile)
    return passes
