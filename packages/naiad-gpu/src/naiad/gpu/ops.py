"""The ops that exist only on the way to a GPU.

A *view* is a tile in shared memory: the result of `shared.allocate`, one slot of such a ring, or a
reshape or transpose of either. Views never pass through control flow, and have no register layout.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from naiad.ir import Effect, Element, Op, Pointer, Region, Shape, Type, Value, op, ops
from naiad.ir.types import i1, i32, u32

_CHANGES = Effect.WRITE | Effect.VISIBLE


@op("gpu.program", Effect.VISIBLE)
class Program(Op):
    """The first op of a scheduled function. It states what a launch must provide."""

    warps: int
    shared_bytes: int = 0

    def infer(self) -> tuple[Type, ...]:
        self.require(self.warps.bit_count() == 1 and self.warps > 0, "a power of two of warps")
        return ()


# Global memory


@dataclass(eq=False, repr=False)
class _Runs:
    #: The axis along which addresses are closest.
    axis: int = 0
    #: The lengths of runs on it that probably lie side by side, and that certainly do.
    nearby: int = 1
    contiguous: int = 1
    #: The length of runs that one instruction may access: they are aligned and share a mask.
    vector: int = 1
    #: Whether the pointer is a `select` on a scalar, and the runs hold only if that is true.
    guarded: bool = False
    #: An axis along which each thread takes neighbours too, to write them as vectors.
    across: int | None = None
    #: Whether a copy puts its elements into the slot in memory's order, whatever the swizzle.
    direct: bool = False


class Spread(_Runs, ops.Access):
    """An access, with what is known about its addresses."""

    @property
    def element_bytes(self) -> int:
        assert isinstance(self.pointer.element, Pointer)
        return self.pointer.element.pointee.bytes


@op("gpu.load", Effect.READ)
class Load(Spread, ops.Load):
    pass


@op("gpu.store", _CHANGES)
class Store(Spread, ops.Store):
    pass


@op("gpu.atomic", ~Effect.NONE)
class AtomicUpdate(Spread, ops.AtomicUpdate):
    pass


@op("gpu.atomic_cas", ~Effect.NONE)
class AtomicCompareSwap(Spread, ops.AtomicCompareSwap):
    pass


@op("gpu.atomic_load", ops.AtomicLoad.own_effects)
class AtomicLoad(Spread, ops.AtomicLoad):
    pass


@op("gpu.window")
class Window(Op):
    """The addresses `offsets` bytes above `base`, for one access, which also needs `live` to hold."""

    base: Value
    offsets: Value
    live: Value | None = None

    def infer(self) -> Type:
        self.require(self.base.element.is_pointer and not self.base.shape, "one base address")
        self.require(self.offsets.element is u32, "u32 offsets")
        self.require(not self.live or self.live.type == Type(i1), "one condition")
        return self.offsets.type.with_element(self.base.element)


def runs_in_owners(op: Op) -> bool:
    """Whether threads that hold copies must not repeat `op`, and so lack its results."""
    return isinstance(op, ops.Access | ops.Map) and Effect.VISIBLE in op.effects


# Shared memory


@op("shared.allocate", Effect.READ)
class Allocate(Op):
    """A ring of `slots` tiles. `swizzle` maps an index to a byte of a slot, and is linear."""

    slots: int
    element: Element
    shape: Shape
    swizzle: tuple[int, ...] = ()
    offset: int = 0
    #: Of the offset, where an engine needs more than threads do.
    alignment: int = 0

    def infer(self) -> Type:
        return Type(self.element, self.shape)

    @property
    def slot_bytes(self) -> int:
        return self.result.type.size * self.element.bytes

    @property
    def total_bytes(self) -> int:
        return self.slots * self.slot_bytes

    @property
    def end(self) -> int:
        return self.offset + self.total_bytes


@op("shared.write", _CHANGES)
class Write(Op):
    """Fill a view from the registers of the owners."""

    view: Value
    value: Value

    def infer(self) -> tuple[Type, ...]:
        self.require(buffer_of(self.view) and self.view.type == self.value.type, "a view to fill")
        return ()


@op("shared.read", Effect.READ)
class Read(Op):
    """Give, at each index `i`, the view's element `i ^ flip`."""

    view: Value
    flip: int = 0

    def infer(self) -> Type:
        self.require(buffer_of(self.view), "a view")
        return self.view.type


@op("shared.pick", Effect.READ)
class Pick(Op):
    """Give the view's elements at row-major `indices`, which lie inside it."""

    view: Value
    indices: Value

    def infer(self) -> Type:
        self.require(buffer_of(self.view) and self.indices.element is i32, "a view and indices")
        return self.indices.type.with_element(self.view.element)


