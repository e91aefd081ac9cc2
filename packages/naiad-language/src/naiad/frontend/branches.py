"""Statements, branches and early exits.

Regions have one exit, so `continue`, `break` and `return` set a hidden variable, and the statements
after them run only while it is zero. That test is rarely needed: when one side of a branch always
leaves, the rest of the block goes inside the other side.
"""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from naiad.frontend.dependencies import MISSING
from naiad.frontend.expressions import OPERATORS, Expressions
from naiad.frontend.merging import (
    Mismatch,
    Partial,
    Unusable,
    handles_in,
    materialize,
    reconcile,
    with_gaps,
    with_handles,
)
from naiad.ir import Region, ops
from naiad.ir.errors import CompilationError
from naiad.language import indexing, operators, program, rules
from naiad.language.errors import RuleError
from naiad.language.rules import describe
from naiad.language.tensors import tensor

# How the program leaves a block. The hidden variable `EXIT` holds one of these. `FINISH` is for a
# loop whose test fails inside its body: unlike `BREAK`, it leads to the loop's `else`.
RUN, CONTINUE, BREAK, RETURN, FINISH = range(5)
RUNNING, RETURNING = frozenset({RUN}), frozenset({RETURN})
EXIT, RESULT, _CHOICE = "%exit", "%result", "%choice"

#: With more variables than this, it pays to find those that are no longer needed.
_MANY_VARIABLES = 48
_HIDDEN_TITLES = {RESULT: "the function's result", _CHOICE: "the conditional expression"}


@dataclass
class _Side:
    region: Region
    variables: dict[str, Any]
    exits: frozenset[int]


class _Pair(NamedTuple):
    """What each side yields for a variable. One object twice means that it needs no result."""

    first: Any
    second: Any
    gaps: dict[int, Unusable]


def _mismatch(title: str, a: Any, b: Any) -> tuple[str, str]:
    reason = f"{title} is {describe(a)} on one side and {describe(b)} on the other"
    return reason, "both sides of a run-time branch must give one type and shape"


def is_constexpr_annotation(annotation: ast.expr) -> bool:
    return "constexpr" in ast.unparse(annotation)


def scalar_condition(value: tensor) -> tensor:
    if value.numel != 1:
        raise RuleError(
            f"a condition must be a scalar, got {value}",
            "choose for each element with tl.where, or reduce the tile first",
        )
    return rules.truth(rules.reshape(value, ()))


