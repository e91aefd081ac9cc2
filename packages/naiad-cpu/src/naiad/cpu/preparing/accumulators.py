"""Moves a reduction into the loop that accumulates its tile.

On a GPU, `total += x` in a loop and one `sum(total)` after it save communication between threads.
Here they cost a tile in memory, a pass to clear it and a pass to reduce it, and the padding cannot
be skipped. So each trip reduces its own `x`, and the loop carries only the result. A float sum then
adds the same terms in another order.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from naiad.cpu.planning.tails import row_axis
from naiad.ir import Builder, Function, Op, Region, Value, ops
from naiad.ir.addresses import uniform_scalar
from naiad.ir.cloning import clone_region
from naiad.ir.passes.constants import constant_of
from naiad.ir.queries import count_uses
from naiad.ir.rewriting import rewrite

# In a shorter row, combining the lanes on every trip would cost more than it saves.
_SHORTEST_ROW = 128
_IDEMPOTENT = ("min", "max", "min_nan", "max_nan", "and", "or")


def reduce_in_loops(function: Function, reorder_float_sums: bool) -> None:
    """Leaves the old accumulators behind, dead."""
    uses = count_uses(function.body)

    def rule(op: Op, _: Builder) -> Value | None:
        if type(op) is not ops.Reduce or op.simple_kind not in ("add", *_IDEMPOTENT):
            return None
        (tile,) = op.sources
        long_row = op.axis == row_axis(tile) and tile.shape[op.axis] >= _SHORTEST_ROW
        exact = op.simple_kind != "add" or tile.element.is_integer
        suits = long_row and tile.element.bits >= 32 and (exact or reorder_float_sums)
        if suits and type(tile.producer) is ops.For and uses[tile] == 1:
            return _move(op, tile.producer, uses, starts)
        return None

    starts: dict[Op, list[Op]] = {}
    rewrite(function.body, rule)

    def insert_starts(op: Op, b: Builder) -> None:
        b.region.ops += starts.get(op, ())

    rewrite(function.body, insert_starts)


def _move(
    reduce: ops.Reduce, loop: ops.For, uses: Counter[Value], starts: dict[Op, list[Op]]
) -> Value | None:
    kind, position = reduce.simple_kind, loop.results.index(reduce.sources[0])
    assert kind is not None
    init, carried, update = (v[position] for v in (loop.inits, loop.carried, loop.body.yields))
    neutral = uniform_scalar(init)
    if neutral is None or (kind == "add" and constant_of(neutral) != 0):
        return None
    mask = None
    if type(choice := update.producer) is ops.Select and choice.if_false is carried:
        if uses[update] > 1:
            return None
        mask, update = choice.condition, choice.if_true
    if uses[update] > 1 or uses[carried] != (2 if mask else 1):
        return None

    b = Builder(loop.body, reduce.location)
    match update.producer:
        case ops.Binary(kind=found, lhs=lhs, rhs=rhs) if found == kind and carried in (lhs, rhs):
            term = rhs if lhs is carried else lhs
        case ops.Fma(a=left, b=right, c=addend) if kind == "add" and addend is carried:
            term = b.binary("mul", left, right)
        case _:
            return None
    term = b.select(mask, term, init) if mask else term
    part = b.emit(replace(reduce, sources=(term,), combiner=clone_region(reduce.combiner, {})))
    total = Value(part.type)
    loop.body.arguments.append(total)
    loop.body.yields += (b.binary(kind, total, part),)
    before = Builder(Region(), loop.location)
    loop.inits += (before.broadcast(neutral, part.shape),)
    starts.setdefault(loop, []).extend(before.region.ops)
    loop.results += (Value(part.type, loop),)
    return loop.results[-1]
