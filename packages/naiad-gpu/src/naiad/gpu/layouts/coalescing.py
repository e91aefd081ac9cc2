"""Layouts for accesses to global memory."""

from __future__ import annotations

import math
from itertools import takewhile

from naiad.gpu.isa import VECTOR_BYTES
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
    return threads.spread(in_memory_order(shape, axis)[log2(vector) :])


def in_memory_order(shape: Shape, axis: int) -> list[int]:
    """The bits of the index, starting with those of `axis`."""
    others = [other for other in reversed(range(len(shape))) if other != axis]
    return [bit for each in (axis, *others) for bit in axis_bits(shape, each)]


def crosswise(threads: Threads, access: Spread, across: int) -> Layout:
    """Each thread takes a block: a vector of `access`, and up to a vector along `across`.

    Lanes first cover a cache line, and then continue along `across`, where they share banks.
    """
    shape, size = access.pointer.shape, access.element_bytes
    each, word = max(math.prod(shape) // threads.count, 1), max(4 // size, 1)
    vector = min(access.vector, max(each // word, word))
    depth = min(max(each // vector, 1), VECTOR_BYTES // size)
    own = axis_bits(shape, access.axis, vector) + axis_bits(shape, across, depth)
    line = axis_bits(shape, access.axis, _LINE_BYTES // size)
    near = axis_bits(shape, across, VECTOR_BYTES // size)
    order = dict.fromkeys(line + near + in_memory_order(shape, access.axis))
    return threads.spread(bit for bit in order if bit not in own)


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
