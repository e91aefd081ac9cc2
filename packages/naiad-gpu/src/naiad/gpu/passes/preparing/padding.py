"""Pads every axis to a power of two.

The padding holds arbitrary values. Ops that combine elements or have effects leave it out by its
position, which the pass knows from each value's logical shape. Afterwards every slice, reshape and
concatenation only renames bits of the index; the others have become gathers.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from naiad.ir import Builder, Function, Op, Region, Shape, Type, Value, new_region, ops
from naiad.ir.idioms import (
    against,
    along,
    both,
    like,
    positions,
    row_major,
    unravel,
    with_number,
)
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i1

Outcome = Value | Sequence[Value] | None


def padded(shape: Shape) -> Shape:
    return tuple(1 << (size - 1).bit_length() for size in shape)


def pad(function: Function) -> None:
    # The logical shapes of each op's operands and results. They stay when an operand is replaced.
    shapes: dict[Op, list[Shape]] = {}
    values = []
    for op in function.body.walk():
        shapes[op] = [value.type.shape for value in (*op.operands, *op.results)]
        values += [*op.results, *(a for region in op.regions for a in region.arguments)]
    ragged = {shape for found in shapes.values() for shape in found if shape != padded(shape)}
    for value in values:
        if value.type.shape in ragged:
            value.type = value.type.with_shape(padded(value.shape))

    def rule(op: Op, b: Builder) -> Outcome:
        if isinstance(op, ops.Slice):
            return _slice(b, op)
        if isinstance(op, ops.Concat):
            return _concat(b, op, shapes[op][0][op.axis], shapes[op][1][op.axis])
        return None if ragged.isdisjoint(shapes[op]) else _exclude_padding(b, op, shapes[op])

    rewrite(function.body, rule)


def _exclude_padding(b: Builder, op: Op, shapes: list[Shape]) -> Outcome:
    shape = shapes[0]
    match op:
        case ops.Iota():
            (op.size,) = padded(shape)
        case ops.Broadcast():
            op.shape = padded(op.shape)
        case ops.Reshape():
            return _reshape(b, op, shape)
        case ops.Access():
            op.mask = both(b, op.mask, _inside(b, shape))
        case ops.Histogram():
            op.mask = both(b, op.mask, _inside(b, shape))
            (op.bins,) = padded((op.bins,))
        case ops.Assert():
            op.condition = b.select(_inside(b, shape), op.condition, like(b, op.condition, 1))
        case ops.Dot() if shape[-1] != op.a.shape[-1]:
            op.a = _filled(b, op.a, shape, len(shape) - 1, 0)
            op.b = _filled(b, op.b, shapes[1], len(shape) - 2, 0)
        case ops.Combining():
            return _combining(b, op, shape)
        case ops.Map():
            return _only_inside(b, shape, op.sources, op.body)
        case ops.ExternCall(pure=False) | ops.InlineAsm(pure=False, pack=1):
            with b.inside(new_region(Type(value.element) for value in op.arguments)) as body:
                body.yields = b.append(dataclasses.replace(op, arguments=tuple(body.arguments)))
            return _only_inside(b, shape, op.arguments, body)
    return None


def _inside(b: Builder, shape: Shape, axes: Sequence[int] | None = None) -> Value:
    """Which elements are no padding, as far as `axes` go."""
    full, mask = padded(shape), None
    for axis in range(len(shape)) if axes is None else axes:
        if shape[axis] != full[axis]:
            real = against(b, "lt", b.emit(ops.Iota(full[axis])), shape[axis])
            mask = both(b, mask, along(b, real, full, axis))
    return mask or b.constant(1, i1, full)


def _filled(b: Builder, value: Value, shape: Shape, axis: int, number: float) -> Value:
    return b.select(_inside(b, shape, [axis]), value, like(b, value, number))


def _gathered(b: Builder, source: Value, shape: Shape, axis: int, shift: int) -> Value:
    """The elements of `source` from position `shift` on, with the index wrapping round."""
    if source.shape[axis] == 1:
        return b.broadcast(source, shape)
    moved = with_number(b, "add", positions(b, shape, axis), shift)
    return b.emit(ops.Gather(source, with_number(b, "and", moved, source.shape[axis] - 1), axis))


def _slice(b: Builder, op: ops.Slice) -> Value | None:
    op.size = op.result.shape[op.axis]
    if op.start % op.size == 0:
        return None
    return _gathered(b, op.source, op.result.shape, op.axis, op.start)


def _concat(b: Builder, op: ops.Concat, first: int, second: int) -> Value | None:
    if first == second == op.first.shape[op.axis]:
        return None
    shape, axis = op.result.shape, op.axis
    before = against(b, "lt", positions(b, shape, axis), first)
    parts = _gathered(b, op.first, shape, axis, 0), _gathered(b, op.second, shape, axis, -first)
    return b.select(before, *parts)


def _unbroken_runs(shape: Shape) -> list[int]:
    """The shape with each axis that has no padding merged into the one before it."""
    runs: list[int] = []
    for size in shape:
        if size.bit_count() > 1 or (not runs and size > 1):
            runs.append(size)
        elif runs:
            runs[-1] *= size
    return runs


def _reshape(b: Builder, op: ops.Reshape, old: Shape) -> Value | None:
    new, op.shape = op.shape, padded(op.shape)
    if _unbroken_runs(old) == _unbroken_runs(new):
        return None
    size = math.prod(op.shape)
    logical = row_major(b, unravel(b, b.emit(ops.Iota(size)), op.shape), new)
    indices = row_major(b, unravel(b, logical, old), padded(old))
    flat = b.reshape(op.source, (op.source.type.size,))
    return b.reshape(b.emit(ops.Gather(flat, indices, 0)), op.shape)


def _combining(b: Builder, op: ops.Combining, shape: Shape) -> Outcome:
    """Without a neutral element, each value is paired with whether it counts."""
    if (neutral := op.neutral) is not None:
        op.sources = (_filled(b, op.sources[0], shape, op.axis, neutral),)
        return None
    count, inner = len(op.sources), op.combiner
    firsts, seconds = inner.arguments[:count], inner.arguments[count:]
    first_counts, second_counts = Value(Type(i1)), Value(Type(i1))
    with b.inside(Region([*firsts, first_counts, *seconds, second_counts])) as combiner:
        with b.inside(Region()) as one:
            pairs = zip(firsts, seconds, strict=True)
            one.yields = tuple(b.select(first_counts, x, y) for x, y in pairs)
        two = Region([], inner.ops, inner.yields)
        combined = b.append(ops.If(b.binary("and", first_counts, second_counts), two, one))
        combiner.yields = (*combined, b.binary("or", first_counts, second_counts))
    sources = (*op.sources, _inside(b, shape))
    assert isinstance(op, ops.Reduce | ops.Scan)
    return b.append(dataclasses.replace(op, sources=sources, combiner=combiner))[:count]


def _only_inside(b: Builder, shape: Shape, sources: Sequence[Value], body: Region) -> Outcome:
    """A map that skips the padding, on which `body` might have effects or never end."""
    counts = Value(Type(i1))
    with b.inside(Region([*body.arguments, counts])) as guarded:
        with b.inside(Region()) as skipped:
            skipped.yields = tuple(like(b, value, 0) for value in body.yields)
        guarded.yields = b.append(ops.If(counts, Region([], body.ops, body.yields), skipped))
    return b.append(ops.Map((*sources, _inside(b, shape)), guarded))
