"""Structured control flow."""

from __future__ import annotations

from collections.abc import Iterable

from naiad.ir.core import Op, Region, Value, op
from naiad.ir.types import Type, i1


def _types(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)


@op("if")
class If(Op):
    """Run one of two regions and give what it yields."""

    condition: Value
    then: Region
    otherwise: Region

    def infer(self) -> tuple[Type, ...]:
        self.require(self.condition.type == Type(i1), "a scalar i1 condition")
        self.require(
            not self.then.arguments + self.otherwise.arguments, "regions without arguments"
        )
        types = _types(self.then.yields)
        self.require(types == _types(self.otherwise.yields), "regions that yield the same types")
        return types


@op("for")
class For(Op):
    """Loop over Python's `range(start, stop, step)`. The index never wraps; a zero step runs no trip.

    `body` takes the index and the carried values, which begin as `inits`, and yields their next
    values. The results are their last values. The attributes are hints that change no result.
    """

    start: Value
    stop: Value
    step: Value
    inits: tuple[Value, ...]
    body: Region
    num_stages: int | None = None
    unroll: int | None = None
    flatten: bool = False
    warp_specialize: bool = False
    hoist: bool = True

    def infer(self) -> tuple[Type, ...]:
        index, carried = self.start.type, _types(self.inits)
        scalar = index.element.is_integer and not index.shape
        self.require(
            scalar and index == self.stop.type == self.step.type, "bounds of one integer type"
        )
        self.require(
            _types(self.body.arguments) == (index, *carried), "a body that takes its inits"
        )
        self.require(_types(self.body.yields) == carried, "a body that yields its inits' types")
        return carried

    @property
    def index(self) -> Value:
        return self.body.arguments[0]

    @property
    def carried(self) -> list[Value]:
        return self.body.arguments[1:]


@op("while")
class While(Op):
    """Run `body` for as long as `test` yields true. Both take the carried values."""

    inits: tuple[Value, ...]
    test: Region
    body: Region
    hoist: bool = True

    def infer(self) -> tuple[Type, ...]:
        carried = _types(self.inits)
        takes = _types(self.test.arguments) == _types(self.body.arguments) == carried
        self.require(takes, "regions that take its inits")
        self.require(_types(self.test.yields) == (Type(i1),), "a test that yields a scalar i1")
        self.require(_types(self.body.yields) == carried, "a body that yields its inits' types")
        return carried

    @property
    def carried(self) -> list[Value]:
        return self.body.arguments