class Branches(Expressions):
    """Lowers every statement but loops."""

    #: The values that `EXIT` may have here.
    exits = RUNNING
    #: A loop may come back to the variables that are first named on this line or before.
    kept_until: float = math.inf
    _needed = 0

    def run(self, statements: Sequence[ast.stmt]) -> None:
        self._run_pending(list(reversed(statements)))

    def _run_pending(self, pending: list[ast.stmt]) -> None:
        """Take statements from the end of `pending` until it is empty or they cannot be reached."""
        last_line = pending[0].end_lineno if pending else None
        while pending and RUN in self.exits:
            if self.exits != RUNNING:
                self.unless_left(lambda: self._run_pending(pending))
                break
            statement = pending.pop()
            self.point_at(statement)
            self.inliner.count_statement()
            self._forget_before(statement.lineno)
            if isinstance(statement, ast.If):
                self._lower_if(statement, pending)
            else:
                self.visit(statement)
        pending.clear()
        if last_line:
            self._forget_before(last_line + 1)

    def _forget_before(self, line: int) -> None:
        """Drop the variables that are last named above `line`. Each costs time at every branch."""
        if len(self.variables) <= _MANY_VARIABLES + self._needed * 5 // 4:
            return
        spans, kept = self.source.spans, {}
        for name, value in self.variables.items():
            first, last = spans.get(name, (line, line))
            if last >= line or first <= self.kept_until:
                kept[name] = value
        self.variables, self._needed = kept, len(kept)

    def condition(self, node: ast.expr, value: Any) -> tensor | bool:
        """A test's value as a scalar boolean."""
        if not isinstance(value, tensor):
            return bool(value)
        self.point_at(node)
        return scalar_condition(value)

    def _lower_if(self, node: ast.If, pending: list[ast.stmt]) -> None:
        test = self.condition(node.test, self.visit(node.test))
        if isinstance(test, bool):
            pending += reversed(node.body if test else node.orelse)
            return
        self.point_at(node)
        self._branch(test, lambda: self.run(node.body), lambda: self.run(node.orelse), pending)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.condition(node.test, self.visit(node.test))
        if isinstance(test, bool):
            return self.visit(node.body if test else node.orelse)

        def choose(choice: ast.expr) -> None:
            self.variables[_CHOICE] = self.visit(choice)

        self.point_at(node)
        self._branch(test, lambda: choose(node.body), lambda: choose(node.orelse))
        return self.variables.pop(_CHOICE)

    def unless_left(self, lower: Callable[[], None], resuming: int | None = None) -> None:
        """Lower code that runs only if no early exit was taken. The exit `resuming` leads past it."""
        if self.exits == RUNNING:
            lower()
            return
        left = self.exits - RUNNING

        def still_running() -> None:
            self.narrow(RUNNING)
            lower()

        def has_left() -> None:
            self.narrow(left)
            if resuming is not None:
                self.resume_after(resuming)

        if RUN in self.exits:
            self._branch(self.variables[EXIT] == RUN, still_running, has_left)
        else:
            has_left()

    def narrow(self, exits: frozenset[int]) -> None:
        """Record which exits are possible here, and forget what only the others need."""
        self.exits = exits
        if len(exits) == 1:
            (self.variables[EXIT],) = exits
        if RETURN not in exits:
            self.variables.pop(RESULT, None)
        elif len(exits) == 1:
            self.variables = {n: self.variables[n] for n in (EXIT, RESULT) if n in self.variables}
        for name, partial in self._partials():
            self.variables[name] = with_gaps(partial.value, partial.gaps, exits - RETURNING)

    def _partials(self) -> list[tuple[str, Partial]]:
        return [(name, each) for name, each in self.variables.items() if type(each) is Partial]

    def resume_after(self, exit: int) -> None:
        """Arrive where `continue` or `break` leads."""
        if exit in self.exits:
            for name, partial in self._partials():
                if exit in partial.gaps:
                    gaps = {RUN: partial.gaps[exit]} | partial.gaps
                    self.variables[name] = Partial(partial.value, gaps)
            self.narrow(self.exits - {exit} | RUNNING)
            if self.exits != RUNNING:
                taken = self.variables[EXIT]
                self.variables[EXIT] = operators.select(taken == exit, RUN, taken)

    def _lower_side(self, side: _Side, lower: Callable[[], None]) -> None:
        self.variables, self.exits = side.variables, side.exits
        with self.inliner.nested(side.region):
            lower()
        side.variables, side.exits = self.variables, self.exits

    def _branch(
        self,
        test: tensor,
        then: Callable[[], None],
        otherwise: Callable[[], None],
        rest: list[ast.stmt] | None = None,
    ) -> None:
        location, before = self.builder.location, self.variables
        first, second = (_Side(Region(), dict(before), self.exits) for _ in range(2))
        self._lower_side(first, then)
        self._lower_side(second, otherwise)
        if rest and (RUN in first.exits) != (RUN in second.exits):
            self._lower_side(
                first if RUN in first.exits else second, lambda: self._run_pending(rest)
            )
        self.builder.location = location
        self.variables, self.exits = first.variables | second.variables, first.exits | second.exits
        one, other = first.variables.get, second.variables.get
        names = [n for n in self.variables if one(n, MISSING) is not other(n, MISSING)]
        pairs = {n: self._pair(n, first, second, before.get(n, MISSING)) for n in names}
        changed = [pair for pair in pairs.values() if pair.first is not pair.second]
        first.region.yields = handles_in([pair.first for pair in changed])
        second.region.yields = handles_in([pair.second for pair in changed])
        results = iter(self.builder.append(ops.If(test.handle, first.region, second.region)))
        for name, (a, b, gaps) in pairs.items():
            value = a if a is b else with_handles(a, results)
            self.variables[name] = with_gaps(value, gaps, self.exits - RETURNING)

    def _pair(self, name: str, first: _Side, second: _Side, before: Any) -> _Pair:
        location, sides = self.builder.location, (first, second)
        values = [side.variables.get(name, MISSING) for side in sides]
        if name in _HIDDEN_TITLES:
            return self._hidden_pair(name, sides, values, before)
        gaps: dict[int, Unusable] = {}

        def give_up(n: int, why: Unusable) -> None:
            gaps.update(dict.fromkeys(sides[n].exits - gaps.keys(), why))
            values[n] = MISSING

        for n, value in enumerate(values):
            if type(value) is Partial:
                values[n] = value.value
                gaps |= value.gaps
            elif type(value) is Unusable:
                give_up(n, value)
            elif value is MISSING:
                reason = f"`{name}` is not defined after this branch: only one side assigns it"
                give_up(n, Unusable(location, reason, f"give `{name}` a value before the branch"))
        if all(value is not MISSING for value in values):
            try:
                return _Pair(*reconcile(*values), gaps)
            except Mismatch:
                # The code that follows may still read what the side that goes on has.
                give_up(RUN in first.exits, Unusable(location, *_mismatch(f"`{name}`", *values)))
        a, b = values
        value = b if a is MISSING else a
        before = before.value if type(before) is Partial else before
        if value is before or gaps.keys() >= self.exits - RETURNING:
            return _Pair(value, value, gaps)
        is_alike = (
            isinstance(value, tensor) and isinstance(before, tensor) and value.type == before.type
        )
        filler = before if is_alike else self.inliner.placeholders.like(value)
        return _Pair(filler, value, gaps) if a is MISSING else _Pair(value, filler, gaps)

    def _hidden_pair(
        self, name: str, sides: Sequence[_Side], values: Sequence[Any], before: Any
    ) -> _Pair:
        a, b = values
        if a is MISSING or b is MISSING:
            value, lacking = (b, sides[0]) if a is MISSING else (a, sides[1])
            if RETURN in lacking.exits:
                value = materialize(value)  # That side returns nothing, which reads as zeros.
            filler = value if value is before else self.inliner.placeholders.like(value)
            return _Pair(filler, value, {}) if a is MISSING else _Pair(value, filler, {})
        try:
            return _Pair(*reconcile(a, b), {})
        except Mismatch:
            reason, help = _mismatch(_HIDDEN_TITLES[name], a, b)
            raise CompilationError(self.builder.location, reason, help=help) from None

    def visit_Return(self, node: ast.Return) -> None:
        self.variables[RESULT] = node.value and self.visit(node.value)
        self.narrow(RETURNING)

    def visit_Break(self, node: ast.Break) -> None:
        self.narrow(frozenset({BREAK}))

    def visit_Continue(self, node: ast.Continue) -> None:
        self.narrow(frozenset({CONTINUE}))

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Call):
            self.visit(node.value)
            return
        function = self.visit(node.value.func)
        if advice := getattr(function, "_must_use_result", False):
            message = f"The result of {ast.unparse(node.value.func)} is not being used."
            raise CompilationError(
                self.point_at(node), message, help="" if advice is True else advice
            )
        self.call(node.value, function)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        is_constexpr = is_constexpr_annotation(node.annotation)
        if node.value is not None:
            self.assign(node.target, self.visit(node.value), is_constexpr)
        elif is_constexpr and isinstance(node.target, ast.Name):
            self.declared_constexpr.add(node.target.id)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        def updated(old: Any) -> Any:
            operands = old, self.visit(node.value)
            return self.apply(node, OPERATORS[type(node.op)], operands, (node.target, node.value))

        def updated_part(tile: tensor, indices: list[Any]) -> Any:
            return updated(functools.reduce(indexing.subscript, indices, tile))

        if isinstance(node.target, ast.Subscript):
            self.replace_part(node.target, updated_part)
        else:
            self.assign(node.target, updated(self.visit(node.target)))

    def visit_Assert(self, node: ast.Assert) -> None:
        test, message = self.visit(node.test), self.visit(node.msg) if node.msg else ""
        self.point_at(node)
        program.device_assert(test if isinstance(test, tensor) else bool(test), message)

    def visit_Raise(self, node: ast.Raise) -> None:
        raised = node.exc and self.visit(node.exc)
        text = f"{type(raised).__name__}: {raised}" if isinstance(raised, Exception) else raised
        raise CompilationError(
            self.point_at(node),
            f"the kernel raises {getattr(text, '__name__', text)}",
            help="`raise` stops compilation; to stop a launch, use tl.device_assert"
            * (self.inliner.nesting > 0),
        )

    def visit_With(self, node: ast.With) -> None:
        managers = []
        for item in node.items:
            managers.append(manager := self.visit(item.context_expr))
            entered = self.inliner.call(manager.__enter__, (), {})
            if item.optional_vars is not None:
                self.assign(item.optional_vars, entered)
        self.run(node.body)
        self.point_at(node)
        for manager in reversed(managers):
            self.inliner.call(manager.__exit__, (None, None, None), {})

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        self.refuse(node, "a nested function", "define it outside the kernel, with `@jit`")

    visit_Lambda = visit_FunctionDef
