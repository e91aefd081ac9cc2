"""Loops, unrolled or at run time.

A run-time loop carries the variables that exist before it and that its body may assign. The body is
lowered on the guess that each keeps its form. If a compile-time value turns out to change, or a
type does, the guess is corrected and the body is lowered again.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from naiad.frontend.branches import BREAK, CONTINUE, EXIT, RESULT, RUN, RUNNING, Branches
from naiad.frontend.merging import (
    Mismatch,
    Unusable,
    handles_in,
    placeholder,
    reconcile,
    tensors_in,
    with_handles,
)
from naiad.ir import Location, Region, Value, new_region, ops
from naiad.language import dtypes, loops, operators, rules
from naiad.language.rules import describe
from naiad.language.tensors import tensor, typed


@dataclass
class _Body:
    """A lowered body. Its region takes and yields the tensors of `carried`, in order."""

    region: Region
    carried: dict[str, Any]
    #: The exits that end the loop early.
    stops: frozenset[int]
    #: `EXIT` at the end of a trip.
    exit: Any


def _inside_range(index: tensor, end: tensor, step: tensor) -> tensor:
    return operators.select(step > 0, index < end, (step < 0) & (index > end))


def _has_next(index: tensor, end: tensor, step: tensor) -> tensor:
    """Whether `index + step` is in the range, given that `index` is, even if the sum would wrap."""
    unsigned = dtypes.get_int_dtype(index.dtype.primitive_bitwidth, signed=False)
    ascends = step > 0
    low, high = operators.select(ascends, index, end), operators.select(ascends, end, index)
    distance = operators.apply("sub", high, low)
    stride = operators.select(ascends, step, -step)
    return rules.bitcast(distance, unsigned) > rules.bitcast(stride, unsigned)


def _in_same_order(value: tensor, to: dtypes.dtype) -> tensor:
    """Map between signed and unsigned, so that an unsigned range can count by a signed step."""
    if value.dtype == to:
        return value
    top_bit = 1 << to.primitive_bitwidth - 1
    return rules.bitcast(value, to) ^ rules.constant(
        -top_bit if to.is_int_signed() else top_bit, to
    )


def index_before(earlier: Any, start: tensor) -> tensor:
    """A loop's index after no trips: the value that its variable had, if that was an integer."""
    is_index = isinstance(earlier, int) or (isinstance(earlier, tensor) and earlier.type.is_int())
    return rules.convert(earlier, start.dtype) if is_index else start


