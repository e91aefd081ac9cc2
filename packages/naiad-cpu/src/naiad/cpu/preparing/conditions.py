"""Removes conditions that would cost a pass over a tile."""

from __future__ import annotations

from naiad.ir import Builder, Function, Op, Value, ops
from naiad.ir.addresses import Patterns
from naiad.ir.passes import eliminate_dead_code, simplify
from naiad.ir.passes.constants import COMPARISONS, constant_of
from naiad.ir.passes.rules import LANEWISE
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i1

# Up to this many ops on tiles, running both arms is quicker than storing what one gives.
_MOST_SPECULATED_OPS = 12
_CHEAP = LANEWISE - {ops.Math}
_ORDERINGS = ("lt", "le", "gt", "ge")
_FREE = (ops.Constant, ops.Broadcast)


def decide_bounds(function: Function) -> None:
    """Drop a mask such as `start + i < n` where a loop's constant range always satisfies it."""
    loops = (op for op in function.body.walk() if type(op) is ops.For)
    if all(constant_of(loop.stop) is None for loop in loops):
        return
    patterns, decided = Patterns(function), {}
    for op in function.body.walk():
        if type(op) is ops.Compare and op.predicate in _ORDERINGS and op.lhs.element.is_integer:
            holds, lhs, rhs = COMPARISONS[op.predicate], patterns[op.lhs], patterns[op.rhs]
            if holds(lhs.low, rhs.high) == holds(lhs.high, rhs.low):
                decided[op.result] = holds(lhs.low, rhs.high)

    def rule(op: Op, b: Builder) -> Value | None:
        if type(op) is ops.Compare and op.result in decided:
            return b.constant(decided[op.result], i1, op.result.shape)
        return None

    if decided:
        rewrite(function.body, rule)
        simplify(function)
        eliminate_dead_code(function)


def select_tiles(function: Function) -> None:
    """Turn an `if` between cheap formulas into `select`, which fuses with its readers."""

    def rule(op: Op, b: Builder) -> list[Value] | None:
        if type(op) is not ops.If or not any(result.shape for result in op.results):
            return None
        both = op.then.ops + op.otherwise.ops
        work = [member for member in both if not isinstance(member, _FREE)]
        cheap = len(work) <= _MOST_SPECULATED_OPS and all(type(m) in _CHEAP for m in work)
        if not cheap or any(result.element.is_pointer for result in op.results):
            return None
        b.region.ops += both
        pairs = zip(op.then.yields, op.otherwise.yields, strict=True)
        return [b.select(b.broadcast(op.condition, x.shape), x, y) for x, y in pairs]

    rewrite(function.body, rule)
