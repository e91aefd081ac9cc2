"""Puts a fence between threads' accesses to memory and those of the engines.

A thread that writes what an engine will read fences right afterwards, before the barrier. Where an
engine overwrites or loads what threads may have touched, the thread that starts it fences after the
barrier. The first load of each buffer does so for other buffers and for global memory, since a loop
is pipelined only if it writes nothing that it loads.
"""

from __future__ import annotations

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.passes.bulk.storing import Rivals
from naiad.ir import Builder, Function, Op, Value, ops
from naiad.ir.queries import ops_in_loops
from naiad.ir.rewriting import rewrite


def _buffers(members: list[Op], *kinds: type[Op]) -> set[gpu.Allocate]:
    operands = (value for op in members if isinstance(op, kinds) for value in op.operands)
    return set(filter(None, map(gpu.buffer_of, operands)))


def place_fences(function: Function) -> None:
    everything = list(function.body.walk())
    if any(isinstance(op, async_ops.Boxed) for op in everything):
        _fence_copies(function, everything)
    engines_read = _buffers(everything, async_ops.GroupDot, async_ops.BulkStore)

    def rule(op: Op, b: Builder) -> tuple[Value, ...] | None:
        written: tuple[Value, ...] = ()
        if isinstance(op, gpu.Write | gpu.Put):
            written = (op.view,)
        elif type(op) is gpu.Wait and op.pending is not None:
            written = op.rings
        if engines_read.isdisjoint(map(gpu.buffer_of, written)):
            return None
        b.region.ops.append(op)
        b.append(async_ops.Fence())
        return op.results

    if engines_read:
        rewrite(function.body, rule)


def _fence_copies(function: Function, everything: list[Op]) -> None:
    rivals, repeated = Rivals(function), ops_in_loops(function.body)
    touching = gpu.Read, gpu.Write, gpu.Pick, gpu.Put, gpu.Scan, gpu.Copy, ops.Dot
    touched, loaded = _buffers(everything, *touching), set()
    for position, op in enumerate(everything):
        if not isinstance(op, async_ops.BulkLoad | async_ops.BulkStore):
            continue
        buffer = gpu.buffer_of(op.view)
        assert buffer
        is_first = buffer not in loaded
        meets_threads = any(not isinstance(other, async_ops.Boxed) for other in rivals.of(op))
        if type(op) is async_ops.BulkLoad:
            loaded.add(buffer)
            earlier = touched if op in repeated else _buffers(everything[:position], *touching)
            if any(each is buffer or (is_first and _overlap(each, buffer)) for each in earlier):
                op.fence = "shared"
        if is_first and (meets_threads or rivals.communicates):
            op.fence = "all"


def _overlap(first: gpu.Allocate, second: gpu.Allocate) -> bool:
    return first.offset < second.end and second.offset < first.end