@op("shared.put", _CHANGES)
class Put(Op):
    """Write `value` at row-major `indices` where `mask` holds, or with `adds` add it atomically."""

    view: Value
    indices: Value
    value: Value
    mask: Value | None = None
    adds: bool = False

    def infer(self) -> tuple[Type, ...]:
        self.require(buffer_of(self.view) and self.indices.element is i32, "a view and indices")
        self.require(self.value.type == self.indices.type.with_element(self.view.element), "values")
        return ()


# Rings. A slot is acquired, filled, committed, waited for, read and released, in that order.


@op("ring.acquire", _CHANGES)
class Acquire(Op):
    """The view of a slot to fill, once every thread has released it."""

    ring: Value
    slot: Value

    def infer(self) -> Type:
        self.require(type(self.ring.producer) is Allocate, "a ring")
        return self.ring.type


@dataclass(eq=False, repr=False)
class _Source(ops.Access):
    pointer: Value
    view: Value
    mask: Value | None = None


@op("ring.copy", Effect.READ | _CHANGES)
class Copy(Spread, _Source):
    """Start to fill an acquired slot from global memory. Masked lanes give zero."""

    cache: str = ""
    eviction: ops.Eviction = ""

    def infer(self) -> tuple[Type, ...]:
        self.require(type(self.view.producer) is Acquire, "an acquired slot")
        self.accessed_type(self.view)
        return ()


@op("ring.commit", _CHANGES)
class Commit(Op):
    """End a group of the copies that have been started."""

    def infer(self) -> tuple[Type, ...]:
        return ()


@op("ring.wait", _CHANGES)
class Wait(Op):
    """The views of one slot of each ring, once all but the last `pending` groups have arrived.

    Without `pending`, a channel has already told of the slot's arrival.
    """

    rings: tuple[Value, ...]
    slot: Value
    pending: int | None = 0

    def infer(self) -> tuple[Type, ...]:
        self.require(all(type(ring.producer) is Allocate for ring in self.rings), "rings")
        return tuple(ring.type for ring in self.rings)


@op("ring.release", _CHANGES)
class Release(Op):
    """This thread has finished reading the views."""

    views: tuple[Value, ...]

    def infer(self) -> tuple[Type, ...]:
        self.require(all(type(view.producer) is Wait for view in self.views), "awaited slots")
        return ()


@op("gpu.overlapped_dot")
class OverlappedDot(ops.Dot):
    """A dot that runs `meanwhile` between reading its first operands and multiplying them."""

    meanwhile: Region = field(default_factory=Region)


def slot_of(value: Value) -> Value:
    """What `value` is a reshape or transpose of."""
    while isinstance(value.producer, ops.Reshape | ops.Transpose):
        value = value.producer.source
    return value


def buffer_of(value: Value) -> Allocate | None:
    """The allocation that `value` is a view of, if it is one."""
    slot = slot_of(value)
    producer = slot.producer
    if type(producer) is Acquire:
        producer = producer.ring.producer
    elif type(producer) is Wait:
        producer = producer.rings[producer.results.index(slot)].producer
    return producer if type(producer) is Allocate else None


# Between threads


@op("gpu.lag", Effect.ORDER | Effect.VISIBLE)
class Lag(Op):
    """A barrier in only half of the warps. The others meet it with their next one."""

    later_half: bool

    def infer(self) -> tuple[Type, ...]:
        return ()


@op("gpu.priority", Effect.VISIBLE)
class Priority(Op):
    """Whether this warp goes before the others that share its units."""

    high: bool

    def infer(self) -> tuple[Type, ...]:
        return ()


@op("gpu.exchange")
class Exchange(Op):
    """Give, at each index `i`, the source's element `i ^ flip`.

    Once layouts are assigned, the result may have another one, and no element leaves its warp.
    """

    source: Value
    flip: int = 0

    def infer(self) -> Type:
        return self.source.type


@op("gpu.fold")
class Fold(ops.Combining):
    """Reduce over some `bits` of the row-major index, none of which selects a warp."""

    sources: tuple[Value, ...]
    bits: int
    combiner: Region

    def infer(self) -> tuple[Type, ...]:
        size = self.sources[0].type.size >> self.bits.bit_count()
        return tuple(Type(source.element, (size,)) for source in self.sources)


@op("gpu.scan", Effect.READ)
class Scan(ops.Scan):
    """A scan with a view for each source, if its axis crosses warps, to pass their totals."""

    scratch: tuple[Value, ...] = ()


@op("gpu.print", Effect.VISIBLE)
class Print(Op):
    """Print the elements of `value` that lie inside `extent`, as one `operand` of several."""

    prefix: str
    value: Value
    extent: Shape
    hex: bool = False
    operand: int | None = None

    def infer(self) -> tuple[Type, ...]:
        self.require(len(self.extent) == len(self.value.shape), "an extent for each axis")
        return ()
