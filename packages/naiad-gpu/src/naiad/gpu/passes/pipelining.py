"""Fetches a loop's loads some trips ahead, into rings in shared memory.

The loads are those that lead to a dot, or all if the loop states `num_stages`. What computes their
addresses is copied, with carried values of its own, to run ahead. A ring has `num_stages - 1`
slots. With two or more, a trip refills the slot that the trip before it released, so one barrier
serves both to publish the new tiles and to protect the old. With one, it refills after its reads.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.moves import MOVES, VIEWS
from naiad.gpu.passes.building import against, both, like, remade, uses, with_number
from naiad.gpu.passes.loops import trip_count
from naiad.gpu.passes.sampling import is_computable
from naiad.ir import Builder, Effect, Function, Op, Region, Value, ops
from naiad.ir.cloning import clone_op
from naiad.ir.origins import Origins, may_overlap, pointer_origins
from naiad.ir.passes.rules import LANEWISE
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32

_RUN_AHEAD = {*LANEWISE, *MOVES, ops.Constant, ops.Iota, ops.ProgramId, ops.NumPrograms, ops.If}


class _Slice(NamedTuple):
    """The ops of a loop's body, and the positions of its carried values, that addresses need."""

    ops: set[Op]
    carried: set[int]


def pipeline(function: Function, isa: Isa, num_stages: int) -> None:
    loops = [op for op in function.body.walk() if type(op) is ops.For]
    origins = pointer_origins(function) if loops else {}
    plans = {loop: plan for loop in loops if (plan := _plan(function, loop, origins, isa))}

    def rule(op: Op, b: Builder) -> Sequence[Value] | None:
        if type(op) is not ops.For or op not in plans:
            return None
        stages = num_stages if op.num_stages is None else op.num_stages
        # Registers make up the last stage of other copies.
        slots = stages - 1 + any(load.direct for load in plans[op][0])
        return _Pipeline(op, *plans[op], slots=slots).build(b) if stages > 1 else None

    if plans:
        rewrite(function.body, rule)


def _feeding_dots(body: Region) -> set[Op]:
    members = set(body.walk())
    pending = [value for op in members if type(op) is ops.Dot for value in (op.a, op.b)]
    found: set[Op] = set()
    while pending:
        op = pending.pop().producer
        if op and op in members and op not in found:
            found.add(op)
            pending += [] if isinstance(op, ops.Access) else uses(op)
    return found


def _plan(
    function: Function, loop: ops.For, origins: dict[Value, Origins], isa: Isa
) -> tuple[list[gpu.Load], _Slice] | None:
    inside = list(loop.body.walk())
    if loop.num_stages is None and any(type(op) in (ops.For, ops.While) for op in inside):
        return None
    written = []
    for op in inside:
        if isinstance(op, ops.Atomic) and op.ordering in ("relaxed", "release"):
            written.append(origins.get(op.pointer))
        elif not op.regions and Effect.ORDER in op.effects and type(op) is not ops.Clock:
            return None  # It may be waiting for another program's data.
        elif isinstance(op, ops.Store):
            written.append(origins.get(op.pointer))

    def is_steady(load: gpu.Load) -> bool:
        return not any(may_overlap(function, origins.get(load.pointer), w) for w in written)

    wanted = _feeding_dots(loop.body) if loop.num_stages is None else set(loop.body.ops)
    loads, total = [], _Slice(set(), set())
    for op in loop.body.ops:
        if type(op) is gpu.Load and op in wanted and _can_copy(op, isa) and is_steady(op):
            needed = _slice(loop, filter(None, (op.pointer, op.mask)))
            if needed and all(is_steady(each) for each in needed.ops if type(each) is gpu.Load):
                loads.append(op)
                total.ops.update(needed.ops)
                total.carried.update(needed.carried)
    return (loads, total) if loads else None


def _can_copy(load: gpu.Load, isa: Isa) -> bool:
    if load.guarded and not all(map(is_computable, filter(None, (load.pointer, load.mask)))):
        return False
    wide_enough = load.vector * load.element_bytes >= isa.least_copy_bytes
    return wide_enough and bool(load.pointer.shape) and load.cache != ".cv"


def _slice(loop: ops.For, values: Iterable[Value]) -> _Slice | None:
    """What computes `values`, or None if some of it cannot run ahead."""
    members, found, pending = set(loop.body.ops), _Slice(set(), set()), list(values)
    positions = {value: position for position, value in enumerate(loop.carried)}
    while pending:
        value = pending.pop()
        op = value.producer
        if value in positions and positions[value] not in found.carried:
            found.carried.add(positions[value])
            pending.append(loop.body.yields[positions[value]])
        elif op and op in members and op not in found.ops:
            nested = [op, *(member for region in op.regions for member in region.walk())]
            if type(op) is not gpu.Load and not all(type(each) in _RUN_AHEAD for each in nested):
                return None
            found.ops.add(op)
            pending += uses(op)
    return found


