"""Waits for each group dot as late as possible.

Dots complete in order. A forward walk keeps those in flight, and waits before the first op that
needs one's result or registers, before control flow with dots of its own, and at a region's end. A
result that only becomes the next dot's accumulator needs no wait. In a loop that says where the
earlier trips must have settled, such dots also stay in flight from one trip into the next.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.async_ops import GroupDot
from naiad.gpu.passes.bulk.roles import is_producers
from naiad.ir import Builder, Function, Op, Region, Value, ops
from naiad.ir.queries import count_uses, defined_values, uses

_MARKED = (GroupDot, async_ops.Settle)
#: A chain of dots would otherwise hold the staged operands of all its links at once.
_MOST_STAGED_BYTES = 32 << 10
#: Lowering can cut a block only where no dot is in flight.
_MOST_FLYING = 16


@dataclass
class _Flight:
    #: The result, unless another dot has taken it over.
    value: Value | None
    held: list[Value]
    is_earlier_trips: bool = False
    #: Whether an earlier dot has given its result meanwhile.
    is_overlapped: bool = False


def await_dots(function: Function) -> None:
    if any(isinstance(op, _MARKED) for op in function.body.walk()):
        _Scan(function.body, count_uses(function.body), []).run()


def _is_asynchronous(op: Op) -> bool:
    return type(op) is GroupDot and not op.precise_every


def _lasting(dot: GroupDot) -> list[Value]:
    """The operands as they are known outside the loop: for a view, its buffer."""
    return [buffer.result if (buffer := gpu.buffer_of(v)) else v for v in (dot.a, dot.b)]


def _carried_dots(loop: ops.For, counts: Counter[Value]) -> list[GroupDot]:
    """The last dots of a trip that may outlive it."""
    body = loop.body
    if not any(type(op) is async_ops.Settle for op in body.ops):
        return []
    dots, inside = [op for op in body.ops if type(op) is GroupDot], defined_values(body)
    accumulators = {dot.acc for dot in dots if _is_asynchronous(dot)}

    def outlives(dot: GroupDot) -> bool:
        value = dot.result
        if not _is_asynchronous(dot) or not inside.isdisjoint(_lasting(dot)) or counts[value] != 1:
            return False
        value = loop.carried[body.yields.index(value)] if value in body.yields else value
        return value in accumulators and counts[value] == 1

    return list(takewhile(outlives, reversed(dots)))[::-1]


class _Scan:
    def __init__(self, region: Region, counts: Counter[Value], carried: Sequence[GroupDot]) -> None:
        self.region, self.counts, self.carried = region, counts, carried
        self.b = Builder(region)
        self.flying = [_Flight(None, _lasting(dot), is_earlier_trips=True) for dot in carried]
        self.staged: set[gpu.Allocate] = set()
        self.frees: list[async_ops.Free] = []
        #: Whether the slots that are acquired from here on are those of earlier trips.
        self.is_settled = False

    def run(self) -> None:
        pending, self.region.ops = self.region.ops, []
        for op in pending:
            self.b.location = op.location
            self.visit(op)
        self.wait(len(self.flying) - len(self.carried))

    def visit(self, op: Op) -> None:
        if type(op) is async_ops.Settle:
            self.is_settled = True
            self.wait(sum(flight.is_earlier_trips for flight in self.flying))
        elif type(op) is async_ops.Free:
            self.frees.append(op)
            self.free()
        elif any(isinstance(each, _MARKED) for region in op.regions for each in region.walk()):
            self.wait(len(self.flying))
            self.control_flow(op)
        else:
            if type(op) is gpu.Allocate and op.slots > 1:
                self.wait(len(self.flying))  # The new ring can then take the memory of the old.
            elif self.has_no_room_for(op):
                self.wait(len(self.flying))
            elif type(op) is gpu.Acquire and not self.is_settled and not is_producers(op):
                self.wait_for_readers(gpu.buffer_of(op.ring))
            if type(op) is gpu.Allocate and op.slots == 1:
                self.staged.add(op)
            self.wait_for(op)
            self.region.ops.append(op)
            if type(op) is GroupDot and _is_asynchronous(op):
                self.flying.append(_Flight(op.result, [op.a, op.b]))

    def control_flow(self, op: Op) -> None:
        carried = _carried_dots(op, self.counts) if type(op) is ops.For else []
        for region in op.regions:
            _Scan(region, self.counts, carried).run()
        self.region.ops.append(op)
        for dot in carried:
            yields = op.regions[0].yields
            is_running = dot.result in yields
            result = op.results[yields.index(dot.result)] if is_running else None
            self.flying.append(_Flight(result, _lasting(dot)))
        self.wait(len(self.flying))

    def has_no_room_for(self, op: Op) -> bool:
        if type(op) is gpu.Allocate:
            return self.staged_bytes() > _MOST_STAGED_BYTES
        return type(op) is GroupDot and len(self.flying) >= _MOST_FLYING + len(self.carried)

    def staged_bytes(self) -> int:
        """Of the buffers that this region has filled for the dots in flight."""
        held = {gpu.buffer_of(value) for flight in self.flying for value in flight.held}
        return sum(buffer.total_bytes for buffer in self.staged.intersection(held))

    def wait_for_readers(self, ring: gpu.Allocate | None) -> None:
        flights = enumerate(self.flying, 1)
        self.wait(max((k for k, f in flights if ring in map(gpu.buffer_of, f.held)), default=0))

    def wait_for(self, op: Op) -> None:
        if not self.flying:
            return
        needed, count = set(uses(op)), 0
        for position, flight in enumerate(self.flying, 1):
            if type(op) is GroupDot and _is_asynchronous(op):
                if flight.value and flight.value is op.acc and self.counts[op.acc] == 1:
                    flight.value = None
                is_needed = flight.value in needed
            else:
                registers = (value for value in flight.held if not gpu.buffer_of(value))
                is_needed = type(op) is GroupDot or not needed.isdisjoint(
                    [flight.value, *registers]
                )
            count = position if is_needed else count
        self.wait(count)

    def wait(self, count: int) -> None:
        """Wait for the oldest `count` dots. Their values change hands, so no use needs an update."""
        if count <= 0:
            return
        done, self.flying = self.flying[:count], self.flying[count:]
        wanted = tuple(flight.value for flight in done if flight.value)
        started = []
        for value in wanted:
            source = value.producer
            assert source
            started.append(Value(value.type, source))
            source.results = tuple(
                started[-1] if each is value else each for each in source.results
            )
        held = tuple(dict.fromkeys(value for flight in done for value in flight.held))
        self.b.append(wait := async_ops.GroupWait(tuple(started), held, len(self.flying)))
        wait.overlaps = any(flight.is_overlapped for flight in done)
        for flight in self.flying:
            flight.is_overlapped |= bool(wanted) and bool(self.region.arguments)
        wait.results = wanted
        for value in wanted:
            value.producer = wait
        self.free()

    def free(self) -> None:
        """Hand back the slots that no dot reads any more."""
        busy = {gpu.slot_of(value) for flight in self.flying for value in flight.held}
        self.region.ops += (free for free in self.frees if busy.isdisjoint(free.views))
        self.frees = [free for free in self.frees if not busy.isdisjoint(free.views)]
