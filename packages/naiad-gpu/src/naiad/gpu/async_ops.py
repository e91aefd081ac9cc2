"""The ops for the units of `naiad.gpu.engines`: group products, bulk copies and roles."""

from __future__ import annotations

from dataclasses import dataclass

from naiad.gpu.ops import Acquire, Allocate, buffer_of
from naiad.ir import Effect, Element, Op, Region, Shape, Type, Value, op, ops
from naiad.ir.types import i1, i32, u64

_CHANGES = Effect.WRITE | Effect.VISIBLE


class _Statement(Op):
    def infer(self) -> tuple[Type, ...]:
        return ()


# Products


@op("group.optional_dot")
class OptionalDot(ops.Dot):
    """A dot that gives `acc` unless it is `enabled`. It becomes a `group.dot`."""

    enabled: Value | None = None


@op("group.dot", Effect.READ)
class GroupDot(Op):
    """Start `acc + a @ b`, where `b` is a view and an absent `acc` is zero.

    Until a `group.wait` has covered it, the result may only be the `acc` of another such dot, and
    the operands must not change. With `precise_every`, it is complete at once, and adds its
    products to the result in parts of that many.
    """

    a: Value
    b: Value
    element: Element
    acc: Value | None = None
    enabled: Value | None = None
    precise_every: int = 0

    def infer(self) -> Type:
        a, b = self.a.shape, self.b.shape
        self.require(len(a) == len(b) == 2 and a[1] == b[0], "shapes MxK and KxN")
        self.require(buffer_of(self.b), "a view as `b`")
        result = Type(self.element, (a[0], b[1]))
        self.require(self.acc.type == result if self.acc else not self.enabled, f"{result} to add")
        return result


@op("group.wait", _CHANGES)
class GroupWait(Op):
    """Give `values` back once all but the last `pending` dots are complete, and free `held`."""

    values: tuple[Value, ...]
    held: tuple[Value, ...]
    pending: int = 0
    #: Whether work on an earlier dot's result is meant to run before it.
    overlaps: bool = False

    def infer(self) -> tuple[Type, ...]:
        return tuple(value.type for value in self.values)


@op("group.settle", _CHANGES)
class Settle(_Statement):
    """Marks where the dots of a loop's earlier trips must be complete. It becomes a wait."""


# Maps, and boxes of the arrays that they describe


@op("bulk.map")
class Map(Op):
    """The address of a description of an array. It is of use only where `valid` holds.

    Axes are innermost first. `strides` are in bytes, and leave out the first axis. One copy moves
    `box`, whose rows are swizzled over `swizzle` bytes. The launch makes the map unless it has
    `staging`, and then every operand but `valid` is a product of arguments and constants.
    """

    base: Value
    sizes: tuple[Value, ...]
    strides: tuple[Value, ...]
    valid: Value
    element: Element
    box: Shape
    swizzle: int = 0
    pads_with_nan: Value | None = None
    staging: Value | None = None

    def infer(self) -> Type:
        self.require(len(self.sizes) == len(self.strides) + 1 == len(self.box), "one rank")
        return Type(u64)


@dataclass(eq=False, repr=False)
class Boxed(Op):
    """An access to the box of `map` at `corner`. If it is not `valid`, one warp runs `slowly`.

    That region takes an element's row-major index, and for a store its value. For a load it yields
    the value.
    """

    map: Value
    corner: tuple[Value, ...]
    valid: Value
    #: The tile's axis for each of the map's, or -1 for none.
    axes: tuple[int, ...]
    slowly: Region

    def check_box(self) -> None:
        described = self.map.producer
        self.require(type(described) is Map, "a map")
        assert type(described) is Map
        self.require(len(self.corner) == len(self.axes) == len(described.box), "the map's rank")
        self.require(all(each.type == Type(i32) for each in self.corner), "an i32 corner")
        self.require(self.valid.type == Type(i1), "a scalar i1")

    @property
    def access(self) -> ops.Access:
        """The ordinary access that this stands for, on one element."""
        return next(op for op in reversed(self.slowly.ops) if isinstance(op, ops.Access))


