"""Bulk copies, their maps and channels, and the roles of warps."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from naiad.gpu import async_ops
from naiad.gpu.emitter import word_types
from naiad.gpu.engines import BulkCopies, TensorMap
from naiad.gpu.isa import Address, Regs
from naiad.gpu.layouts.linear import apply, log2, span
from naiad.gpu.layouts.registers import axis_bits
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.gpu.recipes import recipe_of
from naiad.ir import Value, ops
from naiad.llvm.emitter import Reg, const
from naiad.llvm.formats import scalar_type

SIGNAL_BYTES = 8
#: The name of the parameter that points at the launch's scratch memory.
SCRATCH = Reg("i64", 1, "%scratch")


def _unit(t: Thread) -> BulkCopies:
    assert t.isa.bulk_copies
    return t.isa.bulk_copies


def _in_first_warp(t: Thread) -> Reg:
    """The producers' numbers begin where the consumers' end, so this holds in one warp of each."""
    return t.e.compare("eq", t.e.binary("and", t.warp, (1 << t.threads.warp_bits) - 1), 0)


def _chosen(t: Thread, *conditions: Value | None) -> Reg:
    """Whether this is the warp that starts copies, and all `conditions` hold."""
    total = const(1, "i1") if t.produces else _in_first_warp(t)
    for condition in filter(None, conditions):
        total = t.e.binary("and", total, t.scalar(condition))
    return total


def _lane(t: Thread) -> Reg:
    return t.e.binary("and", t.number, t.isa.warp_size - 1)


# Maps


@lowers(async_ops.Map)
def _map(t: Thread, op: async_ops.Map) -> Tile:
    e, unit, chosen = t.e, _unit(t), _chosen(t, op.valid)
    if not op.staging:
        if (recipe := recipe_of(op, t.function)) not in t.recipes:
            t.recipes.append(recipe)
        position = len(t.function.body.arguments) + t.recipes.index(recipe)
        address = unit.map_parameter(e, t.function.name, position)
        unit.prefetch(e, address, e.binary("and", chosen, unit.elect(e)))
        return {0: address}
    if op not in t.made_maps:
        t.made_maps.append(op)
    count = sum(
        type(each) is async_ops.Map and bool(each.staging) for each in t.function.body.walk()
    )
    place = e.binary("add", e.binary("mul", _program_number(t), count), t.made_maps.index(op))
    address = e.binary("add", SCRATCH, e.binary("mul", place, unit.map_bytes))
    nan = t.scalar(op.pads_with_nan) if op.pads_with_nan else const(0, "i1")
    sizes, strides = (list(map(t.scalar, values)) for values in (op.sizes, op.strides))
    described, staging = TensorMap(op, t.scalar(op.base), sizes, strides, nan), t.views[op.staging]
    e.branch(chosen, lambda: unit.write_map(e, address, staging.start, described))
    return {0: address}


def _program_number(t: Thread) -> Reg:
    number = const(0, "i64")
    for axis in (2, 1, 0):
        queries = ops.NumPrograms(axis), ops.ProgramId(axis)
        size, position = (t.e.resize(t.isa.grid_query(t.e, query), "i64") for query in queries)
        number = t.e.binary("add", t.e.binary("mul", number, size), position)
    return number


# Copies


def _boxes(t: Thread, op: async_ops.Boxed, tile: Value) -> Iterator[tuple[Reg, list[Reg]]]:
    """The address and the corner of each box that makes up a view."""
    assert type(op.map.producer) is async_ops.Map
    view, box = t.views[tile], op.map.producer.box
    own = [axis_bits(tile.shape, axis) if axis >= 0 else [] for axis in op.axes]
    beyond = [bit for each, size in zip(own, box, strict=True) for bit in each[log2(size) :]]
    for index in span(beyond):
        shifts = (sum(1 << k for k, bit in enumerate(each) if bit & index) for each in own)
        corner = [t.e.binary("add", t.scalar(at), by) for at, by in zip(op.corner, shifts)]
        yield t.e.binary("add", view.start, apply(view.swizzle, index)), corner


def _each_element(t: Thread, tile: Value, visit: Callable[[Reg, Address], Regs]) -> None:
    """Share out a view's elements among the lanes of this warp."""
    e, view, size = t.e, t.views[tile], tile.type.size

    def trip(values: list[Reg]) -> tuple[Reg, Regs]:
        t.isa.keep_rolled(e)
        # Lanes never part, or the assembler would stop trusting the loop around this to be uniform.
        index = e.binary("or", values[0], _lane(t))
        place = Address(e.binary("add", t.linear(view.swizzle, index), view.start))
        is_needed = e.compare("ult", index, size) if size < t.isa.warp_size else None
        t.e.when(is_needed, lambda: visit(index, place))
        following = e.binary("add", values[0], t.isa.warp_size)
        return e.compare("ult", following, size), [following]

    e.repeat([const(0, "i32")], trip, hoist=False)
    _unit(t).join_warp(e)


