"""Decides where threads wait for their bulk stores.

That is at once, and until the data is visible if anything else might meet it. A loop that overlaps
its trips waits only before it writes the buffer again, if only bulk stores touch that memory.
"""

from __future__ import annotations

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.ir import Builder, Effect, Function, Op, Value, ops
from naiad.ir.origins import may_overlap, pointer_origins
from naiad.ir.queries import defined_values, is_innermost, loops_in, ops_in_loops
from naiad.ir.rewriting import rewrite


class Rivals:
    """Finds the accesses that may touch the memory of a box."""

    def __init__(self, function: Function) -> None:
        self.function, self.origins = function, pointer_origins(function)
        everything = list(function.body.walk())
        self.boxed = {op.access: op for op in everything if isinstance(op, async_ops.Boxed)}
        self.accesses = [op for op in everything if isinstance(op, ops.Access)]
        #: Whether the kernel may exchange data with other programs or launches.
        self.communicates = any(map(orders_memory, everything))

    def of(self, op: async_ops.Boxed) -> list[Op]:
        """Other boxes and ordinary accesses. A load has only those that write."""
        own = op.access
        return [
            self.boxed.get(other, other)
            for other in self.accesses
            if other is not own
            and Effect.WRITE in own.effects | other.own_effects & ~_only_reads(other)
            and may_overlap(self.function, *map(self.origins.get, (own.pointer, other.pointer)))
        ]


def _only_reads(access: ops.Access) -> Effect:
    return Effect.WRITE if type(access) is gpu.Copy else Effect.NONE


def orders_memory(op: Op) -> bool:
    if isinstance(op, ops.Atomic):
        return op.ordering != "relaxed"
    return isinstance(op, ops.Load | ops.Foreign) and Effect.ORDER in op.effects


def order_stores(function: Function) -> None:
    if not any(type(op) is async_ops.BulkStore for op in function.body.walk()):
        return
    rivals, repeated = Rivals(function), ops_in_loops(function.body)

    def is_seen(op: async_ops.BulkStore) -> bool:
        """Updates of one kind commute."""
        others = [*rivals.of(op), *[op] * (op in repeated)]
        commute = all(type(x) is async_ops.BulkStore and x.kind == op.kind != "" for x in others)
        return rivals.communicates or not commute

    def can_linger(op: Op, loop: ops.For) -> bool:
        if type(op) is not async_ops.BulkStore or rivals.communicates:
            return False
        is_alone = all(type(other) is async_ops.BulkStore for other in rivals.of(op))
        return is_alone and op.map not in defined_values(loop.body)

    lingering = {}
    for loop in loops_in(function.body):
        if type(loop) is ops.For and _overlaps_trips(loop):
            stores = [op for op in loop.body.walk() if type(op) is async_ops.BulkStore]
            if stores and all(op in loop.body.ops and can_linger(op, loop) for op in stores):
                lingering[loop] = stores

    def rule(op: Op, b: Builder) -> list[Value] | None:
        if type(op) is ops.For and op in lingering:
            _linger(b, op, lingering[op], any(map(is_seen, lingering[op])))
            return list(op.results)
        if type(op) is async_ops.BulkStore and not any(op in each for each in lingering.values()):
            b.region.ops.append(op)
            return list(b.append(async_ops.Drain((op.view,), is_seen(op))))
        return None

    rewrite(function.body, rule)


def _overlaps_trips(loop: ops.For) -> bool:
    """Elsewhere the buffer takes turns with the rings of inner loops, and both may not fit."""
    return is_innermost(loop) or loop.flatten or loop.warp_specialize


def _linger(b: Builder, loop: ops.For, stores: list[async_ops.BulkStore], visible: bool) -> None:
    """Stores of one kind of tile share a buffer, which is allocated before the loop."""
    buffers: dict[tuple[object, ...], Value] = {}
    replaced = {}
    for store in stores:
        buffer = gpu.buffer_of(store.view)
        assert buffer
        loop.body.ops.remove(buffer)
        replaced[store.view] = buffers.setdefault((store.view.type, buffer.swizzle), store.view)
        if replaced[store.view] is store.view:
            b.region.ops.append(buffer)
    views = tuple(buffers.values())

    def wait_first(op: Op, b: Builder) -> None:
        if type(op) is gpu.Write and op.view in views:
            b.append(async_ops.Drain(views, visible))

    rewrite(loop.body, wait_first, replaced)
    b.region.ops.append(loop)
    b.append(async_ops.Drain(views, visible))