@op("box.load", Effect.READ)
class BoxLoad(Boxed):
    """Give the box as a tile. It becomes a `bulk.load` once it has a channel."""

    shape: Shape

    def infer(self) -> Type:
        self.check_box()
        return Type(self.slowly.yields[0].element, self.shape)


@op("bulk.load", Effect.READ | _CHANGES)
class BulkLoad(Boxed):
    """Start to fill an acquired view, which is one of the fills of a channel's `slot`."""

    view: Value
    channel: Value
    slot: Value
    enabled: Value | None = None
    #: Whether it is for a later trip of the loop that it is in, so need only start by this one's end.
    is_early: bool = False
    #: The memory in which threads' earlier accesses must be fenced first.
    fence: str = ""

    def infer(self) -> tuple[Type, ...]:
        self.check_box()
        self.require(type(self.view.producer) is Acquire, "an acquired slot")
        self.require(type(self.channel.producer) is Channel, "a channel")
        return ()


@op("bulk.store", _CHANGES)
class BulkStore(Boxed):
    """Start to store a view, or to combine it with memory by the atomic update `kind`."""

    view: Value
    kind: str = ""
    fence: str = ""

    def infer(self) -> tuple[Type, ...]:
        self.check_box()
        self.require(buffer_of(self.view), "a view")
        return ()


@op("bulk.drain", _CHANGES)
class Drain(_Statement):
    """Wait until all bulk stores have read their `views`, or are even `visible`."""

    views: tuple[Value, ...]
    visible: bool = False


@op("shared.fence", _CHANGES)
class Fence(_Statement):
    """Let the engines see what this thread has written to shared memory."""


@op("shared.keep", _CHANGES)
class Keep(_Statement):
    """The memory of `buffers` is not reused before this point."""

    buffers: tuple[Value, ...]


# Channels


@op("channel.open", Effect.READ)
class Channel(Op):
    """A queue of `slots`, each of which is full after `fills` bulk loads.

    Each thread has a cursor, which lasts from loop to loop. If the channel is `supplied`, the
    producers fill it, and a slot is empty again when every consumer has freed it.
    """

    signals: Value
    slots: int
    fills: int
    supplied: bool = False

    def infer(self) -> Type:
        self.require(type(self.signals.producer) is Allocate, "a buffer")
        self.require(self.signals.type.size >= self.slots << self.supplied, "enough signals")
        return Type(i32)


@op("channel.start", _CHANGES)
class StartChannels(_Statement):
    """Set up the signals. A barrier must follow."""

    channels: tuple[Value, ...]


class _Cursor(Op):
    channel: Value

    def infer(self) -> Type:
        self.require(type(self.channel.producer) is Channel, "a channel")
        return Type(i32)


@op("channel.peek", Effect.READ)
class Peek(_Cursor):
    """The slot that lies `ahead` of the cursor."""

    channel: Value
    ahead: int = 0


@op("channel.receive", _CHANGES)
class Receive(_Cursor):
    """The slot at the cursor. If `enabled`, wait until it is full, and advance."""

    channel: Value
    enabled: Value | None = None


@op("channel.reserve", _CHANGES)
class Reserve(_Cursor):
    """The slot at the cursor. Wait until it is empty, and advance."""

    channel: Value


@op("channel.free", _CHANGES)
class Free(_Statement):
    """Hand a slot back to the producers, once the dots that read `views` are complete."""

    channel: Value
    slot: Value
    views: tuple[Value, ...] = ()
    enabled: Value | None = None


# Roles


@op("gpu.roles")
class Roles(_Statement):
    """Extra warps run `producer`, of which only the first has work. The program's own run `consumer`."""

    producer: Region
    consumer: Region


@op("gpu.meet", Effect.ORDER | Effect.VISIBLE)
class Meet(_Statement):
    """A barrier for both roles."""
