"""Finds tiles whose rows end in a run of equal elements.

A kernel pads a row of `n` elements to a power of two, masks it with `i < n`, and then computes on
the padding too. Past such an *edge* the mask is false, a masked load is its `other`, and whatever is
computed from those by element is constant as well. A store under the mask can stop at the edge, and
a reduction just after it.
"""

from __future__ import annotations

from naiad.ir import Function, Op, Value, ops
from naiad.ir.addresses import Box, find_box, source_axes
from naiad.ir.addresses.views import long_axes

# Rows shorter than this many granules have too little padding to be worth a test.
_LEAST_GRANULES = 4
_SUMMABLE = ("add", "min", "max", "min_nan", "max_nan", "and", "or")


def row_axis(value: Value) -> int | None:
    """The last axis longer than 1, along which vectors lie."""
    axes = long_axes(value.shape)
    return axes[-1] if axes else None


def keeps_rows(view: Value) -> bool:
    """Whether a broadcast, transpose or reshape has its source's rows as its own."""
    assert view.producer
    axes, source = source_axes(view), row_axis(view.producer.operands[0])
    return axes is not None and source is not None and axes[source] == row_axis(view)


class Tails:
    """An edge is named by the comparison that sets it."""

    def __init__(self, function: Function, granule: int) -> None:
        self.granule = granule
        self.edges: dict[Value, Box] = {}
        self._level: set[Value] = set()  # Constant along every whole row.
        self._constant_after: dict[Value, Value] = {}
        self._false_after: dict[Value, Value] = {}
        for op in function.body.walk():
            if len(op.results) == 1 and op.result.shape:
                self._visit(op, op.result)

    def edge_of(self, op: Op) -> Value | None:
        """The edge past which a store or a reduction need not read its data."""
        if type(op) is ops.Store and op.mask:
            return self._false_after.get(op.mask)
        if type(op) is ops.Reduce and op.simple_kind in _SUMMABLE:
            (source,) = op.sources
            if op.axis == row_axis(source) and source.element.bits >= 32:
                return self._constant_after.get(source)
        return None

    def _visit(self, op: Op, result: Value) -> None:
        if (axes := source_axes(result)) is not None:
            source = op.operands[0]
            if row_axis(result) not in axes or (source in self._level and keeps_rows(result)):
                self._level.add(result)
            elif keeps_rows(result):
                for facts in (self._constant_after, self._false_after):
                    if source in facts:
                        facts[result] = facts[source]
            return
        if type(op) is ops.Compare and self._is_edge(result):
            self._constant_after[result] = self._false_after[result] = result
            return
        masks: list[Value | None] = []
        deciding = op.operands if isinstance(op, ops.Elementwise) and not op.effects else None
        match op:
            case ops.Binary(kind="and", lhs=lhs, rhs=rhs):
                if edge := self._false_after.get(lhs) or self._false_after.get(rhs):
                    self._constant_after[result] = self._false_after[result] = edge
                    return
            case (
                ops.Select(condition=mask, if_false=other)
                | ops.Load(mask=Value() as mask, other=other)
            ):
                if mask in self._false_after:
                    masks, deciding = [self._false_after[mask]], [other] if other else []
        if deciding is not None and not op.regions:
            edges = {
                *masks,
                *(self._constant_after.get(v) for v in deciding if v not in self._level),
            }
            if not edges:
                self._level.add(result)
            elif len(edges) == 1 and (edge := edges.pop()):
                self._constant_after[result] = edge

    def _is_edge(self, mask: Value) -> bool:
        axes, size = long_axes(mask.shape), mask.type.size
        if len(axes) != 1 or size % self.granule or size < _LEAST_GRANULES * self.granule:
            return False
        box = find_box(None, mask, tuple(axes))
        if box and box.limits and box.limits[0].slope > 0:
            self.edges[mask] = box
        return mask in self.edges
