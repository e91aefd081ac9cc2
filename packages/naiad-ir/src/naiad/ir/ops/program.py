"""Ops through which a program sees its launch and speaks to its user."""

from __future__ import annotations

from naiad.ir.core import Effect, Op, Value, op
from naiad.ir.types import Type, i1, i32, i64


class GridQuery(Op):
    axis: int

    def infer(self) -> Type:
        self.require(0 <= self.axis < 3, "axis 0, 1 or 2")
        return Type(i32)


@op("program_id")
class ProgramId(GridQuery):
    """This program's position along an axis of the grid."""

    axis: int


@op("num_programs")
class NumPrograms(GridQuery):
    """The size of an axis of the grid."""

    axis: int


@op("clock", Effect.ORDER | Effect.VISIBLE)
class Clock(Op):
    """Read the processor's cycle counter."""

    def infer(self) -> Type:
        return Type(i64)


@op("print", Effect.VISIBLE)
class Print(Op):
    """Print a line for each element of each value, or just `prefix` if there are no values."""

    prefix: str
    values: tuple[Value, ...] = ()
    hex: bool = False

    def infer(self) -> tuple[Type, ...]:
        return ()


@op("assert", Effect.VISIBLE)
class Assert(Op):
    """Stop the launch with `message` unless every element of `condition` is true."""

    condition: Value
    message: str = ""

    def infer(self) -> tuple[Type, ...]:
        self.require(self.condition.element is i1, "an i1 condition")
        return ()


@op("assume", Effect.VISIBLE)
class Assume(Op):
    """The user's promise that `condition` is true."""

    condition: Value

    def infer(self) -> tuple[Type, ...]:
        self.require(self.condition.element is i1, "an i1 condition")
        return ()
