"""Finds the registers that nothing reads, so that lowering never computes them.

A vector access takes one mask for each vector and one address for each contiguous run. One
backward walk carries that through the arithmetic behind them.
"""

from __future__ import annotations

from collections import defaultdict

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.coalescing import vector_bits
from naiad.gpu.layouts.linear import apply, bits, union
from naiad.gpu.layouts.moves import VIEWS, index_map
from naiad.gpu.layouts.registers import Threads, axis_bits
from naiad.ir import Region, Value, ops
from naiad.llvm.arithmetic import LOWERED_OPS

_ALL = -1


def contiguous_bits(access: gpu.Spread) -> int:
    return union(axis_bits(access.pointer.shape, access.axis, access.contiguous))


def demanded_bits(body: Region, threads: Threads) -> dict[Value, int]:
    """For each value, the bits of the index that may be set in an element that is read."""
    demand: dict[Value, int] = defaultdict(int)

    def visit(region: Region) -> None:
        demand.update(dict.fromkeys(region.yields, _ALL))
        for op in reversed(region.ops):
            for nested in op.regions:
                visit(nested)
            operands = op.operands
            wanted = [_ALL] * len(operands)
            if isinstance(op, LOWERED_OPS):
                wanted = [demand[op.result]] * len(operands)
            elif isinstance(op, (*VIEWS, ops.Broadcast)):
                to_source, read = index_map(op), bits(demand[op.result] & op.result.type.size - 1)
                wanted = [union(apply(to_source, bit) for bit in read)]
            elif isinstance(op, gpu.Spread):
                wanted[0] = ~contiguous_bits(op)
                if op.mask:
                    vector = vector_bits(op, threads.layout_of(op.pointer))
                    wanted[operands.index(op.mask)] = ~union(vector)
            for operand, mask in zip(operands, wanted, strict=True):
                demand[operand] |= mask

    visit(body)
    return demand
