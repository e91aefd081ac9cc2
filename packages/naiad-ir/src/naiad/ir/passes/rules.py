"""The table of `simplify`'s rules, and a builder that applies them to whatever it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from naiad.ir import ops
from naiad.ir.builder import Builder
from naiad.ir.core import Op, Value
from naiad.ir.passes.constants import fold
from naiad.ir.types import Number, Shape

Outcome = Value | Sequence[Value] | None
Rule = TypeVar("Rule", bound=Callable[[Any, Builder], Outcome])

_RULES: dict[type[Op], Callable[[Any, Builder], Outcome]] = {}

#: These compute an element from the operands' elements alone, whatever the shape.
LANEWISE = frozenset({
    ops.Unary, ops.Binary, ops.Fma, ops.Compare, ops.Select, ops.Cast, ops.Bitcast, ops.AddPointer,
    ops.Math,
})  # fmt: skip


def simplifies(*op_classes: type[Op]) -> Callable[[Rule], Rule]:
    """Register the rule that gives replacements for an op's results, or None to keep the op."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(op_classes, rule))
        return rule

    return register


def _unrepeated_shape(operands: list[Value]) -> Shape | None:
    """The least shape that holds all the operands' different elements, if they are broadcasts."""
    least: Shape = ()
    for operand in operands:
        if type(operand.producer) is not ops.Broadcast:
            return None
        if shape := operand.producer.source.type.shape:
            least = tuple(map(max, least, shape)) if least else shape
    return least


class SimplifyingBuilder(Builder):
    """Adds the simplest form of each op. A rule's own new ops come back here, so one walk is enough."""

    def append(self, op: Op) -> tuple[Value, ...]:
        op.results = tuple([Value(type, op) for type in op.result_types()])
        op.location = self.location
        return self.offer(op) or op.results

    def offer(self, op: Op) -> tuple[Value, ...] | None:
        """Add an op that already has its results, or give the values that replace them."""
        rule = _RULES.get(type(op))
        outcome = rule(op, self) if rule else None
        if outcome is None and type(op) in LANEWISE:
            outcome = self._shrink(op)
        if outcome is None:
            self.region.ops.append(op)
            return None
        return (outcome,) if isinstance(outcome, Value) else tuple(outcome)

    def _shrink(self, op: Op) -> Value | None:
        """Fold a scalar op, or compute on a tile's operands before they are broadcast."""
        operands, (result,) = op.operands, op.results
        full = result.type.shape
        if not full:
            number = fold(op, operands)
            if number is None or not isinstance(result.element, Number):
                return None
            return self.constant(number, result.element)
        least = _unrepeated_shape(operands)
        if least is None or least == full:
            return None

        def unrepeated(operand: Value) -> Value:
            assert type(operand.producer) is ops.Broadcast
            return self.broadcast(operand.producer.source, least)

        op.map_operands(unrepeated)
        op.results = (Value(result.type.with_shape(least), op, result.name),)
        (small,) = self.offer(op) or op.results
        return self.broadcast(small, full)
