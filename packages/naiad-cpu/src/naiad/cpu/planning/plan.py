"""Decides which tiles exist in memory, and for how long.

Most tiles never do. An elementwise op or a change of shape is a *formula*, which is computed inside
the loop of each op that reads it. A tile is *stored* in the arena only if its op has no formula, if
a reader needs it whole, or if it is costly and would be computed more than once. A loaded tile is
not even copied: its readers use the tensor's own memory, unless a write may come in between.

One backward walk does this. Each op that emits a loop tells its operands how it will read them, and
a formula that is not stored passes those reads on to its own operands.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from naiad.cpu.ops import Pack, PackedDot
from naiad.cpu.planning.costs import Costs, is_formula, is_regrouping
from naiad.cpu.planning.lookahead import choose_prefetches, find_streams
from naiad.cpu.planning.tails import Tails, keeps_rows
from naiad.cpu.planning.timeline import Timeline
from naiad.cpu.preparing.origins import UNCHECKED, Origin, track_origins
from naiad.ir import Effect, Function, Op, Region, Value, ops
from naiad.ir.addresses import Box, find_box
from naiad.ir.addresses.views import long_axes
from naiad.ir.origins import as_origins, may_overlap, pointer_roots

# A shorter row is cheaper to gather by lane than to describe as a box.
_SHORTEST_ROW = 8


class Need(IntEnum):
    """How a reader gets at a tile. Each asks more of it than the one before."""

    RARE = 0  # A few elements, or all of them on a path that is seldom taken.
    VECTORS = 1  # Aligned vectors along its rows.
    ELEMENTS = 2  # Any elements.
    STRIDED = 3  # Its address and strides.
    DENSE = 4  # Its address, in the arena and without gaps.


class Read(NamedTuple):
    time: int
    need: Need
    #: Whether the reader's loop reads each element once, at the index that it is working on.
    in_step: bool = False
    #: Whether the tile is broadcast on the way.
    repeated: bool = False
    #: The edge past which the reader's rows stop.
    edge: Value | None = None


@dataclass
class Plan:
    timeline: Timeline
    costs: Costs
    origins: dict[Op, Origin]
    #: The formulas that are stored by a loop of their own.
    stored: set[Value] = field(default_factory=set)
    #: Stored formulas that the loop at a time computes along the way, instead of their own.
    passengers: dict[int, list[Value]] = field(default_factory=lambda: defaultdict(list))
    #: When the memory of each tile that has any is last needed.
    last_read: dict[Value, int] = field(default_factory=dict)
    #: The most that any reader asks of each loaded tile.
    needs: dict[Value, Need] = field(default_factory=dict)
    #: Tiles that are computed straight into the carried tile that they will become.
    homes: dict[Value, Value] = field(default_factory=dict)
    boxes: dict[Op, Box | None] = field(default_factory=dict)
    #: Stores that overwrite a tile while they read it from the same place.
    in_place: set[Op] = field(default_factory=set)
    #: For a load, the pairs of arguments whose storages must be apart if it is not to be copied.
    apart: dict[Op, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    #: The edge at which an op's rows stop, and how to find each such edge.
    stops: dict[Op, Value] = field(default_factory=dict)
    edges: dict[Value, Box] = field(default_factory=dict)
    #: The accesses whose next tiles an op fetches as it goes.
    prefetches: dict[Op, list[ops.Access]] = field(default_factory=dict)
    #: The loaded rows whose readers prefetch just ahead of themselves.
    streams: set[Value] = field(default_factory=set)

    def lane_origins(self, access: Op) -> Value | None:
        """The tile of each lane's origin, if they may differ."""
        origin = self.origins[access]
        return origin if isinstance(origin, Value) and origin.shape else None

    def cost_of_loop(self, op: Op, *tiles: Value) -> int:
        """Roughly the instructions for one vector in the loop of `op`, which reads `tiles`."""
        passengers = self.passengers.get(self.timeline.time[op], ())
        return sum(map(self.costs.of, {*tiles, *passengers}))


