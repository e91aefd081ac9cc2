"""Removes what no visible effect depends on: ops, loads, carried values and results of `if`.

Liveness spreads backwards from the ops that do more than read, so a value that only feeds its own
next trip is dead. A `while` always stays, because it may be waiting for another program.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

from naiad.ir import ops
from naiad.ir.core import Effect, Function, Op, Region, Value

_REMOVABLE = (Effect.NONE, Effect.READ)


def _columns(op: Op) -> list[Sequence[Value]]:
    """Lists with a value for each result. The last two flow into the others, which `op` defines."""
    if type(op) is ops.If:
        return [op.results, op.then.yields, op.otherwise.yields]
    if type(op) is ops.For:
        return [op.results, op.carried, op.inits, op.body.yields]
    if type(op) is ops.While:
        return [op.results, op.carried, op.test.arguments, op.inits, op.body.yields]
    return []


def _needed_to_run(op: Op) -> list[Value]:
    if type(op) is ops.If:
        return [op.condition]
    if type(op) is ops.For:
        return [op.start, op.stop, op.step]
    if type(op) is ops.While:
        return [*op.test.yields]
    return op.operands + [value for region in op.regions for value in region.yields]


class _Liveness:
    def __init__(self, body: Region) -> None:
        self.owners: dict[Op, Op | None] = {}
        #: For a value that control flow defines, the others at its position.
        self.companions: dict[Value, tuple[Value, ...]] = {}
        self.live_ops: set[Op] = set()
        self.live_values: set[Value] = set()
        self.pending: list[Value] = []
        self.survey(body, None)
        while self.pending:
            value = self.pending.pop()
            if value not in self.live_values:
                self.live_values.add(value)
                self.pending += self.companions.get(value, ())
                self.keep(value.producer)

    def survey(self, region: Region, owner: Op | None) -> None:
        for op in region.ops:
            self.owners[op] = owner
            regions = op.regions
            for nested in regions:
                self.survey(nested, op)
            if regions:
                for row in zip(*_columns(op), strict=True):
                    self.companions.update(dict.fromkeys(row[:-2], row))
            effects = op.own_effects if regions else op.effects
            if effects not in _REMOVABLE or type(op) is ops.While:
                self.keep(op)

    def keep(self, op: Op | None) -> None:
        while op is not None and op not in self.live_ops:
            self.live_ops.add(op)
            self.pending += _needed_to_run(op)
            op = self.owners[op]

    def sweep(self, region: Region) -> None:
        region.ops = [op for op in region.ops if op in self.live_ops]
        for op in region.ops:
            for nested in op.regions:
                self.sweep(nested)
            if isinstance(op, (ops.If, ops.For, ops.While)):
                _keep_positions(op, [result in self.live_values for result in op.results])


def _keep_positions(op: ops.If | ops.For | ops.While, kept: list[bool]) -> None:
    op.results = tuple(compress(op.results, kept))
    if isinstance(op, ops.If):
        for region in op.regions:
            region.yields = tuple(compress(region.yields, kept))
        return
    op.inits = tuple(compress(op.inits, kept))
    op.body.yields = tuple(compress(op.body.yields, kept))
    for region in op.regions:
        leading = [True] * (len(region.arguments) - len(kept))
        region.arguments = list(compress(region.arguments, leading + kept))


def eliminate_dead_code(function: Function) -> None:
    _Liveness(function.body).sweep(function.body)
