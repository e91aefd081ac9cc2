"""Appends type-checked ops to a region."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from naiad.ir import ops
from naiad.ir.core import Op, Region, Value
from naiad.ir.location import UNKNOWN_LOCATION, Location
from naiad.ir.types import Number, Shape, Type


class Builder:
    """Each new op goes to the end of `region` and gets `location`."""

    def __init__(self, region: Region, location: Location = UNKNOWN_LOCATION) -> None:
        self.region = region
        self.location = location

    def append(self, op: Op) -> tuple[Value, ...]:
        """Add an op, whose regions must be complete, and give its results."""
        op.results = tuple(Value(type, op) for type in op.result_types())
        op.location = self.location
        self.region.ops.append(op)
        return op.results

    def emit(self, op: Op) -> Value:
        """Add an op that has one result."""
        (result,) = self.append(op)
        return result

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        """Build into `region` for a while."""
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer

    def constant(self, value: float, element: Number, shape: Shape = ()) -> Value:
        exact = float(value) if element.is_float else element.wrap(int(value))
        return self.broadcast(self.emit(ops.Constant(exact, element)), shape)

    def binary(self, kind: ops.BinaryKind, lhs: Value, rhs: Value) -> Value:
        return self.emit(ops.Binary(kind, lhs, rhs))

    def compare(self, predicate: ops.Predicate, lhs: Value, rhs: Value) -> Value:
        return self.emit(ops.Compare(predicate, lhs, rhs))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        return self.emit(ops.Select(condition, if_true, if_false))

    def cast(self, source: Value, to: Number) -> Value:
        return source if source.element is to else self.emit(ops.Cast(source, to))

    def broadcast(self, source: Value, shape: Shape) -> Value:
        return source if source.shape == shape else self.emit(ops.Broadcast(source, shape))

    def reshape(self, source: Value, shape: Shape) -> Value:
        return source if source.shape == shape else self.emit(ops.Reshape(source, shape))


def new_region(argument_types: Iterable[Type] = ()) -> Region:
    """An empty region with fresh arguments."""
    return Region([Value(type) for type in argument_types])