def make_plan(function: Function, granule: int) -> Plan:
    """`granule` is a multiple of every loop's lanes."""
    planner = _Planner(function, granule)
    planner.visit(function.body, Read(0, Need.VECTORS))
    planner.plan.prefetches = choose_prefetches(function, planner.plan)
    planner.plan.streams = find_streams(function, planner.plan)
    return planner.plan


def is_lanewise(op: ops.Access) -> bool:
    """Whether the access is made one lane at a time, with no tile in between."""
    volatile = type(op) is ops.Load and op.volatile
    return volatile or isinstance(op, ops.Atomic) or op.pointer.type.size == 1


class _Planner:
    def __init__(self, function: Function, granule: int) -> None:
        self.function = function
        roots = pointer_roots(function)
        self.possible = {value: as_origins(found) for value, found in roots.items()}
        origins = track_origins(function, roots)
        self.timeline = Timeline(function.body)
        self.costs = Costs(function)
        self.tails = Tails(function, granule)
        self.plan = Plan(self.timeline, self.costs, origins)
        self.reads: dict[Value, set[Read]] = defaultdict(set)
        self.yielded: set[Value] = set()
        self.clocks = [self.timeline.time[o] for o in function.body.walk() if type(o) is ops.Clock]
        #: The ops that may change memory, in order. Stores to the same tensors share a list.
        self.writes: dict[object, list[Op]] = defaultdict(list)
        for op in function.body.walk():
            if type(op) is ops.Store:
                origin = origins[op] if isinstance(origins[op], int) else None
                self.writes[self.possible[op.pointer], origin].append(op)
            elif not op.regions and op.effects & (Effect.WRITE | Effect.ORDER):
                self.writes[None].append(op)

    def is_timed(self, op: Op, reads: set[Read]) -> bool:
        """Whether a clock is read between arithmetic and a reader, which must then not do it."""
        if not self.clocks or not isinstance(op, ops.Elementwise):
            return False
        now, last = self.timeline.time[op], max(read.time for read in reads)
        matters = op.result.element.is_float or not self.costs.is_cheap(op.result)
        following = next((clock for clock in self.clocks if clock > now), last)
        return matters and following < last

    def read(self, value: Value | None, how: Read) -> None:
        if value and value.shape:
            self.reads[value].add(how)

    def visit(self, region: Region, yields: Read) -> None:
        for value in region.yields:
            self.read(value, yields._replace(time=self.timeline.time[region]))
        for op in reversed(region.ops):
            now = self.timeline.time[op]
            if op.results and op.results[0].shape and is_formula(op):
                self.visit_formula(op, now)
                continue
            for result in op.results:
                self.note_lifetime(result)
            if isinstance(op, ops.Access):
                self.visit_access(op, now)
            elif isinstance(op, ops.For | ops.While):
                self.visit_loop(op, now)
            else:
                for nested in reversed(op.regions):
                    self.visit(nested, Read(now, Need.VECTORS))
                self.visit_other(op, now)

    def note_lifetime(self, value: Value) -> int:
        if not value.shape:
            return 0
        ends = [self.timeline.needed_until(value, read.time) for read in self.reads[value]]
        born = self.timeline.finish[value.producer] if value.producer else 0
        last = self.plan.last_read[value] = max([born, *ends])
        return last

    def stop_at(self, op: Op, edge: Value | None) -> Value | None:
        """Let the rows of `op` stop at `edge`, provided that it is known by then."""
        if edge is None or self.timeline.defined[edge] >= self.timeline.time[op]:
            return None
        self.plan.stops[op] = edge
        self.plan.edges[edge] = self.tails.edges[edge]
        return edge

    def common_edge(self, value: Value) -> Value | None:
        edges = {read.edge for read in self.reads[value]}
        return edges.pop() if len(edges) == 1 else None

    # Formulas

    def visit_formula(self, op: Op, now: int) -> None:
        value = op.result
        reads = self.reads[value]
        if value in self.plan.edges:
            for sampled in self.plan.edges[value].sampled:
                self.read(sampled, Read(now, Need.RARE))
        if reads and self.must_store(op, value, reads):
            self.note_lifetime(value)
            edge = self.stop_at(op, self.common_edge(value))
            reads = {Read(self.time_to_store(value, now, edge), Need.VECTORS, True, False, edge)}
        if reads and not isinstance(op, ops.Elementwise):
            reads = {self.through_move(op, read) for read in reads}
        for operand in op.operands:
            if operand.shape:
                self.reads[operand] |= reads

    def must_store(self, op: Op, value: Value, reads: set[Read]) -> bool:
        if value in self.costs.too_deep or value in self.yielded or self.is_timed(op, reads):
            return True
        if any(read.need >= Need.STRIDED for read in reads):
            return True
        if self.costs.is_cheap(value) or not isinstance(op, ops.Elementwise):
            return False
        usual = [read for read in reads if read.need is not Need.RARE]
        return len({read.time for read in usual}) > 1 or any(
            read.repeated or self.timeline.repeats(value, read.time) for read in usual
        )

    def time_to_store(self, value: Value, now: int, edge: Value | None) -> int:
        """Ride along with the first reader if its loop covers the same elements."""
        first = min(read.time for read in self.reads[value])
        earliest = {read for read in self.reads[value] if read.time == first}
        together = self.timeline.regions[first] is self.timeline.regions[now]
        suits = earliest == {Read(first, Need.VECTORS, True, False, edge)}
        # A combiner runs inside its op's loop, when only a part of the tile has been computed.
        around = {op for read in self.reads[value] for op in self.timeline.loops[read.time]}
        too_soon = any(self.timeline.time[op] == first for op in around)
        alone = value in self.yielded or value in self.costs.too_deep
        timed = any(now < clock < first for clock in self.clocks)
        if together and suits and not (alone or too_soon or timed):
            self.plan.passengers[first].append(value)
            return first
        self.plan.stored.add(value)
        return now

    def through_move(self, op: Op, read: Read) -> Read:
        """What a read of a broadcast, reshape, slice or transpose asks of its source."""
        if type(op) is ops.Iota:
            return read
        if is_regrouping(op):
            return Read(read.time, Need.DENSE)
        need = read.need
        if need is Need.VECTORS and isinstance(op, ops.Slice | ops.Transpose):
            need = Need.ELEMENTS
        repeated = read.repeated or type(op) is ops.Broadcast
        return Read(read.time, need, False, repeated, read.edge if keeps_rows(op.result) else None)

    # Ops that emit their own loops

    def visit_other(self, op: Op, now: int) -> None:
        usual = Read(now, Need.VECTORS)
        match op:
            case ops.Reduce():
                edge = self.stop_at(op, self.tails.edge_of(op))
                usual = Read(now, Need.VECTORS, True, False, edge)
            case PackedDot(a=a, panels=panels, acc=acc):
                self.read(a, Read(now, Need.STRIDED))
                self.read(panels, Read(now, Need.DENSE))
                # The micro-kernel would repeat the formula for each of its rows.
                need = Need.ELEMENTS if self.costs.is_cheap(acc) else Need.STRIDED
                self.read(acc, Read(now, need, True))
                return
            case ops.Gather(source=source, indices=indices):
                self.read(source, Read(now, Need.STRIDED))
                self.read(indices, usual)
                return
            case ops.Transpose():
                usual = Read(now, Need.STRIDED)
            case ops.Print():
                usual = Read(now, Need.DENSE)
            case ops.Map(pack=pack) if pack > 1:
                usual = Read(now, Need.DENSE)
            case Pack() | ops.Scan():
                usual = Read(now, Need.ELEMENTS)
        for operand in op.operands:
            self.read(operand, usual)

    def visit_loop(self, op: ops.For | ops.While, now: int) -> None:
        own = [value for value in op.body.yields if value.producer in self.timeline.time]
        own = [v for v in own if self.timeline.regions[self.timeline.defined[v]] is op.body]
        self.yielded.update(own)
        for region in reversed(op.regions):
            self.visit(region, Read(now, Need.VECTORS))
        for carried, value, init in zip(op.carried, op.body.yields, op.inits, strict=True):
            self.read(init, Read(now, Need.VECTORS))
            if value in own and value not in self.plan.homes and self.can_replace(carried, value):
                self.plan.homes[value] = carried

    def can_replace(self, carried: Value, value: Value) -> bool:
        """Whether `value` can overwrite `carried` while it is being computed."""
        if value not in self.plan.stored and type(value.producer) is not PackedDot:
            return False
        now = self.timeline.defined[value]
        return all(r.time < now or (r.time == now and r.in_step) for r in self.reads[carried])

    def visit_access(self, op: ops.Access, now: int) -> None:
        shadow = self.plan.lane_origins(op)
        if is_lanewise(op):
            for operand in (*op.operands, shadow):
                # A scalar loop is no place for a costly formula.
                costly = operand and operand.element.is_float and not self.costs.is_cheap(operand)
                self.read(operand, Read(now, Need.STRIDED if costly else Need.VECTORS))
            return
        box = self.plan.boxes[op] = None if shadow else _widest_box(op)
        for operand in (op.pointer, op.mask, shadow):
            self.read(operand, Read(now, Need.RARE if box else Need.VECTORS))
        for sampled in box.sampled if box else ():
            self.read(sampled, Read(now, Need.RARE))
        if type(op) is ops.Store:
            edge = self.stop_at(op, self.tails.edge_of(op))
            self.read(op.value, Read(now, Need.VECTORS, True, False, edge))
        elif type(op) is ops.Load:
            self.stop_at(op, self.common_edge(op.result))
            needs = {read.need for read in self.reads[op.result]}
            need = Need.VECTORS if needs == {Need.VECTORS} else max({Need.ELEMENTS, *needs})
            self.plan.needs[op.result] = Need.DENSE if self.is_overwritten(op, now) else need

    def is_overwritten(self, load: ops.Load, now: int) -> bool:
        """Whether the memory of a loaded tile may change before its last read is over."""
        time, last = self.timeline.time, self.plan.last_read[load.result]
        # The first write of each list decides for the rest of it.
        firsts = [
            writes[first]
            for writes in self.writes.values()
            if (first := bisect_right(writes, now, key=time.__getitem__)) < len(writes)
        ]
        for write in sorted((op for op in firsts if time[op] <= last), key=time.__getitem__):
            if type(write) is not ops.Store:
                return True
            origins = self.possible[load.pointer], self.possible[write.pointer]
            if not may_overlap(self.function, *origins):
                continue
            source, target = self.plan.origins[load], self.plan.origins[write]
            known = {source, target} - {UNCHECKED}
            if isinstance(source, int) and isinstance(target, int) and len(known) == 2:
                self.plan.apart[load].append((source, target))
                continue
            final = [read for read in self.reads[load.result] if read.time == last]
            same_place = write.pointer is load.pointer and time[write] == last
            if not (same_place and final and all(read.in_step for read in final)):
                return True
            self.plan.in_place.add(write)
        return False


def _widest_box(op: ops.Access) -> Box | None:
    axes = tuple(long_axes(op.pointer.shape))
    box = find_box(op.pointer, op.mask, axes)
    if box is None and len(axes) > 1 and op.pointer.shape[axes[-1]] >= _SHORTEST_ROW:
        return find_box(op.pointer, op.mask, axes[-1:])
    return box
