"""Moves pure ops out of the loops that do not change their operands.

Each value has the depth of the region that defines it. One forward walk puts each op at the
greatest depth that it uses, but never takes it out of a branch, a combiner, or a loop with
`hoist=false`. No pure op traps, so running one before a loop that has no trip is harmless. Foreign
code might, and a loop might not end, so those stay.
"""

from __future__ import annotations

from naiad.ir import ops
from naiad.ir.core import Function, Region, Value

#: A set of depths is a bit mask. An op that must stay counts as using every depth.
_PINNED = -1
_STAYING = (ops.For, ops.While, ops.Foreign)


def hoist_invariants(function: Function) -> None:
    depth_bit: dict[Value, int] = {}
    open_regions: list[Region] = []

    def visit(region: Region, floor: int) -> int:
        """Hoist ops as far as depth `floor`, and give the depths that the region uses."""
        depth = len(open_regions)
        open_regions.append(region)
        depth_bit.update(dict.fromkeys(region.arguments, 1 << depth))
        pending, region.ops = region.ops, []
        all_used, visible = 0, (2 << depth) - 1
        for op in pending:
            regions = op.regions
            effects = op.own_effects if regions else op.effects
            used = _PINNED if effects or isinstance(op, _STAYING) else 0
            for operand in op.operands:
                used |= depth_bit[operand]
            for nested in regions:
                is_loop = isinstance(op, ops.For | ops.While) and op.hoist
                used |= visit(nested, floor if is_loop else depth + 1)
            target = max((used & visible).bit_length() - 1, floor)
            open_regions[target].ops.append(op)
            for result in op.results:
                depth_bit[result] = 1 << target
            all_used |= used
        for value in region.yields:
            all_used |= depth_bit[value]
        open_regions.pop()
        return all_used

    visit(function.body, 0)
