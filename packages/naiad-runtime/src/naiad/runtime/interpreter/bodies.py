"""A kernel function as Python runs it, and what its rewritten code calls."""

from __future__ import annotations

import ast
import builtins
import functools
import linecache
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CellType, FrameType, FunctionType
from typing import Any

from naiad.frontend import MISSING, KernelFunction
from naiad.frontend.branches import scalar_condition
from naiad.frontend.calls import Calls, bind_arguments, is_plain_python
from naiad.frontend.dependencies import read
from naiad.frontend.expressions import OPERATORS
from naiad.frontend.kernel import shows_through_variable
from naiad.frontend.loops import index_before
from naiad.frontend.merging import Mismatch, Placeholders, materialize, reconcile
from naiad.frontend.python_builtins import get_attribute, python_builtin
from naiad.ir import Location, Region
from naiad.ir.location import UNKNOWN_LOCATION
from naiad.language import dtypes, indexing, loops, operators, program, rules
from naiad.language.constants import unwrap
from naiad.language.context import current
from naiad.language.errors import RuleError
from naiad.language.options import Options
from naiad.language.tensors import tensor
from naiad.runtime.interpreter.rewriting import BODY, Rewriter
from naiad.runtime.interpreter.tracing import Tracer
from naiad.runtime.interpreter.values import Evaluated, Evaluator, twin_of


def location_in(frames: Iterable[tuple[FrameType, int]]) -> Location:
    """The place in a kernel, from Python's frames, outermost first, each with its instruction."""
    location = None
    for frame, instruction in frames:
        code = frame.f_code
        if BODY in code.co_freevars and code.co_name.isidentifier():
            line, last_line, start, end = _positions(code)[instruction // 2]
            text = linecache.getline(code.co_filename, line).encode()
            end = end if last_line == line and end != start else len(text.rstrip())
            # Python counts UTF-8 bytes.
            start, end = (len(text[:n].decode(errors="ignore")) for n in (start or 0, end or 0))
            location = Location(code.co_filename, line, start, end, code.co_name, location)
    return location or UNKNOWN_LOCATION


@functools.lru_cache(maxsize=256)
def _positions(code: Any) -> list[Any]:
    return list(code.co_positions())


def _holds_number(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_holds_number, value))
    return isinstance(value, int | float)


def _in_form_of(model: Any, value: Any) -> Any:
    """`value` with tensors for its numbers wherever the compiler's `model` has tensors."""
    try:
        return reconcile(value, model)[0]
    except Mismatch:
        return value