class _Pipeline:
    def __init__(self, loop: ops.For, loads: list[gpu.Load], needed: _Slice, slots: int) -> None:
        self.loop, self.loads, self.slots = loop, loads, slots
        self.distance = max(slots - 1, 1)
        self.positions = sorted(needed.carried)
        self.ahead = [op for op in loop.body.ops if op in needed.ops]
        self.rings: list[Value] = []

    def build(self, b: Builder) -> Sequence[Value]:
        loop = self.loop
        for load in self.loads:
            tile = load.result
            self.rings.append(b.emit(gpu.Allocate(self.slots, tile.element, tile.shape)))
        trips = trip_count(b, loop)
        state = [loop.start, *(loop.inits[position] for position in self.positions)]
        for trip in range(self.distance):
            state = self.fetch(b, state, against(b, "gt", trips, trip), b.constant(trip, i32))
        first, last = b.constant(0, i32), b.constant(self.slots - 1, i32)
        inits = [trips, first, last, *state]
        self.rebuild_body([Value(value.type) for value in inits])
        results = b.append(dataclasses.replace(loop, inits=(*loop.inits, *inits)))
        # The copies that ran past the end still write their zeros.
        b.append(gpu.Wait(tuple(self.rings), first))
        return results[: len(loop.results)]

    def fetch(self, b: Builder, state: list[Value], exists: Value, slot: Value) -> list[Value]:
        """Start the copies for the trip that has `state`, and give the state of the next one."""
        loop, location = self.loop, b.location
        originals = [loop.index, *(loop.carried[position] for position in self.positions)]
        copies = dict(zip(originals, state, strict=True))

        def restrict(access: gpu.Spread) -> None:
            access.mask = both(b, access.mask, b.broadcast(exists, access.pointer.shape))

        for op in self.ahead:
            copy = clone_op(op, copies)
            if type(copy) is gpu.Load:
                restrict(copy)
            b.region.ops.append(copy)
        views = [b.emit(gpu.Acquire(ring, slot)) for ring in self.rings]
        for load, view in zip(self.loads, views, strict=True):
            b.location = load.location
            start = remade(load, gpu.Copy, view=view)
            start.map_operands(lambda value: copies.get(value, value))
            restrict(start)
            b.append(start)
        b.location = location
        b.append(gpu.Commit())
        following = (loop.body.yields[position] for position in self.positions)
        return [b.binary("add", state[0], loop.step), *(copies.get(v, v) for v in following)]

    def rebuild_body(self, arguments: list[Value]) -> None:
        body = self.loop.body
        remaining, slot, free_slot, *state = arguments
        refill, head, tail = (Builder(Region(), self.loop.location) for _ in range(3))
        exists = against(refill, "gt", remaining, self.distance)
        state = self.fetch(refill, state, exists, free_slot)
        views = head.append(gpu.Wait(tuple(self.rings), slot, self.distance - 1))
        view_of: dict[Op, Value] = dict(zip(self.loads, views, strict=True))

        def read(op: Op, b: Builder) -> Value | None:
            if type(op) is not gpu.Load or op not in view_of:
                return None
            tile = b.emit(gpu.Read(view_of[op]))
            return b.select(op.mask, tile, op.other) if op.mask and op.other else tile

        rewrite(body, read)
        tail.append(gpu.Release(views))
        (head if self.slots > 1 else tail).region.ops += refill.region.ops
        end = _after_last_use(body, views)
        body.ops = [*head.region.ops, *body.ops[:end], *tail.region.ops, *body.ops[end:]]
        b = Builder(body, self.loop.location)
        following = with_number(b, "add", slot, 1)
        following = b.select(against(b, "eq", following, self.slots), like(b, slot, 0), following)
        body.arguments += arguments
        body.yields += (with_number(b, "sub", remaining, 1), following, slot, *state)


def _after_last_use(body: Region, views: Iterable[Value]) -> int:
    """A dot reads its operands from the ring, so uses of the tiles that were read count too."""
    tracked, end = set(views), 0
    for position, op in enumerate(body.ops):
        if not tracked.isdisjoint(uses(op)):
            end = position + 1
            if isinstance(op, (gpu.Read, *VIEWS)):
                tracked.add(op.result)
    return end
