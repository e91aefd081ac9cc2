"""Folds constants and puts ops and control flow in their simplest form.

One forward walk offers each op to the rules of `identities` and `views`. A region that constants
select to run exactly once is inlined as the walk reaches it. A second walk runs only if there is
a `dot` that starts from zero. Ops that lose their last use stay for `eliminate_dead_code`.
"""

from __future__ import annotations

from collections.abc import Sequence

from naiad.ir import ops
from naiad.ir.core import Function, Op, Region, Value
from naiad.ir.passes import identities, views  # noqa: F401 (these register the rules)
from naiad.ir.passes.constants import constant_of
from naiad.ir.passes.fusion import accumulate_into_dots, starts_from_zero
from naiad.ir.passes.rules import LANEWISE, SimplifyingBuilder

#: Both sides of an `if` run for every element when together they have at most this many ops.
_MOST_SPECULATED_OPS = 64
_CHEAP = LANEWISE - {ops.Math} | {ops.Constant}


def _constant_indices(loop: ops.For) -> range | None:
    start, stop, step = map(constant_of, (loop.start, loop.stop, loop.step))
    if start is None or stop is None or step is None:
        return None
    return range(int(start), int(stop), int(step)) if step else range(0)


class _Walk:
    def __init__(self) -> None:
        self.replaced: dict[Value, Value] = {}
        self.saw_dot_from_zero = False

    def current(self, value: Value) -> Value:
        return self.replaced.get(value, value)

    def replace(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new, strict=True):
            self.replaced[before] = after
            if after.producer and not after.name:
                after.name = before.name

    def region(self, region: Region, per_element: bool) -> None:
        simplified = Region()
        region.yields = self.inline(region, SimplifyingBuilder(simplified), per_element)
        region.ops = simplified.ops

    def inline(self, region: Region, b: SimplifyingBuilder, per_element: bool) -> tuple[Value, ...]:
        """Simplify the ops of `region` into `b`, and give what it yields."""
        current = self.current
        for op in region.ops:
            op.map_operands(current)
            b.location, results = op.location, op.results  # A rule may reuse the op with new ones.
            outcome = self.with_regions(op, b, per_element) if op.regions else b.offer(op)
            if outcome is not None:
                self.replace(results, outcome)
            elif type(op) is ops.Dot and starts_from_zero(op):
                self.saw_dot_from_zero = True
        return tuple(map(current, region.yields))

    def with_regions(
        self, op: Op, b: SimplifyingBuilder, per_element: bool
    ) -> Sequence[Value] | None:
        if type(op) is ops.If:
            return self.branch(op, b, per_element)
        if type(op) is ops.For and (indices := _constant_indices(op)) is not None:
            if not indices:
                return op.inits
            if not indices[1:]:
                self.replace(op.body.arguments, (op.start, *op.inits))
                return self.inline(op.body, b, per_element)
        if isinstance(op, ops.For | ops.While):
            self.bypass_unchanged(op)
        for region in op.regions:
            self.region(region, per_element or isinstance(op, ops.Combining | ops.Map))
        return b.offer(op)

    def bypass_unchanged(self, loop: ops.For | ops.While) -> None:
        """Use the initial value wherever a loop only passes it on."""
        for slot, (init, following) in enumerate(zip(loop.inits, loop.body.yields, strict=True)):
            if following is loop.carried[slot] or self.current(following) is init:
                self.replaced[loop.carried[slot]] = self.replaced[loop.results[slot]] = init
                if type(loop) is ops.While:
                    self.replaced[loop.test.arguments[slot]] = init

    def branch(
        self, op: ops.If, b: SimplifyingBuilder, per_element: bool
    ) -> Sequence[Value] | None:
        if (condition := constant_of(op.condition)) is not None:
            return self.inline(op.then if condition else op.otherwise, b, per_element)
        self.region(op.then, per_element)
        self.region(op.otherwise, per_element)
        both = op.then.ops + op.otherwise.ops
        choices = list(zip(op.then.yields, op.otherwise.yields, strict=True))
        # A combiner without branches can run on a whole vector at once.
        most = _MOST_SPECULATED_OPS if per_element else 0
        cheap = len(both) <= most and all(type(member) in _CHEAP for member in both)
        if cheap and not any(result.shape for result in op.results):
            b.region.ops += both
            return [b.select(op.condition, first, second) for first, second in choices]
        for result, (first, second) in zip(op.results, choices, strict=True):
            if first is second:
                self.replaced[result] = first
        return b.offer(op)


def simplify(function: Function) -> None:
    walk = _Walk()
    walk.region(function.body, per_element=False)
    if walk.saw_dot_from_zero:
        accumulate_into_dots(function)
