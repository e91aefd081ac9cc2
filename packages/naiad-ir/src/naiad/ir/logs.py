"""Ops with which a profiler keeps a log inside a kernel. They run only in compiled code.

Here a scalar may differ between the warps of a program, as a clock's reading does. Each warp writes
for itself and no two write the same place, so these ops order nothing and need no barrier.

A *near* address is an `i64` inside a `log.space`. A *far* one is a pointer to `i64`.
"""

from __future__ import annotations

from naiad.ir.core import Effect, Op, Value, op
from naiad.ir.types import Pointer, Type, i1, i32, i64

FAR = Pointer(i64)


@op("log.mark", Effect.VISIBLE)
class Mark(Op):
    """The start or the end of a named scope. The profiler replaces it by the ops below."""

    scope: str
    starts: bool

    def infer(self) -> tuple[Type, ...]:
        return ()


@op("log.warp")
class Warp(Op):
    """This warp's number within the program. A program on the CPU is one warp."""

    def infer(self) -> Type:
        return Type(i32)


@op("log.space", Effect.VISIBLE)
class Space(Op):
    """The near address of `size` bytes that last as long as the program.

    They are in shared memory on a GPU, at `offset`, and in the thread's own memory on the CPU.
    """

    size: int
    offset: int = 0

    def infer(self) -> Type:
        return Type(i64)


@op("log.write", Effect.VISIBLE)
class Write(Op):
    """Write an `i64` at a near or a far address, once for each warp in which `enabled` holds."""

    address: Value
    word: Value
    enabled: Value

    def infer(self) -> tuple[Type, ...]:
        self.require(self.address.type in (Type(i64), Type(FAR)), "a near or a far address")
        self.require((self.word.type, self.enabled.type) == (Type(i64), Type(i1)), "i64 and i1")
        return ()


@op("log.copy", Effect.VISIBLE)
class Copy(Op):
    """Copy `count` words that this warp has written from a near address to a far one."""

    source: Value
    target: Value
    count: Value

    def infer(self) -> tuple[Type, ...]:
        expected = [Type(i64), Type(FAR), Type(i32)]
        self.require([value.type for value in self.operands] == expected, "addresses and a count")
        return ()


@op("log.fence", Effect.VISIBLE)
class Fence(Op):
    """Keep the scheduler of instructions from moving any across this point."""

    def infer(self) -> tuple[Type, ...]:
        return ()
