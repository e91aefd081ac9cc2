"""Asks the frontend what compiled code would do, where running one path cannot tell.

A number that meets a tensor from a path not taken gets that tensor's type. And some rules, such as
that a loop keeps its variables' types, concern all paths at once.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from naiad.frontend import KernelFunction
from naiad.frontend.branches import EXIT, RUN
from naiad.frontend.calls import Inliner
from naiad.frontend.loops import Statements
from naiad.frontend.python_builtins import REPLACEMENTS
from naiad.ir import Location, Region
from naiad.language import program
from naiad.language.options import Options


def _starts_debugger(function: Any) -> bool:
    name = getattr(function, "__name__", None)
    return function is REPLACEMENTS["breakpoint"] or name == "set_trace"


class Checker(Inliner):
    """Lowers a kernel as the compiler does, but passes over the calls that debugging adds."""

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if _starts_debugger(function):
            return None
        if function is program.device_print:
            try:
                return super().call(function, args, kwargs)
            except (TypeError, ValueError):
                return None  # Only Python's `print` takes these arguments.
        return super().call(function, args, kwargs)


class Tracer(Checker):
    """Lowers a piece of a running kernel for the types of its results. No op of it runs."""

    def __init__(self, location: Location, options: Options) -> None:
        super().__init__(Region(), location, options)

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return None if function is program.static_print else super().call(function, args, kwargs)

    def _attempt(self, lower: Callable[[], Any]) -> Any:
        """None for code that the compiler refuses, which the launch's own check reports."""
        try:
            with self.activate():
                return lower()
        except Exception:  # noqa: BLE001  Compile-time Python may raise anything.
            return None

    def _scope(self, kernel: KernelFunction, variables: Mapping[str, Any]) -> Statements:
        scope = Statements(self, kernel, None)
        scope.variables = {**variables, EXIT: RUN}
        return scope

    def result_of(self, kernel: KernelFunction, arguments: dict[str, Any]) -> Any:
        return self._attempt(lambda: self.run(kernel, arguments, None))

    def value_of_node(
        self, kernel: KernelFunction, node: ast.expr, variables: Mapping[str, Any]
    ) -> Any:
        return self._attempt(lambda: self._scope(kernel, variables).visit(node))

    def variables_after(
        self, kernel: KernelFunction, node: ast.stmt, variables: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        scope = self._scope(kernel, variables)
        self._attempt(lambda: scope.run([node]))
        return scope.variables
