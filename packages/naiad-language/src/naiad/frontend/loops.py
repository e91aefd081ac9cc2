"""Loops, unrolled or at run time.

A run-time loop carries the variables that exist before it and that its body may assign. The body is
lowered on the guess that each keeps its form. If a compile-time value turns out to change, or a
type does, the guess is corrected and the body is lowered again. Where it matters how the loop ended, it
also carries out the variables that only its body assigns.
"""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from naiad.frontend.branches import (
    BREAK,
    CONTINUE,
    EXIT,
    FINISH,
    RESULT,
    RETURNING,
    RUN,
    RUNNING,
    Branches,
)
from naiad.frontend.dependencies import constant_key
from naiad.frontend.merging import (
    Mismatch,
    Partial,
    Unusable,
    handles_in,
    map_tensors,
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
    #: The variables that have a value only after some exits, and why they have none after the others.
    gaps: dict[str, dict[int, Unusable]]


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


def _usable(names: Sequence[str], variables: dict[str, Any]) -> dict[str, Any]:
    return {n: variables[n] for n in names if n in variables and type(variables[n]) is not Unusable}


def _forms(loop: ast.stmt, variables: dict[str, Any]) -> str:
    """The types and constants that a loop starts with, which decide how it is lowered."""
    names = sorted({node.id for node in ast.walk(loop) if isinstance(node, ast.Name)})
    usable = _usable(names, variables).items()
    return constant_key(
        [(name, map_tensors(value, lambda each: [each.type])) for name, value in usable]
    )


class _Finish(ast.stmt):
    """Ends a loop as its test would."""


class Statements(Branches):
    """Lowers a whole function body."""

    def visit_For(self, node: ast.For) -> None:
        iterable = self.visit(node.iter)
        if isinstance(iterable, loops.range):
            self._lower_range(node, iterable)
            return
        items = self.unrolled(node.iter, iterable)
        with self.inliner.unrolling(len(items)), self._keeping_variables(math.inf):
            for item in items:
                if RUN in self.exits:
                    self.unless_left(functools.partial(self._unrolled_trip, node, item))
        self._end_loop(node.orelse)

    @contextmanager
    def _keeping_variables(self, until: float) -> Iterator[None]:
        outer = self.kept_until
        self.kept_until = max(outer, until)
        yield
        self.kept_until = outer

    def _end_loop(self, orelse: Sequence[ast.stmt]) -> None:
        if orelse:
            self.unless_left(lambda: self.run(orelse), resuming=BREAK)
        else:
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
        index = typed(Value(start.handle.type, name=name))

        def trip() -> None:
            self.variables[name] = _in_same_order(index, dtype)
            self.run(node.body)

        names = sorted({name, *self.source.assigned_in(node.body)})
        body = self._lower_body(node, names, trip, breaks_matter=bool(node.orelse))
        inits, region = handles_in(list(body.carried.values())), body.region
        if not body.stops:
            region.arguments.insert(0, index.handle)
            loop = ops.For(
                start.handle, end.handle, step.handle, inits, region, bounds.num_stages,
                bounds.loop_unroll_factor, bounds.flatten, bounds.warp_specialize,
                hoist=not bounds.disable_licm,
            )  # fmt: skip
            self._leave(body, self.builder.append(loop), RUNNING, node.orelse)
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
        self._leave(body, results, RUNNING, node.orelse)

    def visit_While(self, node: ast.While) -> None:
        test, statements = node.test, node.body
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(test)):
            # The body must see what the test assigns, so the test moves into it.
            leave = ast.If(test, [], [ast.copy_location(_Finish(), node)])
            statements = [ast.copy_location(leave, node), *statements]
            test = ast.copy_location(ast.Constant(True), test)
        location, before = self.point_at(node), self.variables
        with self.builder.inside(Region()):
            self.variables = dict(before)
            first = self.visit(test)
            hoists = not (isinstance(first, loops.condition) and first.disable_licm)
            holds = self._loop_test(test, first)
        self.variables = before
        if holds is False:
            self.run(node.orelse)
            return
        names = self.source.assigned_in(statements)
        body = self._lower_body(
            node,
            names,
            lambda: self.run(statements),
            breaks_matter=holds is True or bool(node.orelse),
        )
        region, endless = self._lower_test(test, body, location)
        inits = handles_in(list(body.carried.values()))
        results = self.builder.append(ops.While(inits, region, body.region, hoists))
        self._leave(body, results, frozenset() if endless and body.stops else RUNNING, node.orelse)

    def visit__Finish(self, node: _Finish) -> None:
        self.narrow(frozenset({FINISH}))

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
        self,
        node: ast.For | ast.While,
        names: Sequence[str],
        lower: Callable[[], None],
        breaks_matter: bool,
    ) -> _Body:
        location, before, given = self.point_at(node), self.variables, dict(self.variables)
        header = node.iter if isinstance(node, ast.For) else node.test
        # Without this, each loop of a nest could double the attempts at those inside it.
        if known := self.inliner.wrong_guesses.get(node):
            for at_end in known.get(_forms(node, given), ()):
                self._settle(_usable(names, before), at_end, before, location)
        while True:
            carried = _usable(names, before)
            region = new_region(handle.type for handle in handles_in(list(carried.values())))
            handles = iter(region.arguments)
            inside = {name: with_handles(value, handles) for name, value in carried.items()}
            self.variables, self.exits = before | inside, RUNNING
            with (
                self.inliner.nested(region),
                self._keeping_variables(header.end_lineno or math.inf),
            ):
                lower()
                self.resume_after(CONTINUE)
            self.builder.location = location
            at_end = inside | self.variables
            if (ends := self._settle(carried, at_end, before, location)) is not None:
                break
            known = self.inliner.wrong_guesses.setdefault(node, {})
            known.setdefault(_forms(node, given), []).append(at_end)
        at_end, stops = self.variables, self.exits - RUNNING
        self.variables, self.exits = before, RUNNING
        gaps: dict[str, dict[int, Unusable]] = {}
        for name in names:
            if name in carried or name not in at_end:
                continue
            reason = f"`{name}` is not defined after this loop: only its body assigns it"
            help = f"give `{name}` a value before the loop"
            why, last = before.setdefault(name, Unusable(location, reason, help)), at_end[name]
            if breaks_matter and stops - RETURNING and type(last) is not Unusable:
                last, own = (last.value, last.gaps) if type(last) is Partial else (last, {})
                carried[name], gaps[name] = (
                    self.inliner.placeholders.like(last),
                    own | {RUN: why},
                )
                ends.append(last)
        exit = at_end[EXIT]
        if stops:
            exit = rules.to_tensor(exit)
            carried[EXIT] = rules.to_tensor(RUN)
            ends.append(exit)
            if RESULT in at_end:
                carried[RESULT] = self.inliner.placeholders.like(at_end[RESULT])
                ends.append(at_end[RESULT])
        region.yields = handles_in(ends)
        region.arguments += [Value(end.type) for end in region.yields[len(region.arguments) :]]
        return _Body(region, carried, stops, exit, gaps)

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
            if type(last) is Partial:
                last = last.gaps[min(last.gaps)]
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

    def _leave(
        self,
        body: _Body,
        results: Sequence[Value],
        by_test: frozenset[int],
        orelse: Sequence[ast.stmt],
    ) -> None:
        handles = iter(results)
        for name, value in body.carried.items():
            self.variables[name] = with_handles(value, handles)
        for name, gaps in body.gaps.items():
            self.variables[name] = Partial(self.variables[name], gaps)
        self.narrow(by_test | body.stops)
        self.resume_after(FINISH)
        self._end_loop(orelse)
