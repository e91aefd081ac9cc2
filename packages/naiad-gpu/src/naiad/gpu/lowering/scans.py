"""Scans, in any layout.

A thread first scans the neighbours that it holds. For the rest, each higher bit of the axis pairs
two groups: on the way up their totals merge, and on the way down the later group adds the earlier
one's total to its carry. The partner is in a register, in another lane, or in another warp. All
warps' totals cross shared memory at once.
"""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.linear import apply, bits, inverse, span, union
from naiad.gpu.layouts.registers import axis_bits
from naiad.gpu.layouts.scans import totals_bits
from naiad.gpu.layouts.visits import all_registers
from naiad.gpu.lowering import shared
from naiad.gpu.lowering.exchanges import COMMUTATIVE, shuffled
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.llvm.emitter import Reg, const

#: For each key, an element of each source. A warp's bit in a key means "of the other warp".
Totals = dict[int, list[Reg]]


class _Carry(NamedTuple):
    """The combination of all that comes earlier, if anything does."""

    values: list[Reg]
    exists: Reg


@lowers(gpu.Scan)
def _scan(t: Thread, op: gpu.Scan) -> list[Tile]:
    scanner, first = _Scanner(t, op), op.sources[0]
    axis = axis_bits(first.shape, op.axis)
    own = list(takewhile(lambda bit: bit not in scanner.layout.threads, axis))
    order = span(own)[:: -1 if op.reverse else 1]
    prefixes: Totals = {}
    totals: Totals = {}
    for start in t.registers(first, ~union(own)):
        running: list[Reg] = []
        for key in order:
            values = [t.tiles[source][start | key] for source in op.sources]
            running = scanner.combine(running, values) if running else values
            prefixes[start | key] = running
        totals[start] = running
    carries = scanner.carries(totals, axis[len(own) :], gathered=False)
    results = {
        key: scanner.after(carries[key & ~union(own)], values) for key, values in prefixes.items()
    }
    return [{key: row[k] for key, row in results.items()} for k in range(len(op.sources))]


class _Scanner:
    def __init__(self, t: Thread, op: gpu.Scan) -> None:
        self.t, self.op, self.layout = t, op, t.layout(op.sources[0])
        self.warp_bits = union(self.layout.warps) & union(axis_bits(op.sources[0].shape, op.axis))

    def combine(self, earlier: list[Reg], later: list[Reg]) -> list[Reg]:
        return self.t.call(self.op.combiner, earlier + later)

    def select(self, condition: Reg, if_true: list[Reg], if_false: list[Reg]) -> list[Reg]:
        return [self.t.e.select(condition, a, b) for a, b in zip(if_true, if_false, strict=True)]

    def after(self, carry: _Carry, values: list[Reg]) -> list[Reg]:
        """`values` with the carry before them."""
        if carry.exists.known is not None or any(op.effects for op in self.op.combiner.ops):
            return self.t.e.branch(
                carry.exists, lambda: self.combine(carry.values, values), lambda: values
            )
        return self.select(carry.exists, self.combine(carry.values, values), values)

    def carries(self, totals: Totals, axis: list[int], gathered: bool) -> dict[int, _Carry]:
        """The carry of each of this thread's own groups, over the bits of `axis`."""
        if not axis:
            return {key: _Carry(values, const(0, "i1")) for key, values in totals.items()}
        t, bit, rest = self.t, axis[0], axis[1:]
        if bit & self.warp_bits and not gathered:
            return self.carries(self.gather(totals), axis, gathered=True)
        groups = [key for key in totals if not key & bit]
        mine = [key for key in groups if not key & self.warp_bits]
        if bit not in self.layout.threads:
            early, late = (bit, 0) if self.op.reverse else (0, bit)
            merged = {key: totals[key | early] for key in groups}
            if rest:
                merged = {key: self.combine(merged[key], totals[key | late]) for key in groups}
            above, found = self.carries(merged, rest, gathered), {}
            for key in mine:
                found[key | early] = above[key]
                found[key | late] = _Carry(
                    self.after(above[key], totals[key | early]), const(1, "i1")
                )
            return found
        thread_bit = 1 << self.layout.threads.index(bit)
        is_late = t.e.binary("xor", t.has_bit(thread_bit), self.op.reverse)
        partners = {
            key: totals[key | bit]
            if bit & self.warp_bits
            else [shuffled(t, [value], thread_bit)[0] for value in totals[key]]
            for key in groups
        }
        merged = (
            {key: self.merge(is_late, totals[key], partners[key]) for key in groups}
            if rest
            else partners
        )
        above = self.carries(merged, rest, gathered)
        return {
            key: _Carry(
                self.select(is_late, self.after(above[key], partners[key]), above[key].values),
                t.e.binary("or", is_late, above[key].exists),
            )
            for key in mine
        }

    def merge(self, is_late: Reg, own: list[Reg], partner: list[Reg]) -> list[Reg]:
        if self.op.simple_kind in COMMUTATIVE:
            return self.combine(own, partner)
        return self.combine(self.select(is_late, partner, own), self.select(is_late, own, partner))

    def gather(self, totals: Totals) -> Totals:
        """Add the totals of the other warps along the axis."""
        t, size = self.t, self.op.sources[0].type.size
        kept = bits(totals_bits(self.op, self.layout))
        to_scratch = inverse(kept, size)
        layout = self.layout.mapped(to_scratch)
        for k, view in enumerate(self.op.scratch):
            shared.write(
                t, view, layout, {apply(to_scratch, key): totals[key][k] for key in totals}
            )
        t.barrier()
        everyone = dict(totals)
        for other in span(bits(self.warp_bits))[1:]:
            tiles = [
                shared.read(
                    t,
                    t.views[view],
                    view.element,
                    layout,
                    all_registers(view, layout),
                    apply(to_scratch, other),
                )
                for view in self.op.scratch
            ]
            for key in totals:
                everyone[key | other] = [tile[apply(to_scratch, key)] for tile in tiles]
        return everyone
