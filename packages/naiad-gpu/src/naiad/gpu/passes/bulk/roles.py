"""Warp specialisation: extra warps start the bulk loads of `warp_specialize=True` loops.

`Supplier` chooses the loads, which the pipeliner sends through supplied channels. `split_roles`
then makes two copies of the kernel. The producer's keeps those loads and the scalars and control
flow that they need, and the consumer's everything else. The producer begins when the consumers
reach the first such loop, and runs ahead from loop to loop as far as the rings allow.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.groups import GroupProduct, product_for
from naiad.gpu.layouts.linear import log2
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.bulk.storing import Rivals, orders_memory
from naiad.gpu.passes.rings.streams import open_channel
from naiad.ir import Builder, Effect, Function, Op, Region, Value, logs, ops
from naiad.ir.cloning import clone_region
from naiad.ir.origins import may_overlap
from naiad.ir.passes import eliminate_dead_code
from naiad.ir.queries import is_innermost, uses, within
from naiad.ir.remarks import remark
from naiad.ir.rewriting import rewrite

_CONTROL_FLOW = (ops.If, ops.For, ops.While)


def _marked(function: Function) -> Iterator[Op]:
    """The loops that ask for roles, and everything inside them."""
    for op in function.body.walk():
        if type(op) is ops.For and op.warp_specialize:
            yield from within(op)


def consumer_warps(function: Function, isa: Isa, num_warps: int) -> int:
    """One group becomes two, which share out the rows, if every dot has enough of them."""
    unit = isa.group_products
    if not isa.roles or not unit or num_warps != unit.warps:
        return num_warps
    threads = Threads(log2(isa.warp_size), log2(num_warps))
    products = [product_for(op, isa, threads) for op in _marked(function) if type(op) is ops.Dot]
    are_tall = all(isinstance(each, GroupProduct) and each.m > each.rows for each in products)
    return (
        2 * num_warps if products and are_tall and not _counts_threads(function, isa) else num_warps
    )


def _counts_threads(function: Function, isa: Isa) -> bool:
    """Whether some op relies on the program having just the warps that were asked for."""
    assert isa.roles
    return any(
        isinstance(op, logs.Space | logs.Write)
        or (type(op) is ops.InlineAsm and not isa.roles.tolerates(op))
        for op in function.body.walk()
    )


class Supplier:
    def __init__(self, function: Function, isa: Isa, threads: Threads) -> None:
        self.function, self.setup = function, Builder(Region(), function.location)
        #: The loads that the producer starts, for each innermost loop.
        self.loads: dict[ops.For, list[async_ops.BoxLoad]] = {}
        #: The op of the kernel's own body that has the first of them, and what goes before it.
        self.first: Op | None = None
        self.meeting = async_ops.Meet()
        self._channels: dict[tuple[object, ...], tuple[Value, list[Value]]] = {}
        if isa.roles and isa.roles.fit(1 << threads.warp_bits):
            self._choose(isa)
        for loop in function.body.walk():
            if type(loop) is ops.For and loop.warp_specialize and isa.roles and not self.first:
                remark(loop, "no producer warps: it has no bulk loads that they could start alone")

    def _choose(self, isa: Isa) -> None:
        function, found = self.function, {}
        for loop in dict.fromkeys(op for op in _marked(function) if type(op) is ops.For):
            loads = [op for op in loop.body.ops if type(op) is async_ops.BoxLoad]
            if loads and is_innermost(loop):
                found[loop] = loads
        if not found or _counts_threads(function, isa):
            return
        owners, everything = _owners(function.body), list(function.body.walk())
        supplied = [load for loads in found.values() for load in loads]
        loops = list(found)
        first, last = (_outermost(loop, owners) for loop in (loops[0], loops[-1]))
        stretch = function.body.ops[
            function.body.ops.index(first) : function.body.ops.index(last) + 1
        ]
        if any(map(orders_memory, Region(ops=stretch).walk())):
            return
        needed = _needed_by(supplied, owners)
        others = (op for op in everything if isinstance(op, async_ops.Boxed) and op not in supplied)
        if needed and _can_produce(function, needed, supplied, {op.map for op in others}, owners):
            self.loads, self.first, self.meeting.location = found, first, first.location

    def channel_for(
        self, loads: Sequence[async_ops.BoxLoad], slots: int, number: int
    ) -> tuple[Value, list[Value]]:
        """Loops that follow each other share their channels of one number and kind."""
        key = slots, number, *((load.result.type, load.axes[0]) for load in loads)
        if key not in self._channels:
            self._channels[key] = open_channel(self.setup, loads, slots, supplied=True)
        return self._channels[key]

    def place_rings(self) -> None:
        if self.first:
            members = self.function.body.ops
            place = members.index(self.meeting)
            members[place:place] = self.setup.region.ops


def _owners(region: Region, owner: Op | None = None) -> dict[Op | Value, Op | None]:
    """The op whose region holds each op or argument."""
    found: dict[Op | Value, Op | None] = dict.fromkeys([*region.arguments, *region.ops], owner)
    for op in region.ops:
        for nested in op.regions:
            found |= _owners(nested, op)
    return found


def _outermost(op: Op, owners: dict[Op | Value, Op | None]) -> Op:
    return _outermost(owner, owners) if (owner := owners[op]) else op


def _needed_by(loads: Sequence[Op], owners: dict[Op | Value, Op | None]) -> set[Op] | None:
    """The ops that decide whether and where `loads` load, if they compute only with scalars."""
    found: set[Op] = set()
    seen: set[Value] = set()
    pending: list[Value] = []

    def need(op: Op | None) -> None:
        if op and op not in found:
            found.add(op)
            if type(op) is ops.For:
                pending.extend((op.start, op.stop, op.step))
            else:
                pending.extend(op.operands if isinstance(op, _CONTROL_FLOW) else uses(op))
            need(owners[op])

    for load in loads:
        need(load)
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        need(op := value.producer or owners[value])
        if value.shape and not gpu.buffer_of(value):
            return None
        if type(op) is ops.If:
            pending += (region.yields[op.results.index(value)] for region in op.regions)
        elif type(op) is ops.For and value is not op.index:
            position = (op.results if value.producer else op.carried).index(value)
            pending += op.inits[position], op.body.yields[position]
    return found


def _can_produce(
    function: Function,
    needed: set[Op],
    supplied: Sequence[Op],
    consumers_maps: set[Value],
    owners: dict[Op | Value, Op | None],
) -> bool:
    """Whether the ops give the same when other warps repeat them, at another time."""
    rivals = Rivals(function)
    written = [
        rivals.origins.get(op.pointer) for op in rivals.accesses if Effect.WRITE in op.effects
    ]
    maps = (value.producer for value in consumers_maps)
    shared_stagings = {op.staging for op in maps if type(op) is async_ops.Map}
    for op in needed:
        if type(op) is gpu.Load:
            read = rivals.origins.get(op.pointer)
            if op.volatile or any(may_overlap(function, read, each) for each in written):
                return False
        elif type(op) is async_ops.Map and op.staging:
            # A map must not change under the loads that are still to use it.
            if owners[op] or op.staging in shared_stagings:
                return False
        elif type(op) is ops.While or (
            op.effects and not isinstance(op, (*_CONTROL_FLOW, gpu.Allocate)) and op not in supplied
        ):
            return False
    return True


def is_producers(op: Op) -> bool:
    if isinstance(op, async_ops.BulkLoad | async_ops.Reserve):
        channel = op.channel.producer
        return type(channel) is async_ops.Channel and channel.supplied
    return type(op) is gpu.Acquire and type(op.slot.producer) is async_ops.Reserve


def split_roles(function: Function) -> None:
    if not any(type(op) is async_ops.Meet for op in function.body.ops):
        return
    program, *members = function.body.ops
    consumer = Region(ops=members)
    producer = clone_region(consumer, {})
    rewrite(consumer, lambda op, _: op.results if is_producers(op) else None)
    _keep_producers(producer)
    function.body.ops = [program]
    Builder(function.body, function.location).append(async_ops.Roles(producer, consumer))
    eliminate_dead_code(function)


def _keep_producers(region: Region) -> None:
    """Drop the other ops that would not be dead code."""
    kept = []
    for op in region.ops:
        if isinstance(op, ops.If | ops.For):
            for nested in op.regions:
                _keep_producers(nested)
        elif not is_producers(op) and (op.effects & ~Effect.READ or type(op) is ops.While):
            continue
        kept.append(op)
    region.ops = kept
