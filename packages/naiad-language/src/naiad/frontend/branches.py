"""Statements, branches and early exits.

Regions have one exit, so `continue`, `break` and `return` set a hidden variable, and the statements
after them run only while it is zero. That test is rarely needed: when one side of a branch always
leaves, the rest of the block goes inside the other side.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from naiad.frontend.dependencies import MISSING
from naiad.frontend.expressions import OPERATORS, Expressions
from naiad.frontend.merging import (
    Mismatch,
    Unusable,
    handles_in,
    materialize,
    placeholder,
    reconcile,
    with_handles,
)
from naiad.ir import Location, Region, ops
from naiad.ir.errors import CompilationError
from naiad.language import indexing, operators, program, rules
from naiad.language.errors import RuleError
from naiad.language.rules import describe
from naiad.language.tensors import tensor

# How the program leaves a block. The hidden variable `EXIT` holds one of these.
RUN, CONTINUE, BREAK, RETURN = range(4)
RUNNING = frozenset({RUN})
EXIT, RESULT, _CHOICE = "%exit", "%result", "%choice"

_HIDDEN_TITLES = {RESULT: "the function's result", _CHOICE: "the conditional expression"}


@dataclass
class _Side:
    region: Region
    variables: dict[str, Any]
    exits: frozenset[int]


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

    def run(self, statements: Sequence[ast.stmt]) -> None:
        self._run_pending(list(reversed(statements)))

    def _run_pending(self, pending: list[ast.stmt]) -> None:
        """Take statements from the end of `pending` until it is empty or they cannot be reached."""
        while pending and RUN in self.exits:
            if self.exits != RUNNING:
                self.unless_left(lambda: self._run_pending(pending))
                break
            statement = pending.pop()
            self.point_at(statement)
            self.inliner.count_statement()
            if isinstance(statement, ast.If):
                self._lower_if(statement, pending)
            else:
                self.visit(statement)
        pending.clear()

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

    def unless_left(self, lower: Callable[[], None]) -> None:
        """Lower code that runs only if no early exit was taken."""
        if self.exits == RUNNING:
            lower()
            return

        def still_running() -> None:
            self.narrow(RUNNING)
            lower()

        left = self.exits - RUNNING
        self._branch(self.variables[EXIT] == RUN, still_running, lambda: self.narrow(left))

    def narrow(self, exits: frozenset[int]) -> None:
        """Record which exits are possible here, and forget what only the others need."""
        self.exits = exits
        if len(exits) == 1:
            (self.variables[EXIT],) = exits
        if RETURN not in exits:
            self.variables.pop(RESULT, None)
        elif len(exits) == 1:
            self.variables = {n: self.variables[n] for n in (EXIT, RESULT) if n in self.variables}

    def resume_after(self, exit: int) -> None:
        """Arrive where `continue` or `break` leads."""
        if exit in self.exits:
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
        self.variables, self.exits = {}, first.exits | second.exits
        changed: dict[str, tuple[Any, Any]] = {}
        for name in first.variables | second.variables:
            pair = self._pair(name, first, second, before.get(name, MISSING), location)
            if pair[0] is pair[1]:
                self.variables[name] = pair[0]
            else:
                changed[name] = pair
        first.region.yields = handles_in([a for a, _ in changed.values()])
        second.region.yields = handles_in([b for _, b in changed.values()])
        results = iter(self.builder.append(ops.If(test.handle, first.region, second.region)))
        for name, (model, _) in changed.items():
            self.variables[name] = with_handles(model, results)

    def _pair(
        self, name: str, first: _Side, second: _Side, before: Any, location: Location
    ) -> tuple[Any, Any]:
        """What each side yields for a variable. One object twice means that it needs no result."""
        a, b = first.variables.get(name, MISSING), second.variables.get(name, MISSING)
        if a is b:
            return a, a
        for value in (a, b):
            if isinstance(value, Unusable):
                return value, value
        if a is MISSING or b is MISSING:
            value, lacking = (b, first) if a is MISSING else (a, second)
            if name == RESULT and RETURN in lacking.exits:
                value = materialize(value)  # That side returns nothing, which reads as zeros.
            elif RUN in lacking.exits and name != RESULT:
                reason = f"`{name}` is not defined after this branch: only one side assigns it"
                value = Unusable(location, reason, f"give `{name}` a value before the branch")
            if isinstance(value, Unusable) or value is before:
                return value, value
            filler = self._filler(value, before)
            return (filler, value) if a is MISSING else (value, filler)
        try:
            return reconcile(a, b)
        except Mismatch:
            title = _HIDDEN_TITLES.get(name, f"`{name}`")
            reason = f"{title} is {describe(a)} on one side and {describe(b)} on the other"
            help = "both sides of a run-time branch must give one type and shape"
            if name in _HIDDEN_TITLES:
                raise CompilationError(location, reason, help=help) from None
            unusable = Unusable(location, reason, help)
            return unusable, unusable

    def _filler(self, value: Any, before: Any) -> Any:
        if isinstance(value, tensor) and isinstance(before, tensor) and value.type == before.type:
            return before
        return placeholder(value, self.inliner.arguments)

    def visit_Return(self, node: ast.Return) -> None:
        self.variables[RESULT] = node.value and self.visit(node.value)
        self.narrow(frozenset({RETURN}))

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
