"""Gives each guarded access a fast path, and a rare one that goes element by element.

An innermost loop that does not change its guards is compiled twice, so that the hot one has no
branch. The rare path computes its addresses in place, where they take no registers from the fast
one, and a rare copy is a small loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.sampling import is_computable, sample
from naiad.ir import Builder, Function, Op, Region, Type, Value, new_region, ops
from naiad.ir.cloning import clone_op
from naiad.ir.idioms import positions, remade, unravel
from naiad.ir.queries import defined_values
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32


def branch_on_guards(function: Function, threads: Threads) -> None:
    def rare(op: Op, b: Builder) -> Sequence[Value] | None:
        if not (choice := _choice(op)):
            return None
        assert isinstance(op, gpu.Spread)
        if isinstance(op, gpu.Copy):
            return _copy_in_a_loop(b, op, choice.if_false, threads)
        return _access_each(b, op, choice.if_false)

    def branch(op: Op, b: Builder, guards: Sequence[Value]) -> Sequence[Value] | None:
        if not guards:
            return None
        arms = []
        for rule in (take_fast_path, rare):
            copy = clone_op(op, {})
            if type(copy) is ops.For and rule is rare:
                copy.hoist = False
            arms.append(Region([], [copy], copy.results))
            rewrite(arms[-1], rule)
        return b.append(ops.If(reduce(partial(b.binary, "and"), guards), *arms))

    if any(map(_choice, function.body.walk())):
        rewrite(function.body, lambda op, b: branch(op, b, steady_guards(op)))
        rewrite(function.body, lambda op, b: branch(op, b, _guards([op])))


def _choice(op: Op) -> ops.Select | None:
    """What picks the pointer of a guarded access."""
    choice = op.pointer.producer if isinstance(op, gpu.Spread) and op.guarded else None
    return choice if type(choice) is ops.Select else None


def _guards(members: Sequence[Op]) -> list[Value]:
    repeats = (choice.condition.producer for choice in map(_choice, members) if choice)
    return list(dict.fromkeys(op.source for op in repeats if type(op) is ops.Broadcast))


def steady_guards(loop: Op) -> list[Value]:
    if type(loop) is not ops.For:
        return []
    inside = list(loop.body.walk())
    guards, is_innermost = _guards(inside), all(type(op) is not ops.For for op in inside)
    return guards if is_innermost and defined_values(loop.body).isdisjoint(guards) else []


def take_fast_path(op: Op, b: Builder) -> Sequence[Value] | None:
    if not (choice := _choice(op)):
        return None
    return b.append(remade(op, type(op), pointer=choice.if_true, guarded=False))


def _access_each(b: Builder, op: gpu.Spread, pointer: Value) -> tuple[Value, ...]:
    if is_computable(pointer):
        shape = pointer.shape
        pointer = sample(b, pointer, [positions(b, shape, axis) for axis in range(len(shape))])
    # With no preference of its own, it follows the layout of the fast path.
    alone = {"nearby": 1, "contiguous": 1, "vector": 1, "guarded": False}
    return b.append(remade(op, type(op), pointer=pointer, **alone))


def _copy_in_a_loop(b: Builder, op: gpu.Copy, pointer: Value, threads: Threads) -> Sequence[Value]:
    size = pointer.type.size
    count = min(size, threads.count)
    with b.inside(new_region([Type(i32)])) as body:
        indices = b.binary("add", b.broadcast(body.arguments[0], (count,)), b.emit(ops.Iota(count)))
        coordinates = unravel(b, indices, pointer.shape)
        mask = op.mask and sample(b, op.mask, coordinates)
        loaded = b.emit(gpu.Load(sample(b, pointer, coordinates), mask))
        b.append(gpu.Put(op.view, indices, loaded))
    start, stop, step = (b.constant(number, i32) for number in (0, size, count))
    return b.append(ops.For(start, stop, step, (), body, unroll=1, hoist=False))
