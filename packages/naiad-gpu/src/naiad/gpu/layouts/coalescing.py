"""Layouts for accesses to global memory."""

from __future__ import annotations

import math
from itertools import takewhile

from naiad.gpu.layouts.linear import log2
from naiad.gpu.layouts.registers import Layout, Threads, axis_bits
from naiad.gpu.ops import Spread
from naiad.ir import Shape

#: Memory is fetched in aligned pieces of this many bytes.
SECTOR_BYTES = 32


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


def waste(access: Spread, layout: Layout, reads: bool) -> int:
    """How many instructions of all warps touch each sector, as a power of two."""
    in_sector = min(access.nearby, SECTOR_BYTES // access.element_bytes)
    together = {*vector_bits(access, layout), *layout.lanes}
    split = sum(
        bit not in together for bit in axis_bits(access.pointer.shape, access.axis, in_sector)
    )
    return split + (layout.warps.count(0) if reads else 0)
