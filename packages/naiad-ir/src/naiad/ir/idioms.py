"""Pieces of IR that several passes build."""

from __future__ import annotations

import dataclasses
from typing import Any, TypeVar

from naiad.ir import ops
from naiad.ir.builder import Builder, new_region
from naiad.ir.core import Op, Value
from naiad.ir.types import Number, Shape, Type, i32, u8, u16, u32, u64

UNSIGNED = {1: u8, 8: u8, 16: u16, 32: u32, 64: u64}

Made = TypeVar("Made", bound=Op)


def like(b: Builder, model: Value, number: float) -> Value:
    """`number` with the type of `model`."""
    if isinstance(model.element, Number):
        return b.constant(number, model.element, model.shape)
    return b.emit(ops.Bitcast(b.constant(number, u64, model.shape), model.element))


def with_number(b: Builder, kind: ops.BinaryKind, value: Value, number: float) -> Value:
    return b.binary(kind, value, like(b, value, number))


def against(b: Builder, predicate: ops.Predicate, value: Value, number: float) -> Value:
    return b.compare(predicate, value, like(b, value, number))


def both(b: Builder, first: Value | None, second: Value) -> Value:
    """The conjunction of two masks, of which the first may be absent."""
    return b.binary("and", first, second) if first else second


def along(b: Builder, vector: Value, shape: Shape, axis: int) -> Value:
    """Lay a 1-D tile along one axis of `shape`, and repeat it along the others."""
    upright = tuple(size if k == axis else 1 for k, size in enumerate(shape))
    return b.broadcast(b.reshape(vector, upright), shape)


def positions(b: Builder, shape: Shape, axis: int) -> Value:
    """Each element's position along an axis."""
    return along(b, b.emit(ops.Iota(shape[axis])), shape, axis)


def reduced(b: Builder, kind: ops.BinaryKind, tile: Value, axis: int) -> Value:
    with b.inside(new_region([Type(tile.element)] * 2)) as combiner:
        combiner.yields = (b.binary(kind, *combiner.arguments),)
    return b.emit(ops.Reduce((tile,), axis, combiner))


def row_major(b: Builder, coordinates: list[Value], shape: Shape) -> Value:
    """The index of the element of `shape` at `coordinates`."""
    index = b.cast(coordinates[0], i32)
    for coordinate, size in zip(coordinates[1:], shape[1:], strict=True):
        index = b.binary("add", with_number(b, "mul", index, size), b.cast(coordinate, i32))
    return index


def unravel(b: Builder, index: Value, shape: Shape) -> list[Value]:
    """The inverse of `row_major`. An index beyond the end wraps around."""
    coordinates, rest = [], b.cast(index, u32)
    for size in reversed(shape):
        coordinates.append(b.cast(with_number(b, "rem", rest, size), i32))
        rest = with_number(b, "div", rest, size)
    return coordinates[::-1]


def remade(op: Op, kind: type[Made], **changes: Any) -> Made:
    """An op of another class, with the fields that it has in common with `op`."""
    declared: Any = kind
    names = [field.name for field in dataclasses.fields(declared)]
    return kind(**{name: getattr(op, name) for name in names if name in op.roles} | changes)
