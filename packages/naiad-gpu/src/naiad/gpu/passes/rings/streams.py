"""The ways in which a pipelined loop's rings get filled."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.passes.bulk.boxing import panel_buffer
from naiad.gpu.passes.rings.run_ahead import Fetch, addresses_of, slice_for
from naiad.ir import Builder, Op, Value, ops
from naiad.ir.cloning import clone_op
from naiad.ir.idioms import both, remade
from naiad.ir.types import u64


def open_channel(
    b: Builder, loads: Sequence[async_ops.BoxLoad], slots: int, supplied: bool = False
) -> tuple[Value, list[Value]]:
    """A channel, and a ring for each load."""
    count = 1 << ((slots << supplied) - 1).bit_length()
    signals = b.emit(gpu.Allocate(1, u64, (count,)))
    channel = b.emit(async_ops.Channel(signals, slots, len(loads), supplied))
    return channel, [b.emit(panel_buffer(slots, op.result.type, op.axes[0])) for op in loads]


def start_loads(
    b: Builder,
    loads: Sequence[Op],
    rings: Sequence[Value],
    channel: Value,
    slot: Value,
    enabled: Value | None = None,
    is_early: bool = False,
) -> None:
    views, location = [b.emit(gpu.Acquire(ring, slot)) for ring in rings], b.location
    for load, view in zip(loads, views, strict=True):
        b.location = load.location
        given = {"view": view, "channel": channel, "slot": slot, "enabled": enabled}
        b.append(remade(load, async_ops.BulkLoad, **given, is_early=is_early))
    b.location = location


class Stream:
    """Loads that run ahead together, by threads' own copies or through a `channel`.

    With a `lag` of 1, each trip reads what the trip before it would have loaded.
    """

    def __init__(
        self,
        loop: ops.For,
        loads: Sequence[Fetch],
        lag: int,
        rings: Sequence[Value],
        channel: Value | None = None,
    ) -> None:
        self.loop, self.loads, self.lag, self.rings, self.channel = loop, loads, lag, rings, channel
        needed = slice_for(loop, (value for load in loads for value in addresses_of(load)))
        assert needed
        self.ahead, self.positions = needed
        self.originals = [loop.index, *(loop.carried[position] for position in self.positions)]
        self.following = [loop.body.yields[position] for position in self.positions]

    def first_state(self) -> list[Value]:
        return [self.loop.start, *(self.loop.inits[position] for position in self.positions)]

    def fetch(
        self, b: Builder, state: list[Value], exists: Value, slot: Value, in_loop: bool
    ) -> list[Value]:
        """Start the copies for the trip that has `state`, and give the state of the next one."""
        copies = dict(zip(self.originals, state, strict=True))
        for op in self.ahead:
            copy = clone_op(op, copies)
            if type(copy) is gpu.Load:
                _restrict(b, copy, exists)
            b.region.ops.append(copy)
        if self.channel:
            loads = [clone_op(load, copies) for load in self.loads]
            start_loads(b, loads, self.rings, self.channel, slot, exists, is_early=in_loop)
        else:
            views, location = [b.emit(gpu.Acquire(ring, slot)) for ring in self.rings], b.location
            for load, view in zip(self.loads, views, strict=True):
                b.location = load.location
                start = remade(load, gpu.Copy, view=view)
                start.map_operands(lambda value: copies.get(value, value))
                _restrict(b, start, exists)
                b.append(start)
            b.location = location
        following = (copies.get(value, value) for value in self.following)
        return [b.binary("add", state[0], self.loop.step), *following]


def _restrict(b: Builder, access: gpu.Spread, exists: Value) -> None:
    access.mask = both(b, access.mask, b.broadcast(exists, access.pointer.shape))
