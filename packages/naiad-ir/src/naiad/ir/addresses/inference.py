"""Finds the `Pattern` of every integer and pointer value of a function.

One forward walk applies a rule for each op. A loop's body is walked again until the facts about
its carried values, which only weaken, stop changing.
"""

from __future__ import annotations

from naiad.ir import ops
from naiad.ir.addresses import arithmetic
from naiad.ir.addresses.patterns import (
    LARGEST_DIVISOR,
    Pattern,
    Runs,
    either,
    pattern,
    power_dividing,
    unknown,
)
from naiad.ir.addresses.views import long_axes, source_axes
from naiad.ir.core import Function, Op, Region, Value
from naiad.ir.types import i1

#: Kernels promise whole blocks of `offsets % n` to get vectors, though the last block breaks that.
#: So a promise counts for no more than one vector's elements.
_TRUSTED_RUN = 16


class Patterns:
    """Maps a value to its facts. A value of an op that was added later is analysed on request."""

    def __init__(self, function: Function) -> None:
        self._found: dict[Value, Pattern] = {}
        for argument in function.body.arguments:
            runs = Runs(divisor=function.facts_of(argument).divisibility)
            self._found[argument] = pattern(argument.element, [runs])
        self._walk(function.body)

    def __getitem__(self, value: Value) -> Pattern:
        if value not in self._found and value.producer and not value.element.is_float:
            self._visit(value.producer)
        return self._found.get(value) or unknown(value.type)

    def _walk(self, region: Region) -> None:
        for op in region.ops:
            self._visit(op)

    def _visit(self, op: Op) -> None:
        if isinstance(op, ops.For | ops.While):
            self._loop(op)
            return
        for region in op.regions:
            self._walk(region)
        if isinstance(op, ops.If):
            for result, a, b in zip(op.results, op.then.yields, op.otherwise.yields, strict=True):
                self._found[result] = either(self[a], self[b])
            return
        for result in op.results:
            if not result.type.element.is_float:
                self._found[result] = self._rule(op, result) or unknown(result.type)

    def _loop(self, op: ops.For | ops.While) -> None:
        if isinstance(op, ops.For):
            start, stop, step = self[op.start], self[op.stop], self[op.step]
            low = start.low if step.low >= 0 else min(start.low, stop.low)
            runs = Runs(divisor=min(start.common_divisor, step.common_divisor))
            high = max(start.high, stop.high)
            if start.known is not None and step.known and step.known > 0:
                high = max(start.known, stop.high - 1 - (stop.high - 1 - start.known) % step.known)
            bounds = (low, high)
            self._found[op.index] = pattern(op.index.element, [runs], bounds)
        # Ranges would widen one trip at a time, so carried values have none.
        current = [pattern(init.element, self[init].axes) for init in op.inits]
        if op.results and op.results[0] in self._found:
            # An outer loop is being walked again. Starting afresh would take exponential time.
            current = [either(a, self._found[b]) for a, b in zip(current, op.results, strict=True)]
        while True:
            for region in op.regions:
                self._found.update(zip(region.arguments[::-1], current[::-1], strict=False))
                self._walk(region)
            yields = zip(current, op.body.yields, strict=True)
            following = [either(facts, self[value]) for facts, value in yields]
            if following == current:
                break
            current = following
        self._found.update(zip(op.results, current, strict=True))

    def _rule(self, op: Op, result: Value) -> Pattern | None:
        element = result.element
        match op:
            case ops.Binary():
                return arithmetic.combined(op.kind, self[op.lhs], self[op.rhs])
            case ops.Constant():
                value = int(op.value)
                return pattern(element, [Runs(divisor=power_dividing(value))], [value])
            case ops.Hint():
                return self._hinted(op)
            case ops.Block():
                return self[op.source]
            case ops.Broadcast() | ops.Transpose() | ops.Reshape():
                return self._rearranged(op)
            case ops.AddPointer():
                return arithmetic.advanced(self[op.pointer], self[op.offset])
            case ops.Compare() if not op.lhs.element.is_float:
                return arithmetic.compared(op.predicate, self[op.lhs], self[op.rhs])
            case ops.Iota():
                length = _covering(op.size)
                return pattern(
                    element, [Runs(length, 1, LARGEST_DIVISOR, length)], (0, op.size - 1)
                )
            case ops.Cast() if op.source.element.is_integer and element is not i1:
                return arithmetic.resized(self[op.source], element)
            case ops.Bitcast() if not op.source.element.is_float:
                return arithmetic.reinterpreted(self[op.source], element)
            case ops.Select():
                switches = [runs.constant for runs in self[op.condition].axes]
                return either(self[op.if_true], self[op.if_false], switches)
            case ops.GridQuery():
                return pattern(element, [Runs()], (0, 2**31 - 1))
            case ops.Slice():
                return self._cut(self[op.source], self[op.source], op.axis, op.start)
            case ops.Concat():
                return self._cut(self[op.first], self[op.second], op.axis, op.first.shape[op.axis])
            case ops.Unary() | ops.Cast() | ops.Math() | ops.Load(volatile=False):
                columns = zip(*(self[operand].axes for operand in op.operands), strict=False)
                axes = [Runs(constant=min(runs.constant for runs in axis)) for axis in columns]
                return pattern(element, axes)
        return None

    def _cut(self, first: Pattern, second: Pattern, axis: int, position: int) -> Pattern:
        """Facts for a tile whose runs along `axis` are moved by, or interrupted at, `position`."""
        switches = [LARGEST_DIVISOR] * len(first.axes)
        switches[axis] = power_dividing(position)
        return either(first, second, switches)

    def _rearranged(self, op: ops.Broadcast | ops.Transpose | ops.Reshape) -> Pattern:
        source, shape = self[op.source], op.result.shape
        divisor = source.common_divisor
        moves = source_axes(op.result)
        if moves is None:
            # Only runs along the innermost axis survive a change of the axes' sizes.
            old, new = long_axes(op.source.shape)[-1], long_axes(shape)[-1]
            length = power_dividing(op.source.shape[old] | shape[new])
            axes = [Runs(divisor=divisor)] * len(shape)
            axes[new] = self._cut(source, source, old, length).axes[old]
        else:
            axes = [Runs(1, _covering(size), divisor) for size in shape or (1,)]
            for runs, target in zip(source.axes, moves, strict=False):
                if target is not None:
                    axes[target] = runs
        return source._replace(axes=tuple(axes))

    def _hinted(self, op: ops.Hint) -> Pattern:
        source, inner = self[op.source], op.source.producer
        axes = []
        for axis, (runs, amount) in enumerate(zip(source.axes, op.amounts, strict=True)):
            promised = power_dividing(max(amount, 1))
            length = min(promised, _covering((op.source.shape or (1,))[axis]))
            if op.kind == "max_constancy":
                runs = runs._replace(constant=max(runs.constant, length))
            elif op.kind == "multiple_of":
                # The promise is about the starts of the true runs, which may be longer than ours.
                along_runs = runs.nearby > 1 or all(other.nearby == 1 for other in source.axes)
                if along_runs and runs.nearby <= runs.contiguous:
                    runs = runs._replace(divisor=max(runs.divisor, promised))
            elif min(length, _TRUSTED_RUN) >= runs.contiguous:
                divisor = runs.divisor
                if isinstance(inner, ops.Hint) and inner.kind == "multiple_of":
                    divisor = max(divisor, power_dividing(max(inner.amounts[axis], 1)))
                divisor = min(divisor, _TRUSTED_RUN) if length > _TRUSTED_RUN else divisor
                runs = Runs(min(length, _TRUSTED_RUN), 1, divisor, length)
            axes.append(runs)
        return pattern(source.element, axes, (source.low, source.high))


def _covering(size: int) -> int:
    """The length of one run that covers an axis."""
    return 1 << (size - 1).bit_length()
