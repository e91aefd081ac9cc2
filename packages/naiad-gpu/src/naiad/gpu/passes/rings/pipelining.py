"""Fetches a loop's loads some trips ahead, into rings in shared memory.

What computes their addresses is copied, with carried values of its own, to run ahead. A ring has
`num_stages - 1` slots. With two or more, a trip refills the slot that the trip before it released,
so one barrier serves both to publish the new tiles and to protect the old. With one, it refills
after its reads.

Group dots read a slot until they complete, which may be in the next trip. Their rings have
`num_stages` slots, and a trip refills once it has started its own first dot.

Loads that the producers supply do not run ahead here: each trip starts its own, and `split_roles`
then gives that work to warps that do nothing else.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.groups import is_group_dot
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.bulk.roles import Supplier
from naiad.gpu.passes.loops import trip_count
from naiad.gpu.passes.rings.delaying import find_delay
from naiad.gpu.passes.rings.flattening import Opening, flatten_loops
from naiad.gpu.passes.rings.run_ahead import (
    Fetch,
    after_last_use,
    fetchable,
    loads_of_group_dots,
    stages_of,
    steadiness,
    transposes_first,
)
from naiad.gpu.passes.rings.streams import Stream, open_channel, start_loads
from naiad.ir import Builder, Function, Op, Region, Value, ops
from naiad.ir.idioms import against, like, with_number
from naiad.ir.origins import pointer_origins
from naiad.ir.remarks import describe
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32


def pipeline(function: Function, isa: Isa, threads: Threads, num_stages: int) -> None:
    loops = [op for op in function.body.walk() if type(op) is ops.For]
    if not loops:
        return
    origins, supplier = pointer_origins(function), Supplier(function, isa, threads)
    pipelines = {}
    for loop in loops:
        stages, supplied = max(stages_of(loop, num_stages), 1), supplier.loads.get(loop, [])
        loads = fetchable(loop, steadiness(function, loop, origins), isa) if stages > 1 else []
        if loads or supplied:
            own = [load for load in loads if load not in supplied]
            pipelines[loop] = _Pipeline(loop, own, supplier, stages, isa, threads)
    openings: list[Opening] = []

    def rule(op: Op, b: Builder) -> Sequence[Value] | None:
        if op is supplier.first:
            b.region.ops.append(supplier.meeting)
        return pipelines[op].build(b, openings) if type(op) is ops.For and op in pipelines else None

    if pipelines:
        rewrite(function.body, rule)
        supplier.place_rings()
        flatten_loops(function, openings)


class _Supply(NamedTuple):
    loads: list[async_ops.BoxLoad]
    lag: int
    rings: list[Value]
    channel: Value


class _Pipeline:
    def __init__(
        self,
        loop: ops.For,
        loads: list[Fetch],
        supplier: Supplier,
        stages: int,
        isa: Isa,
        threads: Threads,
    ) -> None:
        self.loop, self.setup = loop, Builder(Region(), loop.location)
        supplied = supplier.loads.get(loop, [])
        direct = [op for op in loads_of_group_dots(loop, isa, threads) if op in (*loads, *supplied)]
        if transposes_first(loop, isa, threads):
            direct = []  # No dot outlives its trip then, and the copy takes the last stage's room.
        dots = [op for op in loop.body.ops if is_group_dot(op, isa, threads)]
        # Registers make up the last stage of the copies that pass through them.
        bypass = any(type(load) is gpu.Load and load.direct for load in loads)
        self.slots = stages if direct or bypass else stages - 1
        if isa.staging:
            # Such a copy ends within the trip that starts it, so more slots would hide nothing.
            self.slots = min(self.slots, 2)
        self.distance = max(self.slots - 1, 1)
        self.delay = find_delay(loop, direct, isa, threads) if stages > 1 else None
        if self.delay:
            describe(self.delay.dot, "delayed by a trip, to run beside the work on the next tile")
        # Producers would get their slots back late, so only for dots that nothing waits for.
        accumulates = not self.delay and all(dot.result in loop.body.yields for dot in dots)
        #: The dot after which those of the trip before must be complete, if any may be left running.
        self.first_dot = None
        if direct and stages > 1 and (accumulates or not supplied):
            self.first_dot = dots[0]
        self.streams: list[Stream] = []
        self.supplies: list[_Supply] = []
        late = self.delay.load if self.delay else None
        for lag in (0, 1):
            members = [op for op in loads if (op is late) == lag]
            if copied := [op for op in members if type(op) is gpu.Load]:
                tiles = (load.result for load in copied)
                rings = [
                    self.setup.emit(gpu.Allocate(self.slots, t.element, t.shape)) for t in tiles
                ]
                self.streams.append(Stream(loop, copied, lag, rings))
            if own := [op for op in members if type(op) is async_ops.BoxLoad]:
                channel, rings = open_channel(self.setup, own, self.slots)
                self.streams.append(Stream(loop, own, lag, rings, channel))
        # Tiles that are last used together are handed back together.
        together: dict[int, list[async_ops.BoxLoad]] = defaultdict(list)
        for load in supplied:
            together[-1 if load is late else after_last_use(loop.body, [load.result])].append(load)
        for number, theirs in enumerate(together.values()):
            channel, rings = supplier.channel_for(theirs, stages, number)
            self.supplies.append(_Supply(theirs, int(late in theirs), rings, channel))
        self.copied = [stream for stream in self.streams if not stream.channel]
        self.received: list[Stream | _Supply] = [s for s in self.streams if s.channel]
        self.received += self.supplies

    def build(self, b: Builder, openings: list[Opening]) -> Sequence[Value]:
        loop, count = self.loop, len(self.loop.results)
        b.region.ops += self.setup.region.ops
        trips, begun = trip_count(b, loop), len(b.region.ops)
        states = [stream.first_state() for stream in self.streams]
        for trip in range(self.distance):
            states = self.fetch(b, states, trips, trip, b.constant(trip, i32), in_loop=False)
        prologue = b.region.ops[begun:]
        first, last = b.constant(0, i32), b.constant(self.slots - 1, i32)
        inits = [trips, first, last, *(value for state in states for value in state)]
        self.rebuild_body([Value(value.type) for value in inits], trips)
        if self.delay:
            inits.append(like(b, self.delay.dot.a, 0))
        results = list(b.append(dataclasses.replace(loop, inits=(*loop.inits, *inits))))
        self.finish(b, results, trips, results[count + 1] if self.delay else first)
        if self.streams:
            openings.append(Opening(self.setup.region.ops, prologue, b.region.ops[-1]))
        return results[:count]

    def fetch(
        self,
        b: Builder,
        states: list[list[Value]],
        trips: Value,
        trip: int,
        slot: Value,
        in_loop: bool,
    ) -> list[list[Value]]:
        """Start the loads that the trip with this number among the next `trips` will read."""
        following = []
        for stream, state in zip(self.streams, states, strict=True):
            if (own := trip - stream.lag) >= 0:
                exists, place = against(b, "gt", trips, own), slot
                if stream.channel:
                    # In the loop, the cursor has moved past this trip's slot.
                    place = b.emit(async_ops.Peek(stream.channel, trip - 1 if in_loop else own))
                state = stream.fetch(b, state, exists, place, in_loop)
            following.append(state)
        if self.copied:
            b.append(gpu.Commit())
        return following

    def wait_for_copies(self, b: Builder, slot: Value, pending: int) -> dict[Op, Value]:
        if not self.copied:
            return {}
        rings = tuple(ring for stream in self.copied for ring in stream.rings)
        loads = (load for stream in self.copied for load in stream.loads)
        return dict(zip(loads, b.append(gpu.Wait(rings, slot, pending)), strict=True))

    def rebuild_body(self, arguments: list[Value], trips: Value) -> None:
        body = self.loop.body
        remaining, slot, free_slot, *flat = arguments
        supply = iter(flat)
        states = [[next(supply) for _ in stream.originals] for stream in self.streams]
        refill, head, tail = (Builder(Region(), self.loop.location) for _ in range(3))
        is_later = head.compare("ne", remaining, trips)
        if self.first_dot:
            refill.append(async_ops.Settle())
        states = self.fetch(refill, states, remaining, self.distance, free_slot, in_loop=True)
        view_of = self.wait_for_copies(head, slot, self.distance - 1)
        frees = []
        for source in self.received:
            views, place = _receive(head, source, is_later if source.lag else None)
            view_of.update(zip(source.loads, views, strict=True))
            if isinstance(source, _Supply) and self.first_dot:
                before = refill.emit(async_ops.Peek(source.channel, -2))
                refill.append(async_ops.Free(source.channel, before, enabled=is_later))
            elif isinstance(source, _Supply):
                frees.append(
                    async_ops.Free(source.channel, place, views, is_later if source.lag else None)
                )

        def read(op: Op, b: Builder) -> Value | None:
            if op not in view_of:
                return None
            for source in self.supplies:
                if op is source.loads[-1]:
                    reserved = b.emit(async_ops.Reserve(source.channel))
                    start_loads(b, source.loads, source.rings, source.channel, reserved)
            tile = b.emit(gpu.Read(view_of[op]))
            if type(op) is gpu.Load and op.mask and op.other:
                return b.select(op.mask, tile, op.other)
            return tile

        rewrite(body, read)
        b = Builder(body, self.loop.location)
        following = with_number(b, "add", slot, 1)
        following = b.select(against(b, "eq", following, self.slots), like(b, slot, 0), following)
        body.arguments += arguments
        body.yields += (with_number(b, "sub", remaining, 1), following, slot)
        body.yields += tuple(value for state in states for value in state)
        if self.delay:
            self.delay.apply(is_later)
        for free in frees:
            free.location = self.loop.location
            body.ops.insert(after_last_use(body, free.views), free)
        tail.append(gpu.Release(tuple(view_of.values())))
        earliest = 0  # A release before the refill would cost a barrier, though of another slot.
        if self.first_dot:
            late = [op for op in body.ops if type(op) is async_ops.OptionalDot]
            after = body.ops.index(late[0] if late else self.first_dot) + 1
            body.ops[after:after] = refill.region.ops
            earliest = after + len(refill.region.ops)
        else:
            (head if self.slots > 1 else tail).region.ops += refill.region.ops
        end = max(after_last_use(body, view_of.values()), earliest)
        body.ops = [*head.region.ops, *body.ops[:end], *tail.region.ops, *body.ops[end:]]

    def finish(self, b: Builder, results: list[Value], trips: Value, slot: Value) -> None:
        # The copies that ran past the end still write their zeros.
        view_of = self.wait_for_copies(b, slot, 0)
        ran, frees = against(b, "ne", trips, 0), []
        for source in self.received:
            if source.lag:
                views, place = _receive(b, source, ran)
                view_of.update(zip(source.loads, views, strict=True))
                if isinstance(source, _Supply):
                    frees.append(async_ops.Free(source.channel, place, views, ran))
            elif isinstance(source, _Supply) and self.first_dot:
                place = b.emit(async_ops.Peek(source.channel, -1))
                frees.append(async_ops.Free(source.channel, place, enabled=ran))
        if self.delay:
            view = view_of[self.delay.load]
            results[self.delay.position] = self.delay.finish(b, results, view, ran)
        for free in frees:
            b.append(free)
        if self.received or self.delay:
            b.append(gpu.Release(tuple(view_of.values())))


def _receive(
    b: Builder, source: Stream | _Supply, enabled: Value | None
) -> tuple[tuple[Value, ...], Value]:
    assert source.channel
    slot = b.emit(async_ops.Receive(source.channel, enabled))
    return b.append(gpu.Wait(tuple(source.rings), slot, pending=None)), slot
