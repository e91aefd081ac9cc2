"""The state of one kernel's lowering, which users' builtins receive as `_semantic`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from naiad.ir import Builder, Region, Type, Value
from naiad.language import indexing, operators, rules
from naiad.language.constants import unwrap
from naiad.language.context import ACTIVE
from naiad.language.dtypes import dtype
from naiad.language.errors import RuleError
from naiad.language.options import Options
from naiad.language.tensors import tensor, typed


def _operation(symbol: str) -> Callable[..., tensor]:
    def operation(
        self: TritonSemantic, lhs: Any, rhs: Any, sanitize_overflow: bool = True
    ) -> tensor:
        return operators.binary(symbol, unwrap(lhs), unwrap(rhs), sanitize_overflow)

    return operation


class TritonSemantic:
    """Every `tl` function adds its ops through the active instance's `builder`.

    The frontend overrides `call` to inline a function's source. An interpreter instead runs the
    function as Python, with a builder that evaluates each op and a `value_of` that reads the result.
    """

    def __init__(self, builder: Builder, options: Options) -> None:
        self.builder = builder
        self.options = options

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Direct this thread's `tl` calls here for a while."""
        token = ACTIVE.set(self)
        try:
            yield
        finally:
            ACTIVE.reset(token)

    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call anything that a kernel may call."""
        return unwrap(function(*args, **kwargs))

    def value_of(self, value: tensor) -> int | float:
        """The number in a scalar, for Python's `bool`, `int` and `float`."""
        raise RuleError(
            f"a compile-time value is needed here, and this {value} is known only at run time",
            "annotate the parameter or variable with `: tl.constexpr`, or convert it with .to(...)",
        )

    def scalar_region(
        self, dtypes: Sequence[dtype], body: Callable[[list[tensor]], Sequence[tensor]]
    ) -> Region:
        """A region that takes scalars and yields what `body` makes of them."""
        arguments = [typed(Value(Type(each.element)), each) for each in dtypes]
        location = self.builder.location
        with self.builder.inside(Region([each.handle for each in arguments])) as region:
            results = body(arguments)
        self.builder.location = location
        region.yields = tuple(result.handle for result in results)
        return region

    binary = staticmethod(operators.binary)
    minus = staticmethod(operators.negate)
    invert = staticmethod(operators.invert)
    subscript = staticmethod(indexing.subscript)

    # The rest is what builtins written for Triton call.
    add, sub, mul = _operation("+"), _operation("-"), _operation("*")
    truediv, floordiv, mod = _operation("/"), _operation("//"), _operation("%")
    and_, or_, xor_, shl = _operation("&"), _operation("|"), _operation("^"), _operation("<<")
    equal, not_equal = _operation("=="), _operation("!=")
    less_than, less_equal = _operation("<"), _operation("<=")
    greater_than, greater_equal = _operation(">"), _operation(">=")

    def to_tensor(self, x: Any) -> tensor:
        return rules.to_tensor(unwrap(x))

    def cast(self, input: Any, dst_ty: dtype, fp_downcast_rounding: Any = None) -> tensor:
        converted: tensor = self.to_tensor(input).to(dst_ty, fp_downcast_rounding)
        return converted

    def bitcast(self, input: Any, dst_ty: dtype) -> tensor:
        return rules.bitcast(self.to_tensor(input), unwrap(dst_ty).scalar)

    def where(self, condition: Any, x: Any, y: Any) -> tensor:
        return operators.select(unwrap(condition), unwrap(x), unwrap(y))
