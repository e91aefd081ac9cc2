"""What the warps of a scan pass to each other."""

from naiad.gpu.layouts.linear import union
from naiad.gpu.layouts.registers import Layout, axis_bits
from naiad.ir import ops


def totals_bits(scan: ops.Scan, layout: Layout) -> int:
    """The bits of the index that tell apart the totals that cross warps. Zero if none do.

    By the time that a scan reaches its first bit of a warp, it has summed over the lower ones.
    """
    source = scan.sources[0]
    axis = union(axis_bits(source.shape, scan.axis))
    crossing = axis & union(layout.warps)
    summed = axis & (crossing & -crossing) - 1
    return source.type.size - 1 & ~summed if crossing else 0
