"""Gives each guarded access a fast path and a rare one that goes element by element.

The rare path computes its addresses inside its branch, so they take no registers outside it. For a
copy it is a loop, since it sits in the kernel's hottest code.
"""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.building import positions, remade, unravel
from naiad.gpu.passes.sampling import is_computable, sample
from naiad.ir import Builder, Function, Op, Region, Type, Value, new_region, ops
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32


def branch_on_guards(function: Function, threads: Threads) -> None:
    def rule(op: Op, b: Builder) -> tuple[Value, ...] | None:
        if not isinstance(op, gpu.Spread) or not op.guarded:
            return None
        choice = op.pointer.producer
        assert type(choice) is ops.Select and type(choice.condition.producer) is ops.Broadcast
        with b.inside(Region()) as fast:
            fast.yields = b.append(remade(op, type(op), pointer=choice.if_true, guarded=False))
        with b.inside(Region()) as rare:
            if isinstance(op, gpu.Copy):
                _copy_in_a_loop(b, op, choice.if_false, threads)
            else:
                rare.yields = _access_each(b, op, choice.if_false)
        return b.append(ops.If(choice.condition.producer.source, fast, rare))

    rewrite(function.body, rule)


def _access_each(b: Builder, op: gpu.Spread, pointer: Value) -> tuple[Value, ...]:
    if is_computable(pointer):
        shape = pointer.shape
        pointer = sample(b, pointer, [positions(b, shape, axis) for axis in range(len(shape))])
    # With no preference of its own, it follows the layout of the fast path.
    alone = {"nearby": 1, "contiguous": 1, "vector": 1, "guarded": False}
    return b.append(remade(op, type(op), pointer=pointer, **alone))


def _copy_in_a_loop(b: Builder, op: gpu.Copy, pointer: Value, threads: Threads) -> None:
    size = pointer.type.size
    count = min(size, threads.count)
    with b.inside(new_region([Type(i32)])) as body:
        indices = b.binary("add", b.broadcast(body.arguments[0], (count,)), b.emit(ops.Iota(count)))
        coordinates = unravel(b, indices, pointer.shape)
        mask = op.mask and sample(b, op.mask, coordinates)
        loaded = b.emit(gpu.Load(sample(b, pointer, coordinates), mask))
        b.append(gpu.Put(op.view, indices, loaded))
    start, stop, step = (b.constant(number, i32) for number in (0, size, count))
    b.append(ops.For(start, stop, step, (), body, unroll=1, hoist=False))
