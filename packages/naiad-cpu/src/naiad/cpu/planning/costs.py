"""Which tiles can be computed wherever they are read, and what that costs."""

from __future__ import annotations

from collections import Counter

from naiad.cpu.planning.tails import keeps_rows, row_axis
from naiad.ir import Function, Op, Value, ops
from naiad.ir.addresses import source_axes
from naiad.ir.types import i1

# Expressions are cut at this depth, which bounds the recursion that emits them.
_DEEPEST = 40
# Below this size on both axes, a transpose is not worth a call to the library.
_SMALL_TRANSPOSE = 8

_MOVES = (ops.Broadcast, ops.Reshape, ops.Slice, ops.Iota)


def is_formula(op: Op) -> bool:
    """Whether any element of the op's result can be computed by itself, at any time."""
    if type(op) is ops.Transpose:
        old, new = row_axis(op.source), row_axis(op.result)
        if old is None or new is None or keeps_rows(op.result):
            return True
        return min(op.source.shape[old], op.result.shape[new]) < _SMALL_TRANSPOSE
    if isinstance(op, ops.Elementwise):
        return not isinstance(op, ops.Map | ops.InlineAsm) and not op.effects
    return isinstance(op, _MOVES)


def is_regrouping(op: Op) -> bool:
    """Whether the op is a reshape that splits or merges axes, and so needs a dense source."""
    return type(op) is ops.Reshape and source_axes(op.result) is None


def _instructions(op: Op) -> int:
    """Roughly the vector instructions for one vector of results."""
    match op:
        case ops.Math() | ops.ExternCall():
            return 10
        case ops.Binary(kind="div" | "rem"):
            return 5
        case ops.Cast(source=source, to=to) if any(
            e.is_float and e.bits == 8 for e in (source.element, to)
        ):
            return 8
    return int(isinstance(op, ops.Elementwise) and type(op) is not ops.Bitcast)


class Costs:
    """The cost of a formula counts its operands too, except those that will be stored anyway."""

    def __init__(self, function: Function) -> None:
        self.too_deep: set[Value] = set()
        self._cost: dict[Value, int] = {}
        formulas = []
        readers: Counter[Value] = Counter()
        for op in function.body.walk():
            readers.update(set(op.operands))
            if op.results and op.results[0].shape and is_formula(op):
                formulas.append(op)
        depths: dict[Value, int] = {}
        for op in formulas:
            operands, result = set(op.operands), op.result
            depths[result] = 1 + max((depths.get(v, 0) for v in operands), default=0)
            own = [v for v in operands if readers[v] == 1 or self.is_cheap(v)]
            self._cost[result] = _instructions(op) + sum(map(self.of, own))
            if depths[result] > _DEEPEST:
                self.too_deep.add(result)
                depths[result] = self._cost[result] = 0

    def of(self, value: Value) -> int:
        return self._cost.get(value, 0)

    def is_cheap(self, value: Value) -> bool:
        """Whether computing `value` again is no slower than storing and loading it."""
        # A mask would also have to be narrowed to bytes and widened again.
        return self.of(value) <= (6 if value.element is i1 else 3)