class Statements(Branches):
    """Lowers a whole function body."""

    def visit_For(self, node: ast.For) -> None:
        if node.orelse:
            self.refuse(node, "`else` after a loop")
        iterable = self.visit(node.iter)
        if isinstance(iterable, loops.range):
            self._lower_range(node, iterable)
            return
        items = self.unrolled(node.iter, iterable)
        with self.inliner.unrolling(len(items)):
            for item in items:
                if RUN in self.exits:
                    self.unless_left(functools.partial(self._unrolled_trip, node, item))
        self.resume_after(BREAK)

    def _unrolled_trip(self, node: ast.For, item: Any) -> None:
        self.assign(node.target, item, keep_constant=True)
        self.run(node.body)
        self.resume_after(CONTINUE)

    def _lower_range(self, node: ast.For, bounds: loops.range) -> None:
        if not isinstance(node.target, ast.Name):
            self.refuse(node.target, "unpacking the index of a range")
        name = node.target.id
        self.point_at(node.iter)
        start, end, step = bounds.typed_bounds()
        self.variables[name] = index_before(self.variables.get(name), start)
        dtype = start.dtype
        start, end = _in_same_order(start, step.dtype), _in_same_order(end, step.dtype)
        location, index = self.point_at(node), typed(Value(start.handle.type, name=name))

        def trip() -> None:
            self.variables[name] = _in_same_order(index, dtype)
            self.run(node.body)

        body = self._lower_body(self.source.assigned_in([node]), trip, location)
        inits, region = handles_in(list(body.carried.values())), body.region
        if not body.stops:
            region.arguments.insert(0, index.handle)
            loop = ops.For(
                start.handle, end.handle, step.handle, inits, region, bounds.num_stages,
                bounds.loop_unroll_factor, bounds.flatten, bounds.warp_specialize,
                hoist=not bounds.disable_licm,
            )  # fmt: skip
            self._leave(body, self.builder.append(loop), RUNNING)
            return
        enters = _inside_range(start, end, step).handle
        with self.builder.inside(region):
            goes_on = _has_next(index, end, step) & (body.exit == RUN)
            region.yields += (operators.apply("add", index, step).handle, goes_on.handle)
        region.arguments += (index.handle, Value(enters.type))
        test = new_region(argument.type for argument in region.arguments)
        test.yields = (test.arguments[-1],)
        results = self.builder.append(
            ops.While((*inits, start.handle, enters), test, region, not bounds.disable_licm)
        )
        self._leave(body, results, RUNNING)

    def visit_While(self, node: ast.While) -> None:
        if node.orelse:
            self.refuse(node, "`else` after a loop")
        test: ast.expr = node.test
        statements = node.body
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(test)):
            # The body must see what the test assigns, so the test moves into it.
            leave = ast.If(test, [], [ast.copy_location(ast.Break(), node)])
            statements = [ast.copy_location(leave, node), *statements]
            test = ast.copy_location(ast.Constant(True), test)
        location, before = self.point_at(node), self.variables
        with self.builder.inside(Region()):
            self.variables = dict(before)
            first = self.visit(test)
            hoists = not (isinstance(first, loops.condition) and first.disable_licm)
            if self._loop_test(test, first) is False:
                self.variables = before
                return
        self.variables = before
        names = self.source.assigned_in(statements)
        body = self._lower_body(names, lambda: self.run(statements), location)
        region, endless = self._lower_test(test, body, location)
        inits = handles_in(list(body.carried.values()))
        results = self.builder.append(ops.While(inits, region, body.region, hoists))
        self._leave(body, results, frozenset() if endless and body.stops else RUNNING)

    def _loop_test(self, node: ast.expr, value: Any) -> tensor | bool:
        return self.condition(
            node, value.condition if isinstance(value, loops.condition) else value
        )

    def _lower_test(self, node: ast.expr, body: _Body, location: Location) -> tuple[Region, bool]:
        """The region that decides on another trip, and whether the test is always true."""
        after = self.variables
        region = new_region(argument.type for argument in body.region.arguments)
        handles = iter(region.arguments)
        self.variables = after | {n: with_handles(v, handles) for n, v in body.carried.items()}
        with self.inliner.nested(Region() if body.stops else region) as tested:
            holds = self._loop_test(node, self.visit(node))
            tested.yields = (rules.to_tensor(holds).handle,)
        self.builder.location = location
        if body.stops:
            # The test may have effects, which must not happen after a `break`.
            with self.builder.inside(region):
                stopped = Region(yields=(rules.to_tensor(False).handle,))
                running = self.variables[EXIT] == RUN
                region.yields = self.builder.append(ops.If(running.handle, tested, stopped))
        self.variables = after
        return region, holds is True

    def _lower_body(
        self, names: Sequence[str], lower: Callable[[], None], location: Location
    ) -> _Body:
        before = self.variables
        while True:
            carried = {
                n: before[n] for n in names if n in before and type(before[n]) is not Unusable
            }
            region = new_region(handle.type for handle in handles_in(list(carried.values())))
            handles = iter(region.arguments)
            inside = {name: with_handles(value, handles) for name, value in carried.items()}
            self.variables, self.exits = before | inside, RUNNING
            with self.inliner.nested(region):
                lower()
                self.resume_after(CONTINUE)
            self.builder.location = location
            ends = self._settle(carried, inside | self.variables, before, location)
            if ends is not None:
                break
        at_end, stops = self.variables, self.exits - RUNNING
        self.variables, self.exits = before, RUNNING
        for name in names:
            if name in at_end and name not in before:
                reason = f"`{name}` is not defined after this loop: only its body assigns it"
                before[name] = Unusable(location, reason, f"give `{name}` a value before the loop")
        exit = at_end[EXIT]
        if stops:
            exit = rules.to_tensor(exit)
            carried[EXIT] = rules.to_tensor(RUN)
            ends.append(exit)
            if RESULT in at_end:
                carried[RESULT] = placeholder(at_end[RESULT], self.inliner.arguments)
                ends.append(at_end[RESULT])
        region.yields = handles_in(ends)
        region.arguments += [Value(end.type) for end in region.yields[len(region.arguments) :]]
        return _Body(region, carried, stops, exit)

    def _settle(
        self,
        carried: dict[str, Any],
        at_end: dict[str, Any],
        before: dict[str, Any],
        location: Location,
    ) -> list[Any] | None:
        """The values that a trip yields, or None after correcting `before` for another attempt."""
        ends, settled = [], True
        for name, first in carried.items():
            last = at_end[name]
            try:
                general, end = reconcile(first, last)
            except Mismatch:
                reason = (
                    f"`{name}` is {describe(first)} before this loop "
                    f"and {describe(last)} at the end of its body"
                )
                help = "a variable must keep its type and shape from one trip to the next"
                before[name] = (
                    last if isinstance(last, Unusable) else Unusable(location, reason, help)
                )
                settled = False
                continue
            if len(tensors_in(general)) != len(tensors_in(first)):
                before[name], settled = general, False
            ends.append(end)
        return ends if settled else None

    def _leave(self, body: _Body, results: Sequence[Value], by_test: frozenset[int]) -> None:
        handles = iter(results)
        for name, value in body.carried.items():
            self.variables[name] = with_handles(value, handles)
        self.narrow(by_test | body.stops)
        self.resume_after(BREAK)
