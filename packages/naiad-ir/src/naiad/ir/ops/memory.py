"""Ops that read and write the kernel's tensors."""

from __future__ import annotations

from typing import Literal

from naiad.ir.core import Effect, Op, Value, op
from naiad.ir.types import Pointer, Shape, Type, i1

AtomicKind = Literal["add", "min", "max", "and", "or", "xor", "xchg"]
Ordering = Literal["relaxed", "acquire", "release", "acq_rel"]
Scope = Literal["cta", "gpu", "sys"]
Eviction = Literal["", "evict_first", "evict_last"]


class Access(Op):
    """An access through a tile of pointers. Lanes whose mask is false touch no memory."""

    pointer: Value
    mask: Value | None

    def accessed_type(self, *data: Value | None) -> Type:
        pointer = self.pointer.type
        self.require(pointer.element.is_pointer, "a pointer")
        assert isinstance(pointer.element, Pointer)
        self.require(
            not self.mask or self.mask.type == pointer.with_element(i1), "a mask of its shape"
        )
        accessed = pointer.with_element(pointer.element.pointee)
        self.require(all(not value or value.type == accessed for value in data), f"{accessed} data")
        return accessed


@op("load", Effect.READ)
class Load(Access):
    """Read a whole tile. Masked lanes give `other`, or zero without one."""

    pointer: Value
    mask: Value | None = None
    other: Value | None = None
    cache: Literal["", ".ca", ".cg", ".cs", ".cv"] = ""
    eviction: Eviction = ""
    volatile: bool = False

    def infer(self) -> Type:
        return self.accessed_type(self.other)

    @property
    def effects(self) -> Effect:
        return Effect.READ | Effect.ORDER | Effect.VISIBLE if self.volatile else Effect.READ


@op("store", Effect.WRITE | Effect.VISIBLE)
class Store(Access):
    """Write a tile. Of lanes that share an address, any one wins."""

    pointer: Value
    value: Value
    mask: Value | None = None
    cache: Literal["", ".wb", ".cg", ".cs", ".wt"] = ""
    eviction: Eviction = ""

    def infer(self) -> tuple[Type, ...]:
        self.accessed_type(self.value)
        return ()


class Atomic(Access):
    """Each lane acts indivisibly, in any order, and gives the old value. Masked lanes give zero."""

    ordering: Ordering
    scope: Scope


@op("atomic", ~Effect.NONE)
class AtomicUpdate(Atomic):
    """Combine `value` with what is in memory as `binary` does, or exchange them."""

    kind: AtomicKind
    pointer: Value
    value: Value
    mask: Value | None = None
    ordering: Ordering = "acq_rel"
    scope: Scope = "gpu"

    def infer(self) -> Type:
        bitwise = self.kind in ("and", "or", "xor")
        self.require(self.value.element.is_integer or not bitwise, "integers")
        self.require(self.kind == "xchg" or not self.value.element.is_pointer, "numbers")
        return self.accessed_type(self.value)


@op("atomic_cas", ~Effect.NONE)
class AtomicCompareSwap(Atomic):
    """Write `value` where memory has the bits of `expected`."""

    pointer: Value
    expected: Value
    value: Value
    mask: Value | None = None
    ordering: Ordering = "acq_rel"
    scope: Scope = "gpu"

    def infer(self) -> Type:
        return self.accessed_type(self.expected, self.value)


@op("atomic_load", Effect.READ | Effect.ORDER | Effect.VISIBLE)
class AtomicLoad(Atomic):
    """Read without writing."""

    pointer: Value
    mask: Value | None = None
    ordering: Ordering = "acquire"
    scope: Scope = "gpu"

    def infer(self) -> Type:
        return self.accessed_type()


@op("barrier", Effect.ORDER | Effect.VISIBLE)
class Barrier(Op):
    """Wait for all threads of the program."""

    def infer(self) -> tuple[Type, ...]:
        return ()


@op("block")
class Block(Op):
    """Give `source` back, with the promise that it points at a block of a strided array.

    The block has the shape `block` and begins at `starts`. Every access through the result has the
    mask that leaves out what lies beyond `sizes`, or before zero, on the `checked` axes.
    """

    source: Value
    base: Value
    sizes: tuple[Value, ...]
    strides: tuple[Value, ...]
    starts: tuple[Value, ...]
    block: Shape
    checked: tuple[int, ...] = ()
    is_descriptor: bool = False

    def infer(self) -> Type:
        numbers = (self.sizes, self.strides, self.starts)
        self.require(self.base.type == Type(self.source.element), "a scalar base")
        self.require({len(self.source.shape)} == set(map(len, numbers)), "numbers for each axis")
        return self.source.type
