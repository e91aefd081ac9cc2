"""What reductions and scans share. A combiner of plain arithmetic runs on whole vectors."""

from __future__ import annotations

from naiad.cpu.lowering.context import Context
from naiad.cpu.planning.costs import is_formula
from naiad.ir import Number, Region, ops
from naiad.ir.types import i64
from naiad.llvm.arithmetic import constant
from naiad.llvm.emitter import Reg, Values


def is_vectorisable(region: Region) -> bool:
    return all(
        type(op) is ops.Constant
        or (isinstance(op, ops.Elementwise) and is_formula(op) and not op.result.shape)
        for op in region.ops
    )


def combine_unless_first(
    cx: Context, op: ops.Combining, first: Reg, earlier: Values, later: Values
) -> list[Reg]:
    """Without an identity to start from, the first step of a loop just takes its operand."""
    if is_vectorisable(op.combiner) and first.known is None:
        combined = cx.apply(op.combiner, [*earlier, *later])
        return [cx.e.select(first, a, b) for a, b in zip(later, combined, strict=True)]
    return cx.e.branch(first, lambda: later, lambda: cx.apply(op.combiner, [*earlier, *later]))


def blank(op: ops.Combining, lanes: int) -> list[Reg]:
    elements = [s.element if isinstance(s.element, Number) else i64 for s in op.sources]
    return [constant(0.0 if element.is_float else 0, element, lanes) for element in elements]
