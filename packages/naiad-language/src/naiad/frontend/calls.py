"""Calls. Every kernel function is inlined, and everything else runs at once as Python."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType, MethodType
from typing import Any

from naiad.frontend import limits
from naiad.frontend.branches import EXIT, RESULT, RETURNING, RUN
from naiad.frontend.foresight import least_statements
from naiad.frontend.kernel import KernelFunction
from naiad.frontend.loops import Statements
from naiad.frontend.merging import Placeholders
from naiad.ir import Builder, Location, Region
from naiad.language.constants import unwrap, wrap
from naiad.language.context import Builtin, is_builtin
from naiad.language.errors import RuleError
from naiad.language.options import Options
from naiad.language.semantic import TritonSemantic

#: A kernel that gets this long is checked for whether it must pass the limit.
_MANY_STATEMENTS = 1000


class _End(ast.stmt):
    """Follows a body's last statement, so that no variable has to outlive an early return."""


class _Function(Statements):
    kept_until = -1

    def visit__End(self, node: _End) -> None:
        self.narrow(RETURNING)


def _parameter_names(function: Any) -> Sequence[str]:
    runs = inspect.getattr_static(function, "__init__") if isinstance(function, type) else function
    runs = runs.__func__ if isinstance(runs, MethodType) else runs
    if not isinstance(runs, FunctionType):
        return ()
    code = runs.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def is_plain_python(function: Any) -> bool:
    """Whether a kernel calls `function` just as Python would."""
    target = getattr(function, "__func__", function)
    if isinstance(target, Builtin | KernelFunction):
        return isinstance(target, Builtin)
    return not is_builtin(function) and "_semantic" not in _parameter_names(function)


def bind_arguments(
    kernel: KernelFunction, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """A value for each parameter, in order."""
    try:
        bound = kernel.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise RuleError(f"cannot call `{kernel.__name__}`: {error}") from None
    bound.apply_defaults()
    return {name: unwrap(value) for name, value in bound.arguments.items()}


class Calls(TritonSemantic):
    """Calls each kind of function in its own way. A subclass says how a kernel function runs."""

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if isinstance(function, MethodType) and isinstance(function.__func__, KernelFunction):
            function, args = function.__func__, (function.__self__, *args)
        if isinstance(function, KernelFunction):
            return self.inline(function, args, kwargs)
        if is_plain_python(function):
            return unwrap(function(*args, **kwargs))
        context = {"_semantic": self}
        if "_generator" in _parameter_names(function):
            context["_generator"] = self
        kwargs = {name: wrap(value) for name, value in kwargs.items()}
        return unwrap(function(*map(wrap, args), **kwargs, **context))

    def inline(self, kernel: KernelFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class Inliner(Calls):
    """The state of lowering one kernel, with the counts that the limits apply to."""

    def __init__(self, body: Region, location: Location, options: Options) -> None:
        super().__init__(Builder(body, location), options)
        self.placeholders = Placeholders(body.arguments)
        #: For each loop that had to be lowered again, what its variables were and what they became.
        self.wrong_guesses: dict[ast.stmt, dict[str, list[dict[str, Any]]]] = {}
        self._outermost: tuple[KernelFunction, dict[str, Any]] | None = None
        self.call_depth = self.nesting = self.statements = 0
        self.unrolled_trips = 1

    def inline(self, kernel: KernelFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        arguments = bind_arguments(kernel, args, kwargs)
        if self.call_depth == limits.MAX_CALL_DEPTH:
            raise RuleError(
                f"calls nest more than {limits.MAX_CALL_DEPTH} deep",
                "every call is inlined, so a recursion must end on a compile-time condition",
            )
        caller = self.builder.location
        self.call_depth += 1
        result = self.run(kernel, arguments, caller)
        self.call_depth -= 1
        self.builder.location = caller
        return result

    def run(
        self, kernel: KernelFunction, arguments: dict[str, Any], caller: Location | None
    ) -> Any:
        """Lower a function's body into the current region, and give what it returns."""
        function, definition = _Function(self, kernel, caller), kernel.source.definition
        self._outermost = self._outermost or (kernel, arguments)
        function.variables = arguments | {EXIT: RUN}
        function.run([*definition.body, ast.copy_location(_End(), definition)])
        return function.variables.get(RESULT)

    def count_statement(self) -> None:
        least = self.statements = self.statements + 1
        if least == _MANY_STATEMENTS and self._outermost:
            least = least_statements(*self._outermost)
        if least > limits.MAX_STATEMENTS:
            raise RuleError(
                f"the kernel has more than {limits.MAX_STATEMENTS} statements "
                "after unrolling and inlining",
                "loop at run time, with `range`",
            )

    @contextmanager
    def unrolling(self, trips: int) -> Iterator[None]:
        outer = self.unrolled_trips
        self.unrolled_trips *= max(trips, 1)
        yield
        self.unrolled_trips = outer

    @contextmanager
    def nested(self, region: Region) -> Iterator[Region]:
        """Build the inside of a run-time branch or loop."""
        if self.nesting == limits.MAX_NESTING:
            raise RuleError(
                f"branches, loops and early exits nest more than {limits.MAX_NESTING} deep"
            )
        self.nesting += 1
        with self.builder.inside(region):
            yield region
        self.nesting -= 1
