"""Gives the box loads that no loop has pipelined a channel each, and starts all channels.

Such a load starts where it is written, and is awaited as late as possible, so that what follows it
can start its own loads first.
"""

from __future__ import annotations

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.passes.bulk.storing import orders_memory
from naiad.gpu.passes.rings.run_ahead import after_last_use
from naiad.gpu.passes.rings.streams import open_channel, start_loads
from naiad.ir import Builder, Function, Op, Region, Value, ops
from naiad.ir.queries import uses, within
from naiad.ir.rewriting import take_over
from naiad.ir.types import i32


def open_channels(function: Function) -> None:
    opened: list[Op] = []
    _visit(function.body, opened)
    body, maps = function.body, (op for op in function.body.walk() if type(op) is async_ops.Map)
    lasting = [op.staging for op in maps if op.staging]
    if channels := [op for op in opened if type(op) is async_ops.Channel]:
        top = Builder(Region(ops=opened), function.location)
        top.append(async_ops.StartChannels(tuple(op.result for op in channels)))
        top.append(ops.Barrier())
        body.ops[1:1] = top.region.ops
        lasting += [op.signals for op in channels]
    if lasting:
        Builder(body, function.location).append(async_ops.Keep(tuple(dict.fromkeys(lasting))))


def _visit(region: Region, opened: list[Op]) -> None:
    for op in list(region.ops):
        for nested in op.regions:
            _visit(nested, opened)
        if type(op) is async_ops.BoxLoad:
            _load_alone(region, op)
    for op in list(region.ops):
        if type(op) is async_ops.Channel:
            for member in (op.signals.producer, op):
                assert member
                region.ops.remove(member)
                opened.append(member)


def _load_alone(region: Region, load: async_ops.BoxLoad) -> None:
    start, finish = (Builder(Region(), load.location) for _ in range(2))
    channel, rings = open_channel(start, [load], slots=1)
    start_loads(start, [load], rings, channel, start.constant(0, i32))
    slot = finish.emit(async_ops.Receive(channel))
    view = finish.emit(gpu.Wait(tuple(rings), slot, pending=None))
    finish.region.ops.append(take_over(gpu.Read(view), load))
    first = region.ops.index(load)
    later = region.ops[first + 1 :]
    needed = next((k for k, op in enumerate(later) if _needs(op, load.result)), len(later))
    region.ops[first:] = [*start.region.ops, *later[:needed], *finish.region.ops, *later[needed:]]
    release = gpu.Release((view,))
    release.location = load.location
    region.ops.insert(after_last_use(region, [view]), release)


def _needs(op: Op, tile: Value) -> bool:
    """Whether `op` uses the tile, or might let the memory that it comes from change."""
    writes = (
        isinstance(each, ops.Store | ops.Atomic) or orders_memory(each) for each in within(op)
    )
    return tile in uses(op) or any(writes)
