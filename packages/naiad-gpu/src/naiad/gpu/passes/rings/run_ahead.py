"""Finds the loads of a loop that may start in an earlier trip, and what computes their addresses."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.async_ops import Boxed, BoxLoad
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.groups import is_group_dot, operand_swizzles
from naiad.gpu.layouts.moves import MOVES, VIEWS
from naiad.gpu.layouts.panels import panel_swizzle
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.sampling import is_computable
from naiad.ir import Effect, Function, Op, Region, Value, ops
from naiad.ir.origins import Origins, may_overlap
from naiad.ir.passes.rules import LANEWISE
from naiad.ir.queries import is_innermost, uses, within

_RUN_AHEAD = {*LANEWISE, *MOVES, ops.Constant, ops.Iota, ops.ProgramId, ops.NumPrograms, ops.If}

Fetch = gpu.Load | BoxLoad


class Slice(NamedTuple):
    """The ops of a loop's body, in order, and the positions of its carried values."""

    ops: list[Op]
    carried: list[int]


def stages_of(loop: ops.For, default: int) -> int:
    """An outer loop is pipelined only if it asks."""
    if loop.num_stages is not None:
        return loop.num_stages
    return default if is_innermost(loop) else 1


def view_chain(value: Value) -> list[Op]:
    """The op that makes what `value` is a view of, and then each view."""
    op = value.producer
    return [*view_chain(op.source), op] if isinstance(op, VIEWS) else [op] if op else []


def loads_of_group_dots(loop: ops.For, isa: Isa, threads: Threads) -> list[Op]:
    """The loads of a loop's own that its group dots use as they are."""
    dots = (op for op in loop.body.ops if is_group_dot(op, isa, threads))
    sources = {op for dot in dots for each in dot.operands[:2] for op in view_chain(each)[:1]}
    return [op for op in loop.body.ops if op in sources and isinstance(op, Fetch)]


def transposes_first(loop: ops.For, isa: Isa, threads: Threads) -> bool:
    """Whether a group dot's right operand is loaded with its rows along the wrong axis."""
    for dot in loop.body.ops:
        if type(dot) is ops.Dot and isa.group_products and is_group_dot(dot, isa, threads):
            load = gpu.slot_of(dot.b).producer
            if isinstance(load, Fetch):
                axis = load.axes[0] if isinstance(load, BoxLoad) else load.axis
                own = panel_swizzle(load.result.shape, axis, dot.b.element.bytes)
                if own not in operand_swizzles(isa.group_products, dot.b, 1):
                    return True
    return False


def steadiness(
    function: Function, loop: ops.For, origins: dict[Value, Origins]
) -> Callable[[Op], bool]:
    """A test of whether an op would read the same at any point of the loop."""
    written, waits = [], False
    for op in loop.body.walk():
        if isinstance(op, ops.Atomic) and op.ordering in ("relaxed", "release"):
            written.append(origins.get(op.pointer))
        elif not op.regions and Effect.ORDER in op.effects and type(op) is not ops.Clock:
            waits = True  # It may be waiting for another program's data.
        elif isinstance(op, ops.Store):
            written.append(origins.get(op.pointer))

    def is_steady(op: Op) -> bool:
        access = op.access if isinstance(op, Boxed) else op
        if not isinstance(access, ops.Access):
            return True
        read = origins.get(access.pointer)
        return not waits and not any(may_overlap(function, read, each) for each in written)

    return is_steady


def fetchable(loop: ops.For, is_steady: Callable[[Op], bool], isa: Isa) -> list[Fetch]:
    """The loads that lead to a dot, or all if the loop states `num_stages`, that can run ahead."""
    wanted = feeding_dots(loop.body) if loop.num_stages is None else set(loop.body.ops)
    return [
        op
        for op in loop.body.ops
        if isinstance(op, Fetch)
        and op in wanted
        and (isinstance(op, BoxLoad) or can_copy(op, isa))
        and is_steady(op)
        and (needed := slice_for(loop, addresses_of(op)))
        and all(map(is_steady, needed.ops))
    ]


def addresses_of(load: Fetch) -> list[Value]:
    return uses(load) if isinstance(load, BoxLoad) else [*filter(None, (load.pointer, load.mask))]


def feeding_dots(body: Region) -> set[Op]:
    members = set(body.walk())
    pending = [value for op in members if isinstance(op, ops.Dot) for value in (op.a, op.b)]
    found: set[Op] = set()
    while pending:
        op = pending.pop().producer
        if op and op in members and op not in found:
            found.add(op)
            pending += [] if isinstance(op, ops.Access | BoxLoad) else uses(op)
    return found


def can_copy(load: gpu.Load, isa: Isa) -> bool:
    if load.guarded and not all(map(is_computable, filter(None, (load.pointer, load.mask)))):
        return False
    wide_enough = load.vector * load.element_bytes >= isa.least_copy_bytes
    return wide_enough and bool(load.pointer.shape) and load.cache != ".cv"


def slice_for(loop: ops.For, values: Iterable[Value]) -> Slice | None:
    """What computes `values`, or None if some of it cannot run ahead."""
    members, pending = set(loop.body.ops), list(values)
    positions = {value: position for position, value in enumerate(loop.carried)}
    found: set[Op] = set()
    carried: set[int] = set()
    while pending:
        value = pending.pop()
        op = value.producer
        if value in positions and positions[value] not in carried:
            carried.add(positions[value])
            pending.append(loop.body.yields[positions[value]])
        elif op and op in members and op not in found:
            if type(op) is not gpu.Load and not _RUN_AHEAD.issuperset(map(type, within(op))):
                return None
            found.add(op)
            pending += uses(op)
    return Slice([op for op in loop.body.ops if op in found], sorted(carried))


def after_last_use(region: Region, views: Iterable[Value]) -> int:
    """A dot reads its operands from the ring, so uses of the tiles that were read count too."""
    tracked, end = set(views), 0
    for position, op in enumerate(region.ops):
        if not tracked.isdisjoint(uses(op)):
            end = position + 1
            if isinstance(op, (gpu.Read, *VIEWS)):
                tracked.add(op.result)
    return end
