"""The swizzles that group products and bulk copies understand.

A tile is cut along its contiguous axis into *panels*, whose rows have at most 128 bytes and lie one
after another. In each row the 16-byte pieces are permuted by the number of the 128-byte line.
"""

from __future__ import annotations

import math

from naiad.gpu.isa import VECTOR_BYTES
from naiad.gpu.layouts.linear import bits, log2
from naiad.gpu.layouts.registers import axis_bits
from naiad.gpu.layouts.swizzles import LINE_BYTES, Bits
from naiad.ir import Shape

#: The permutation repeats after this many rows.
PERIOD_ROWS = LINE_BYTES // VECTOR_BYTES
#: It goes by the address, so a buffer must start where it does.
PANEL_ALIGNMENT = PERIOD_ROWS * LINE_BYTES


def swizzled_bytes(shape: Shape, axis: int, element_bytes: int) -> int:
    """The width of a panel, or 0 for a tile that is too small to swizzle and lies in plain rows."""
    width = min(shape[axis] * element_bytes, LINE_BYTES)
    return width if width > VECTOR_BYTES and math.prod(shape) >= shape[axis] * PERIOD_ROWS else 0


def panel_order(shape: Shape, axis: int, element_bytes: int) -> list[int]:
    """The bits of the index in the order in which they count bytes, before the permutation."""
    along, width = axis_bits(shape, axis), swizzled_bytes(shape, axis, element_bytes)
    inner = log2(width // element_bytes) if width else len(along)
    rows = [bit for bit in bits(math.prod(shape) - 1) if bit not in along]
    return along[:inner] + rows + along[inner:]


def panel_swizzle(shape: Shape, axis: int, element_bytes: int) -> Bits:
    pieces = max(swizzled_bytes(shape, axis, element_bytes) - VECTOR_BYTES, 0)
    order = panel_order(shape, axis, element_bytes)
    offsets = (element_bytes << order.index(bit) for bit in sorted(order))
    return tuple(offset ^ offset // PERIOD_ROWS & pieces for offset in offsets)


def box_of(shape: Shape, axis: int, element_bytes: int, largest: int) -> Shape:
    """The largest part of a tile, of at most `largest` along each axis, that is in one piece."""
    axis_of = {bit: each for each in range(len(shape)) for bit in axis_bits(shape, each)}
    box, previous = [1] * len(shape), axis
    for bit in panel_order(shape, axis, element_bytes):
        each = axis_of[bit]
        if box[each] == largest or each == axis != previous:
            break
        box[each], previous = 2 * box[each], each
    return tuple(box)
