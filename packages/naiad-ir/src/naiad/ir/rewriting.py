"""The one way that passes change a function: a forward walk that rebuilds each region."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from naiad.ir.builder import Builder
from naiad.ir.core import Op, Region, Value

#: Gives the values that replace an op's results, or None to keep the op.
Rule = Callable[[Op, Builder], Value | Sequence[Value] | None]

Heir = TypeVar("Heir", bound=Op)


def rewrite(region: Region, rule: Rule, replaced: dict[Value, Value] | None = None) -> None:
    """Offer each op to `rule`, after substituting its operands and rewriting its regions.

    What the rule builds goes before the op and is not offered again. `replaced` holds
    substitutions to start with, and collects the new ones.
    """
    known = {} if replaced is None else replaced

    def current(value: Value) -> Value:
        return known.get(value, value)

    builder = Builder(region)
    pending, region.ops = region.ops, []
    for op in pending:
        if known:
            op.map_operands(current)
        for nested in op.regions:
            rewrite(nested, rule, known)
        builder.location = op.location
        outcome = rule(op, builder)
        if outcome is None:
            region.ops.append(op)
        else:
            values = [outcome] if isinstance(outcome, Value) else outcome
            known.update(zip(op.results, values, strict=True))
    region.yields = tuple(map(current, region.yields))


def substitute(region: Region, replaced: dict[Value, Value]) -> None:
    rewrite(region, lambda _op, _builder: None, replaced)


def take_over(new: Heir, old: Op) -> Heir:
    """Give `new` the results and the location of `old`, so that no use needs an update."""
    new.results, new.location = old.results, old.location
    for result in new.results:
        result.producer = new
    return new