def _copy(
    t: Thread,
    op: async_ops.BulkLoad | async_ops.BulkStore,
    enabled: Value | None,
    quickly: Callable[[], None],
    slowly: Callable[[], None],
) -> None:
    e, valid = t.e, t.scalar(op.valid)

    def quick() -> None:
        e.branch(_unit(t).elect(e), quickly)

    if op.fence:
        t.isa.fence_engines(e, op.fence)
    if type(op) is async_ops.BulkLoad and op.is_early and enabled:
        e.branch(_chosen(t, op.valid, enabled), quick)
        is_needed = e.binary("and", e.binary("xor", valid, 1), t.scalar(enabled))
        t.rare_work.append((is_needed, lambda: e.branch(_chosen(t), slowly)))
    else:
        e.branch(_chosen(t, enabled), lambda: e.branch(valid, quick, slowly, likely=True))


@lowers(async_ops.BulkLoad)
def _load(t: Thread, op: async_ops.BulkLoad) -> None:
    e, unit, signal = t.e, _unit(t), _signal(t, op.channel, t.scalar(op.slot))

    def quickly() -> None:
        unit.arrive(e, signal, None, op.view.type.size * op.view.element.bytes)
        for to, corner in _boxes(t, op, op.view):
            unit.load(e, to, t.scalar(op.map), corner, signal)

    def fetch(index: Reg, to: Address) -> Regs:
        t.isa.store_shared(e, to, None, e.to_words(t.call(op.slowly, [index])))
        return ()

    def slowly() -> None:
        _each_element(t, op.view, fetch)
        t.isa.fence_engines(e, "shared")
        unit.join_warp(e)
        unit.arrive(e, signal, unit.elect(e))

    _copy(t, op, op.enabled, quickly, slowly)


@lowers(async_ops.BulkStore)
def _store(t: Thread, op: async_ops.BulkStore) -> None:
    e, unit, element = t.e, _unit(t), op.view.element

    def quickly() -> None:
        for source, corner in _boxes(t, op, op.view):
            unit.store(e, t.scalar(op.map), corner, source, op.kind)
        unit.commit(e)

    def send(index: Reg, source: Address) -> Regs:
        words = t.isa.load_shared(e, source, word_types(element.bytes, 1))
        return t.call(op.slowly, [index, *e.from_words(words, scalar_type(element))])

    def slowly() -> None:
        _each_element(t, op.view, send)
        t.isa.fence_engines(e, "all")

    _copy(t, op, None, quickly, slowly)


@lowers(async_ops.Drain)
def _drain(t: Thread, op: async_ops.Drain) -> None:
    _unit(t).drain(t.e, op.visible)


@lowers(async_ops.Keep)
def _keep(t: Thread, op: async_ops.Keep) -> None:
    """It only matters to allocation."""


# Channels


def _channel(value: Value) -> async_ops.Channel:
    assert type(value.producer) is async_ops.Channel
    return value.producer


def _signal(t: Thread, channel: Value, slot: Reg, empty: bool = False) -> Reg:
    """The signals that say that slots are full come first, and then those for empty ones."""
    number = t.e.binary("add", slot, _channel(channel).slots * empty)
    return t.e.binary("add", t.scalar(channel), t.e.binary("mul", number, SIGNAL_BYTES))


