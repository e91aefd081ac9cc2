"""Finds the registers that nothing reads, so that lowering never computes them.

A vector access takes one mask for each vector and one address for each contiguous run, and an
integer or mask that is constant along a run is computed once for it. One backward walk carries that
through the arithmetic behind them.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.coalescing import vector_bits
from naiad.gpu.layouts.linear import apply, bits, union
from naiad.gpu.layouts.moves import VIEWS, index_map, slice_start
from naiad.gpu.layouts.registers import Threads, axis_bits
from naiad.ir import Function, Op, Region, Value, ops
from naiad.ir.addresses import Patterns
from naiad.llvm.arithmetic import LOWERED_OPS

_ALL = -1


class Part(NamedTuple):
    """The elements whose index is `start` but for the bits `varying`."""

    start: int
    varying: int


WHOLE = Part(0, _ALL)


def contiguous_bits(access: gpu.Spread) -> int:
    return union(axis_bits(access.pointer.shape, access.axis, access.contiguous))


class Demand:
    def __init__(self, function: Function, threads: Threads) -> None:
        #: For each value that is used, the bits that may be set in the index of an element read.
        self.bits: dict[Value, int] = defaultdict(int)
        #: For results of arithmetic, the bits of the index on which they do not depend.
        self.constant_bits: dict[Value, int] = {}
        #: What slices take of each value, and the values that have another use too.
        self._parts: dict[Value, list[Part]] = defaultdict(list)
        self._whole: set[Value] = set()
        self._threads, self._patterns = threads, Patterns(function)
        self._visit(function.body)

    def parts(self, value: Value) -> list[Part]:
        """What slices take of `value`, if it has no other use and that is less than all of it."""
        parts = [] if value in self._whole else self._parts[value]
        taken = sum(1 << part.varying.bit_count() for part in parts)
        return parts if taken < value.type.size else []

    def _note_parts(self, op: Op) -> None:
        parts, start = self.parts(op.result) if isinstance(op, (*VIEWS, ops.Slice)) else [], 0
        if isinstance(op, ops.Slice):
            parts, start = parts or [Part(0, op.result.type.size - 1)], slice_start(op)
        if not parts:
            self._whole.update(op.operands)
            return
        to_source = index_map(op)
        for first, varying in parts:
            images = union(apply(to_source, bit) for bit in bits(varying))
            self._parts[op.operands[0]].append(Part(start | apply(to_source, first), images))

    def _visit(self, region: Region) -> None:
        self._whole.update(region.yields)
        self.bits.update(dict.fromkeys(region.yields, _ALL))
        for op in reversed(region.ops):
            for nested in op.regions:
                self._visit(nested)
            self._note_parts(op)
            for operand, mask in zip(op.operands, self._wanted(op), strict=True):
                self.bits[operand] |= mask

    def _wanted(self, op: Op) -> list[int]:
        operands = op.operands
        if isinstance(op, LOWERED_OPS):
            result, constant = op.result, 0
            if result.shape and not result.element.is_float:
                for axis, runs in enumerate(self._patterns[result].axes):
                    constant |= union(axis_bits(result.shape, axis, runs.constant))
                self.constant_bits[result] = constant
            return [self.bits[result] & ~constant] * len(operands)
        if isinstance(op, (*VIEWS, ops.Broadcast)):
            to_source, read = index_map(op), bits(self.bits[op.result] & op.result.type.size - 1)
            return [union(apply(to_source, bit) for bit in read)]
        wanted = [_ALL] * len(operands)
        if type(op) is gpu.Window:
            wanted[1] = self.bits[op.result]
        if isinstance(op, gpu.Spread):
            wanted[0] = ~contiguous_bits(op)
            if op.mask:
                vector = vector_bits(op, self._threads.layout_of(op.pointer))
                wanted[operands.index(op.mask)] = ~union(vector)
        return wanted
