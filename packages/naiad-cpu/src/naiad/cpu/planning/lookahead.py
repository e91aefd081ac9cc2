"""Chooses the loops that prefetch, so that memory is busy while a program computes.

A program that makes several passes over a row waits for memory in the first, where it reads, and in
the last, where it writes. In between, memory idles. So another pass fetches the row that the next
program will read, and the one that this program is about to write. In a loop that multiplies, the
products fetch the tiles of the next trip. A program that only maps its loads to its stores has no
idle pass, and each load fetches a little ahead of itself.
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
# How many instructions a pass could do while one vector is fetched.
_FETCH_COST = 8


def choose_prefetches(function: Function, plan: Plan) -> dict[Op, list[ops.Access]]:
    """For each op that prefetches, the accesses that it does so for."""
    chosen: dict[Op, list[ops.Access]] = defaultdict(list)
    every_op = list(function.body.walk())
    moving, passes = _moving_values(every_op), _passes_by_length(every_op, plan)
    seen, products = set(), _next_products(every_op, plan)
    for access in every_op:
        if not isinstance(access, ops.Access) or not _is_one_box(access, plan):
            continue
        tile, host = access.accessed_type(), None
        rank, stream = len(long_axes(tile.shape)), (type(access), plan.origins[access])
        if rank == 2 and type(access) is ops.Load:
            host = products.get(access)
        elif rank == 1 and access.pointer in moving and stream not in seen:
            # A later access to the same argument is most likely to the same row.
            seen.add(stream)
            if tile.element.bytes * tile.size in _ROW_BYTES:
                host = _idlest_pass(access, passes[tile.size], chosen)
        if host:
            chosen[host].append(access)
    return dict(chosen)


def find_streams(function: Function, plan: Plan) -> set[Value]:
    """The loaded rows that are read once, by the loops that store the results."""
    every_op = list(function.body.walk())
    moving, passes = _moving_values(every_op), _passes_by_length(every_op, plan)
    has_idle_pass = {length for length, costs in passes.items() if not _only_stores(costs)}
    return {
        op.result
        for op in every_op
        if type(op) is ops.Load
        and op.pointer in moving
        and len(long_axes(op.result.shape)) == 1
        and _is_one_box(op, plan)
        and op.result.type.size not in has_idle_pass
    }


def _only_stores(passes: dict[Op, int]) -> bool:
    """Such passes read and write at once, so memory is never idle."""
    return all(type(op) is ops.Store for op in passes)


def _next_products(every_op: list[Op], plan: Plan) -> dict[Op, Op]:
    """For each op in a loop, the product that follows it in its region."""
    following: dict[Op, Op] = {}
    nearest: dict[Region, Op] = {}
    for op in reversed(every_op):
        now = plan.timeline.time[op]
        region = plan.timeline.regions[now]
        if type(op) is PackedDot and plan.timeline.loops[now]:
            nearest[region] = op
        elif region in nearest:
            following[op] = nearest[region]
    return following


def _idlest_pass(
    access: ops.Access, costs: dict[Op, int], chosen: dict[Op, list[ops.Access]]
) -> Op | None:
    """Only a costly pass has the time to fetch several rows, so cheap ones take one each."""
    if _only_stores(costs):
        return None

    def time_for_each(op: Op) -> float:
        return (costs[op] + _FETCH_COST) / (len(chosen.get(op, ())) + 1)

    others = list(costs)[1:] if type(access) is ops.Load else list(costs)[:-1]
    return max(others, key=time_for_each, default=None)


def _is_one_box(access: ops.Access, plan: Plan) -> bool:
    box = plan.boxes.get(access)
    return box is not None and list(box.free) == long_axes(access.pointer.shape)


def _moving_values(every_op: list[Op]) -> set[Value]:
    """The values that are computed from the program's position."""
    moving: set[Value] = set()
    for op in every_op:
        if type(op) is ops.ProgramId or not moving.isdisjoint(op.operands):
            moving.update(op.results, *(region.arguments for region in op.regions))
    return moving


def _passes_by_length(every_op: list[Op], plan: Plan) -> dict[int, dict[Op, int]]:
    """The ops that loop over a single row, in order, with the cost of each."""
    passes: dict[int, dict[Op, int]] = defaultdict(dict)
    for op in every_op:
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
