"""Layouts for accesses to global memory."""

from __future__ import annotations

import math
from itertools import takewhile

from naiad.gpu.layouts.linear import log2
from naiad.gpu.layouts.registers import Layout, Threads, axis_bits
from naiad.gpu.ops import Spread
from naiad.ir import Shape

#: The cache looks up one line of this many bytes at a time.
_LINE_BYTES = 128


def blocked(threads: Threads, shape: Shape, axis: int, vector: int, least: int = 1) -> Layout:
    """Each thread takes `vector` neighbours along `axis`, and the next thread the next ones.

    In a small tile they take fewer, down to `least`, so that more threads have work.
    """
    vector = max(min(vector, math.prod(shape) // threads.count), least)
    others = [other for other in reversed(range(len(shape))) if other != axis]
    order = [bit for each in (axis, *others) for bit in axis_bits(shape, each)]
    return threads.spread(order[log2(vector) :])


def vector_bits(access: Spread, layout: Layout) -> list[int]:
    """The bits of the index that one instruction of one thread covers."""
    run = axis_bits(access.pointer.shape, access.axis, access.vector)
    threads = layout.threads
    return list(takewhile(lambda bit: bit not in threads, run))


def stretch(access: Spread, layout: Layout) -> int:
    """How many neighbours one instruction of a warp accesses, up to a line, as a power of two."""
    length = min(access.nearby, _LINE_BYTES // access.element_bytes)
    together = {*vector_bits(access, layout), *layout.lanes}
    run = axis_bits(access.pointer.shape, access.axis, length)
    return len(list(takewhile(together.__contains__, run)))
