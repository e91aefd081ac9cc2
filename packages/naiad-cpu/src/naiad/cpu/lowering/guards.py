"""Evaluates the box of an access at run time: its guards, its strides and its live ranges."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from naiad.cpu.lowering.buffers import Index
from naiad.cpu.lowering.context import Context
from naiad.cpu.lowering.formulas import Reader
from naiad.ir import Shape
from naiad.ir.addresses import View, boxes
from naiad.ir.addresses.strides import Stride, Strides, known_stride
from naiad.llvm.emitter import const
from naiad.llvm.expressions import Expr, where

# A shorter run along a row costs more to describe than to gather by lane.
_SHORTEST_RUN = 16


def run_guards(box: boxes.Box) -> list[tuple[int, int, boxes.OneQuotient]]:
    """The divisions of a ramp, with its axis and slope. Each cuts that axis into runs."""
    found = []
    for guard in box.guards:
        if isinstance(guard, boxes.OneQuotient) and len(guard.strides) == 1:
            ((axis, stride),) = guard.strides.items()
            if (slope := known_stride(stride) or 0) > 0:
                found.append((axis, slope, guard))
    return found


class MeasuredBox:
    """All numbers are 64-bit, count from `corner`, and mean something only if `valid`.

    With `in_runs`, the box ends wherever a quotient would change, instead of being invalid.
    """

    def __init__(
        self, cx: Context, box: boxes.Box, shape: Shape, corner: Index, in_runs: bool = False
    ) -> None:
        self.e, self.reader, self.corner = cx.e, Reader(cx), corner
        self.true = Expr(cx.e, const(1, "i1"))
        self._tests: list[Expr] = []
        self.has_long_runs = self.true
        self.sizes = {axis: shape[axis] - Expr(cx.e, corner.at[axis]) for axis in box.free}
        for axis, slope, guard in run_guards(box) if in_runs else ():
            _, remainder, divisor = self.divide(guard)
            run = (divisor - remainder + (slope - 1)).binary("udiv", slope)
            self.sizes[axis] = self.sizes[axis].at_most(run.at_least(1))
            if axis == box.free[-1]:
                self.has_long_runs &= divisor >= _SHORTEST_RUN * slope
        self.strides = {axis: self.stride(box.strides.get(axis, ())) for axis in box.free}
        #: The live range along each free axis.
        self.low, self.high = self.ranges(box.limits, box.free)
        #: Whether the mask's uniform parts are true.
        self.live = self.all(map(self.sample, box.conditions))
        guards = [self.holds(guard) for guard in box.guards]
        self.valid = self.all([*guards, *self._tests])

    def number(self, value: int) -> Expr:
        return Expr(self.e, const(value))

    def all(self, conditions: Iterable[Expr]) -> Expr:
        return reduce(Expr.__and__, conditions, self.true)

    def sample(self, view: View) -> Expr:
        return Expr(self.e, self.reader.sample(view, self.corner))

    def wide(self, view: View) -> Expr:
        return self.sample(view).resize(64, view.value.element.is_signed)

    def stride(self, stride: Stride) -> Expr:
        total, greatest = self.number(0), 0
        for coefficient, factors in stride:
            total += reduce(Expr.__mul__, map(self.wide, factors), self.number(coefficient))
            greatest += abs(coefficient) << sum(factor.value.element.bits for factor in factors)
        if greatest > boxes.LARGEST_STRIDE:
            shifted = total + boxes.LARGEST_STRIDE
            self._tests.append(shifted.compare("ule", 2 * boxes.LARGEST_STRIDE))
        return total

    def reach(self, strides: dict[int, Expr], sizes: dict[int, Expr]) -> tuple[Expr, Expr]:
        """How far a linear form gets below and above its corner. Absent sizes are the box's."""
        below = above = self.number(0)
        for axis, stride in strides.items():
            span = stride * (sizes.get(axis, self.sizes[axis]) - 1)
            below, above = below + span.at_most(0), above + span.at_least(0)
        return below, above

    def whole_reach(self, strides: Strides) -> tuple[Expr, Expr]:
        return self.reach({axis: self.stride(stride) for axis, stride in strides.items()}, {})

    def ranges(
        self, limits: list[boxes.Limit], axes: Iterable[int]
    ) -> tuple[dict[int, Expr], dict[int, Expr]]:
        low = {axis: self.number(0) for axis in axes}
        high = {axis: self.sizes[axis] for axis in low}
        bounded = set()
        for lesser, greater, axis, slope, slack in limits:
            room, step = self.wide(greater) - self.wide(lesser) + slack, abs(slope)
            scaled = room + (step - 1) if slope > 0 else step - room
            bound = scaled.at_least(0).at_most(self.sizes[axis] * step)
            bound = bound.binary("udiv", step) if step > 1 else bound
            side, tighter = (high, Expr.at_most) if slope > 0 else (low, Expr.at_least)
            side[axis] = tighter(side[axis], bound) if (axis, slope > 0) in bounded else bound
            bounded.add((axis, slope > 0))
        return low, high

    def spans(self, low: dict[int, Expr], high: dict[int, Expr], axes: Iterable[int]) -> Expr:
        """Whether the ranges are the whole of these axes."""
        return self.all(low[axis].equals(0) & high[axis].equals(self.sizes[axis]) for axis in axes)

    def divide(self, guard: boxes.OneQuotient) -> tuple[Expr, Expr, Expr]:
        """The dividend at the corner, its remainder, and the divisor."""
        first, divisor = self.wide(guard.dividend), self.wide(guard.divisor)
        return first, first.binary("urem", where(divisor > 0, divisor, 1)), divisor

    def holds(self, guard: boxes.Guard) -> Expr:
        if isinstance(guard, boxes.Everywhere):
            axes = sorted({limit.axis for limit in guard.limits})
            whole = self.spans(*self.ranges(guard.limits, axes), axes)
            return whole & self.all(map(self.sample, guard.conditions))
        below, above = self.whole_reach(guard.strides)
        if isinstance(guard, boxes.Within):
            first = self.wide(guard.tile)
            # A corner of under 64 bits is in range by itself, so a form that only rises stays so.
            narrow = guard.tile.value.element.bits < 64
            from_low = self.true if narrow and below.reg.known == 0 else first >= guard.low - below
            return from_low & (first <= guard.high - above)
        first, remainder, divisor = self.divide(guard)
        return (first >= 0) & (remainder + below >= 0) & (remainder + above < divisor)
