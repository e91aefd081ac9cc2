"""Ops that another package defines in terms of naiad's, so that every backend can run them."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.ir.builder import Builder
from naiad.ir.core import Function, IRError, Op, Region, Value
from naiad.ir.rewriting import rewrite


class Macro(Op):
    """Declare a subclass under `@op`. It stays one op, which passes can match, until it is compiled."""

    def expand(self, b: Builder) -> Value | Sequence[Value] | None:
        """Compute the results from the operands with other ops, which may be macros too."""
        raise NotImplementedError

    def expansion(self) -> Region:
        """The ops of `expand`, none of them a macro, yielding the results."""
        region = Region()
        made = self.expand(Builder(region, self.location))
        region.yields = (made,) if isinstance(made, Value) else tuple(made or ())
        given = tuple(value.type for value in region.yields)
        if given != self.result_types():
            wanted, got = (", ".join(map(str, types)) for types in (self.result_types(), given))
            raise IRError(f"{self.mnemonic} must expand to {wanted}, got {got}")
        rewrite(region, _expand)
        return region


def _expand(op: Op, b: Builder) -> tuple[Value, ...] | None:
    if not isinstance(op, Macro):
        return None
    expansion = op.expansion()
    b.region.ops += expansion.ops
    return expansion.yields


def expand_macros(function: Function) -> None:
    if any(isinstance(op, Macro) for op in function.body.walk()):
        rewrite(function.body, _expand)
