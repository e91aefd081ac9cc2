"""Honours `flatten=True`: the rings of an inner loop fill up during the previous tile's epilogue.

The loops stay nested, so the inner one has no branch. Only the loads that open its pipeline move:
they run once before the outer loop, and then after each inner loop for the trip that follows.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.passes.loops import trip_count
from naiad.gpu.passes.rings.run_ahead import slice_for, steadiness
from naiad.ir import Builder, Function, Op, Region, Value, ops
from naiad.ir.cloning import clone_op
from naiad.ir.idioms import against, with_number
from naiad.ir.origins import pointer_origins
from naiad.ir.queries import uses
from naiad.ir.remarks import remark
from naiad.ir.rewriting import rewrite


class Opening(NamedTuple):
    """Of a pipelined loop: its rings and channels, what first fills them, and its last op."""

    setup: list[Op]
    prologue: list[Op]
    end: Op


def flatten_loops(function: Function, openings: Sequence[Opening]) -> None:
    if not any(type(op) is ops.For and op.flatten for op in function.body.walk()):
        return
    origins = pointer_origins(function)

    def rule(loop: Op, b: Builder) -> Sequence[Value] | None:
        if type(loop) is not ops.For or not loop.flatten:
            return None
        inner = [opening for opening in openings if opening.end in loop.body.ops]
        if len(inner) != 1:
            return None
        (setup, prologue, end), body = inner[0], loop.body
        moved = [op for op in prologue if op.effects and type(op) is not gpu.Load]
        staying = dataclasses.replace(body, ops=[op for op in body.ops if op not in setup + moved])
        rest = dataclasses.replace(loop, body=staying)
        needed = slice_for(rest, (value for op in moved for value in uses(op)))
        if not needed or not all(map(steadiness(function, loop, origins), needed.ops + moved)):
            remark(loop, "not flattened: the next trip's loads depend on this one's work")
            return None
        originals = [loop.index, *(loop.carried[position] for position in needed.carried)]

        def run(b: Builder, members: list[Op], state: list[Value]) -> dict[Value, Value]:
            copies = dict(zip(originals, state, strict=True))
            b.region.ops += [clone_op(op, copies) for op in members]
            return copies

        b.region.ops += setup
        trips = trip_count(b, loop)
        with b.inside(Region()) as first:
            run(b, needed.ops + moved, [loop.start, *(loop.inits[k] for k in needed.carried)])
        b.append(ops.If(against(b, "ne", trips, 0), first, Region()))
        remaining = Value(trips.type)
        with b.inside(Region()) as following:
            now = run(b, needed.ops, originals)
            carried = (now.get(body.yields[k], body.yields[k]) for k in needed.carried)
            run(b, needed.ops + moved, [b.binary("add", loop.index, loop.step), *carried])
        with b.inside(Region()) as between:
            left = with_number(b, "sub", remaining, 1)
            b.append(ops.If(against(b, "ne", left, 0), following, Region()))
        place = staying.ops.index(end) + 1
        staying.ops[place:place] = between.ops
        staying.arguments.append(remaining)
        staying.yields += (left,)
        return b.append(dataclasses.replace(rest, inits=(*loop.inits, trips)))[:-1]

    rewrite(function.body, rule)