class Interpreter(Calls):
    """The state of one launch."""

    builder: Evaluator

    def __init__(self, builder: Evaluator, options: Options, prints_statically: bool) -> None:
        super().__init__(builder, options)
        self.prints_statically = prints_statically
        #: Rewritten code keeps a value here from one call to the next, in place of a variable.
        self.held: Any = None
        self.iterable: Any = None
        #: How many run-time branches and loops have been met.
        self.decisions = 0

    def tracer(self) -> Tracer:
        return Tracer(self.builder.location, self.options)

    def value_of(self, value: tensor) -> int | float:
        if value.numel != 1:
            raise RuleError(f"Python needs one number here, got a tile of {value.type}")
        exact = rules.cast(value, dtypes.float64) if value.dtype.is_floating() else value
        handle = (rules.cast(exact, dtypes.uint64) if value.dtype.is_ptr() else exact).handle
        assert isinstance(handle, Evaluated)
        number: int | float = handle.data.item()
        return number

    def scalar_region(
        self, dtypes: Sequence[dtypes.dtype], body: Callable[[list[tensor]], Sequence[tensor]]
    ) -> Region:
        """Combining functions are lowered, so that the evaluator can run them on whole tiles."""
        tracer = self.tracer()
        with tracer.activate():
            return tracer.scalar_region(dtypes, body)

    def inline(self, kernel: KernelFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        arguments = bind_arguments(kernel, args, kwargs)
        body, decisions = Body.of(kernel), self.decisions
        result = body.function(*arguments.values())
        may_differ = _holds_number(result) or (result is None and body.returns_values)
        if not may_differ or self.decisions == decisions:
            return result
        # Compiled code merges this result with those of the paths that were not taken.
        model = self.tracer().result_of(kernel, arguments)
        return Placeholders().like(model) if result is None else _in_form_of(model, result)


def _interpreter() -> Interpreter:
    semantic = current()
    assert isinstance(semantic, Interpreter)
    return semantic


def _print(*values: Any, hex: bool = False, **options: Any) -> None:
    if hex:
        program.device_print(*values, hex=True)
    else:
        print(*values, **options)


def _static_print(*values: Any, **options: Any) -> None:
    if _interpreter().prints_statically:
        program.static_print(*values, **options)


def _variables() -> dict[str, Any]:
    """Those of the rewritten code that called the caller."""
    return dict(sys._getframe(2).f_locals)


class Body:
    def __init__(self, kernel: KernelFunction) -> None:
        self.kernel, self.source = kernel, kernel.source
        rewriter = Rewriter(kernel.source, kernel.arg_names)
        code = rewriter.compile(filter(self._is_visible, rewriter.variables))
        closure = tuple(CellType(self) for _ in code.co_freevars)
        self.function = FunctionType(code, kernel.__globals__, closure=closure)
        self._nodes: list[Any] = rewriter.originals
        self.returns_values = any(isinstance(n, ast.Return) and n.value for n in self._nodes)

    @staticmethod
    def of(kernel: KernelFunction) -> Body:
        body: Body | None = vars(kernel).get("_interpreted_body")
        if body is None or body.source is not kernel.source:
            body = vars(kernel)["_interpreted_body"] = Body(kernel)
        return body

    def _is_visible(self, name: str) -> bool:
        found = read(self.kernel.holder_of(name), name)
        return shows_through_variable(found) or hasattr(builtins, name)

    def read(self, name: str) -> Any:
        found = read(self.kernel.holder_of(name), name)
        if found is MISSING or (name in self.source.names[1] and not shows_through_variable(found)):
            # Whatever a debugging user calls should be Python's own.
            found = {"print": _print, "breakpoint": breakpoint}.get(name) or python_builtin(name)
        if found is MISSING:
            raise RuleError(f"`{name}` is not defined")
        # A list that the user collects values in must stay that list.
        return found if isinstance(found, list) else unwrap(found)

    attribute = staticmethod(get_attribute)
    plain = staticmethod(unwrap)
    logical_not = staticmethod(OPERATORS[ast.Not])

    @staticmethod
    def assigned(value: Any) -> Any:
        return value if isinstance(value, tensor) else materialize(unwrap(value))

    @staticmethod
    def part(tile: Any, indices: list[Any]) -> Any:
        return functools.reduce(operator.getitem, indices, tile)

    @staticmethod
    def replaced(tile: tensor, indices: list[Any], value: Any) -> tensor:
        return indexing.replaced(tile, unwrap(indices), unwrap(value))

    @staticmethod
    def callee(function: Any) -> Any:
        if function is program.static_print:
            return _static_print
        if is_plain_python(function):
            return function
        return lambda *args, **kwargs: current().call(function, args, kwargs)

    @staticmethod
    def hold(value: Any) -> Any:
        _interpreter().held = value
        return value

    @staticmethod
    def held() -> Any:
        return _interpreter().held

    def decides(self, symbol: str, value: Any) -> bool:
        """Whether `value` is the result of `value and ...` ("&") or `value or ...` ("|")."""
        return not isinstance(self.hold(value), tensor) and bool(value) == (symbol == "|")

    def join(self, symbol: str, first: Any, second: Any) -> Any:
        if not isinstance(first, tensor) or self.decides(symbol, second):
            return second
        return operators.logical(symbol, first, second) if isinstance(second, tensor) else first

    @staticmethod
    def test(value: Any) -> bool:
        value = value.condition if isinstance(value, loops.condition) else value
        if not isinstance(value, tensor):
            return bool(value)
        _interpreter().decisions += 1
        return bool(scalar_condition(value))

    @staticmethod
    def check(test: Any, message: Any) -> None:
        program.device_assert(test if isinstance(test, tensor) else bool(test), message)

    @staticmethod
    @contextmanager
    def manager(manager: Any) -> Iterator[Any]:
        entered = current().call(manager.__enter__, (), {})
        try:
            yield entered
        finally:
            current().call(manager.__exit__, (None, None, None), {})

    def chosen(self, node: int, test: Any, value: Any) -> Any:
        """The value of a conditional expression, in the type that both its sides give."""
        if not (isinstance(test, tensor) and _holds_number(value)):
            return value
        model = _interpreter().tracer().value_of_node(self.kernel, self._nodes[node], _variables())
        return _in_form_of(model, value)

    def merges(self, node: int, name: str) -> bool:
        """Whether a branch or a loop makes a tensor of the constant in `name`. That is then held."""
        variables = _variables()
        if not _holds_number(value := variables.get(name)):
            return False
        after = _interpreter().tracer().variables_after(self.kernel, self._nodes[node], variables)
        self.hold(_in_form_of(after.get(name), value))
        return True

    @staticmethod
    def enters(iterable: Any) -> bool:
        """Keep what a `for` loops over for `trips`, and say whether the loop is a run-time one."""
        interpreter = _interpreter()
        if not isinstance(iterable, loops.range):
            interpreter.iterable = map(unwrap, iterable)
            return False
        interpreter.decisions += 1
        interpreter.iterable = _Indices(*iterable.typed_bounds())
        return True

    @staticmethod
    def first_index(name: str) -> tensor:
        return index_before(_variables().get(name), _interpreter().iterable.start)

    @staticmethod
    def trips() -> Any:
        return _interpreter().iterable


class _Indices:
    """The index of each trip of a run-time loop."""

    def __init__(self, start: tensor, end: tensor, step: tensor) -> None:
        self.start = start
        self._numbers = range(int(start), int(end), int(step)) if step else range(0)

    def __iter__(self) -> Iterator[tensor]:
        wide_start = twin_of(self.start.handle)
        lost = wide_start.data.item() - int(self.start) if isinstance(wide_start, Evaluated) else 0
        for number in self._numbers:
            index = rules.constant(number, self.start.dtype)
            if lost and isinstance(index.handle, Evaluated):
                index.handle.wide = rules.constant(number + lost, dtypes.int64).handle
            yield index