def _cursor(t: Thread, channel: Value) -> list[Reg]:
    """The slot, and the parity of its phase."""
    slot, parity = (t.e.effect("i32", 1, f"load i32, {each}") for each in t.cursors[channel])
    return [slot if _channel(channel).slots > 1 else const(0, "i32"), parity]


def _set_cursor(t: Thread, channel: Value, values: Regs) -> None:
    for value, variable in zip(values, t.cursors[channel], strict=True):
        t.e.do(f"store {value}, {variable}")


@lowers(async_ops.Channel)
def _open(t: Thread, op: async_ops.Channel) -> Tile:
    t.cursors[op.result] = variables = [Reg("ptr", 1, t.e.fresh("%cursor")) for _ in range(2)]
    t.e.prologue += [f"  {variable.name} = alloca i32" for variable in variables]
    _set_cursor(t, op.result, [const(0, "i32")] * 2)
    return {0: t.views[op.signals].start}


@lowers(async_ops.StartChannels)
def _start(t: Thread, op: async_ops.StartChannels) -> None:
    signals = []
    for value in op.channels:
        channel = _channel(value)
        for slot in (const(number, "i32") for number in range(channel.slots)):
            signals.append((_signal(t, value, slot), channel.fills))
            if channel.supplied:
                signals.append((_signal(t, value, slot, empty=True), 1 << t.threads.warp_bits))
    _unit(t).start_signals(t.e, signals, t.e.compare("eq", t.number, 0))


@lowers(async_ops.Peek)
def _peek(t: Thread, op: async_ops.Peek) -> Tile:
    e, slots, (slot, _) = t.e, _channel(op.channel).slots, _cursor(t, op.channel)
    if not (ahead := op.ahead % slots):
        return {0: slot}
    wraps = e.compare("sge", slot, slots - ahead)
    return {0: e.binary("add", slot, e.select(wraps, const(ahead - slots, "i32"), ahead))}


@lowers(async_ops.Receive, async_ops.Reserve)
def _advance(t: Thread, op: async_ops.Receive | async_ops.Reserve) -> Tile:
    e, (slot, parity) = t.e, _cursor(t, op.channel)
    empty = type(op) is async_ops.Reserve

    def wait() -> Regs:
        signal = _signal(t, op.channel, slot, empty)
        _unit(t).await_phase(e, signal, e.binary("xor", parity, int(empty)))
        following = e.binary("add", slot, 1)
        wraps = e.compare("eq", following, _channel(op.channel).slots)
        flipped = e.binary("xor", parity, e.resize(wraps, "i32"))
        _set_cursor(t, op.channel, [e.select(wraps, const(0, "i32"), following), flipped])
        return ()

    enabled = op.enabled if type(op) is async_ops.Receive else None
    t.e.when(t.scalar(enabled) if enabled else None, wait)
    return {0: slot}


@lowers(async_ops.Free)
def _free(t: Thread, op: async_ops.Free) -> None:
    e, unit = t.e, _unit(t)
    unit.join_warp(e)
    leads = e.compare("eq", _lane(t), 0)
    enabled = e.binary("and", leads, t.scalar(op.enabled)) if op.enabled else leads
    unit.arrive(e, _signal(t, op.channel, t.scalar(op.slot), empty=True), enabled)


# Roles


@lowers(async_ops.Roles)
def _roles(t: Thread, op: async_ops.Roles) -> None:
    e, roles, warps = t.e, t.isa.roles, 1 << t.threads.warp_bits
    assert roles
    dots = (each for each in op.consumer.walk() if isinstance(each, ops.Dot | async_ops.GroupDot))
    largest = max((len(t.registers(dot.result)) for dot in dots), default=0)

    def produce() -> None:
        roles.enter(e, warps, largest, produces=True)
        t.isa.barrier(e)
        t.produces = True
        e.branch(_in_first_warp(t), lambda: t.run(op.producer))
        t.produces = False

    def consume() -> None:
        roles.enter(e, warps, largest, produces=False)
        t.run(op.consumer)

    t.extra_warps = roles.producer_warps
    e.branch(e.compare("uge", t.warp, warps), produce, consume)


@lowers(async_ops.Meet)
def _meet(t: Thread, op: async_ops.Meet) -> None:
    t.isa.barrier(t.e)
