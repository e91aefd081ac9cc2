"""Counts a loop's trips, and unrolls the loops that ask for it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from naiad.ir import Builder, Number, Value, new_region, ops
from naiad.ir.cloning import clone_region
from naiad.ir.idioms import UNSIGNED, against, like, with_number
from naiad.ir.passes.rules import SimplifyingBuilder

#: A greater factor counts as this one, which bounds the size of the code.
_MOST_COPIES = 64


def trip_count(b: Builder, loop: ops.For) -> Value:
    """How often `loop` runs, as an unsigned number."""
    b = SimplifyingBuilder(b.region, b.location)
    unsigned = UNSIGNED[max(loop.index.element.bits, 32)]
    rises = against(b, "gt", loop.step, 0)
    low, high = b.select(rises, loop.start, loop.stop), b.select(rises, loop.stop, loop.start)
    runs = b.binary("and", b.compare("lt", low, high), against(b, "ne", loop.step, 0))
    step = b.cast(loop.step, unsigned)
    stride = b.select(rises, step, b.emit(ops.Unary("neg", step)))
    distance = b.binary("sub", b.cast(high, unsigned), b.cast(low, unsigned))
    trips = with_number(b, "add", b.binary("div", with_number(b, "sub", distance, 1), stride), 1)
    return b.select(runs, trips, like(b, trips, 0))


def unroll(b: Builder, loop: ops.For, factor: int) -> Sequence[Value]:
    """A loop over whole groups of `factor` trips, and one over the trips that remain."""
    factor, trips = min(factor, _MOST_COPIES), trip_count(b, loop)
    groups = with_number(b, "div", trips, factor)
    grouped = _counted(b, loop, like(b, trips, 0), groups, loop.inits, factor)
    rest = with_number(b, "mul", groups, factor)
    return _counted(b, dataclasses.replace(loop, num_stages=1), rest, trips, grouped, 1)


def _counted(
    b: Builder, loop: ops.For, first: Value, end: Value, inits: Sequence[Value], copies: int
) -> Sequence[Value]:
    """Run the groups of `copies` trips that have the numbers from `first` up to `end`."""
    element, one = loop.index.element, like(b, first, 1)
    assert isinstance(element, Number)
    with b.inside(new_region(value.type for value in (first, *inits))) as body:
        count, *carried = body.arguments
        done = with_number(b, "mul", b.cast(count, element), copies)
        index = b.binary("add", loop.start, b.binary("mul", done, loop.step))
        for _ in range(copies):
            given = dict(zip(loop.body.arguments, (index, *carried), strict=True))
            trip = clone_region(dataclasses.replace(loop.body, arguments=[]), given)
            body.ops += trip.ops
            index, carried = b.binary("add", index, loop.step), list(trip.yields)
        body.yields = tuple(carried)
    counted = dataclasses.replace(loop, start=first, stop=end, step=one, unroll=1)
    return b.append(dataclasses.replace(counted, inits=tuple(inits), body=body))
