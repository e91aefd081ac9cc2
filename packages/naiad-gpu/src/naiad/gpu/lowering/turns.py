"""The ops with which warps take turns."""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.lowering.thread import Thread, lowers


@lowers(gpu.Lag)
def _lag(t: Thread, op: gpu.Lag) -> None:
    first = t.isa.uniform(t.e, t.number)
    waits = t.e.compare("uge" if op.later_half else "ult", first, t.threads.count // 2)
    t.e.branch(waits, lambda: t.isa.barrier(t.e))


@lowers(gpu.Priority)
def _priority(t: Thread, op: gpu.Priority) -> None:
    t.isa.prioritize(t.e, op.high)
