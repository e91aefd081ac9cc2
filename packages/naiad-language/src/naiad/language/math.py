"""Elementwise mathematical functions. `tl.extra.libdevice` has many more."""

from __future__ import annotations

from typing import Any, TypeVar

from naiad.ir import ops
from naiad.language import dtypes, operators, rules
from naiad.language.context import Builtin
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, method, tensor

#: Among the public names of Triton's module.
T = TypeVar("T")


def _floats(name: str, *values: Any, divides: bool = False) -> list[tensor]:
    operands = rules.unify(*values, divides=divides)
    if not operands[0].dtype.is_floating():
        raise RuleError(
            f"{name} needs floats, got {operands[0].dtype}", "convert with .to(tl.float32)"
        )
    return operands


def _apply(name: str, *values: Any, fast: bool) -> tensor:
    """Floats narrower than fp32 compute in fp32 and are rounded back."""
    operands = _floats(name, *values)
    given = operands[0].dtype
    working = given if given == dtypes.float64 else dtypes.float32
    handles = tuple(rules.cast(operand, working).handle for operand in operands)
    return rules.cast(emit(ops.Math(name, handles, fast)), given)


def _unary(name: str, meaning: str, fast: bool = True) -> Builtin[tensor]:
    def function(x: Any) -> tensor:
        return _apply(name, x, fast=fast)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{meaning} of each element."
    return method(function)


exp = _unary("exp", "The exponential")
exp2 = _unary("exp2", "Two to the power")
log = _unary("log", "The natural logarithm", fast=False)
log2 = _unary("log2", "The base-2 logarithm", fast=False)
cos = _unary("cos", "The cosine", fast=False)
sin = _unary("sin", "The sine", fast=False)
erf = _unary("erf", "The error function", fast=False)
sqrt = _unary("sqrt", "The square root, which a GPU may approximate,")
sqrt_rn = _unary("sqrt_rn", "The correctly rounded square root", fast=False)
rsqrt = _unary("rsqrt", "The reciprocal square root")
floor = _unary("floor", "The floor", fast=False)
ceil = _unary("ceil", "The ceiling", fast=False)


@method
def abs(x: Any) -> tensor:
    """The magnitude of each element."""
    source = rules.to_tensor(x)
    if source.dtype.is_ptr():
        raise RuleError(f"abs needs numbers, got {source.dtype}")
    return source if source.dtype.is_int_unsigned() else emit(ops.Unary("abs", source.handle))


@Builtin
def fma(x: Any, y: Any, z: Any) -> tensor:
    """`x * y + z`, rounded once."""
    a, b, c = rules.unify(x, y, z)
    if not a.dtype.is_floating():
        return a * b + c
    return emit(ops.Fma(a.handle, b.handle, c.handle))


@Builtin
def div_rn(x: Any, y: Any) -> tensor:
    """`x / y`, correctly rounded on every target."""
    return _apply("div_rn", x, y, fast=False)


@Builtin
def fdiv(x: Any, y: Any, ieee_rounding: bool = False, approx: bool = False) -> tensor:
    """`x / y` for floats. With `ieee_rounding` it is `div_rn`; `approx` permits less accuracy."""
    if ieee_rounding and approx:
        raise RuleError("fdiv takes ieee_rounding or approx, not both")
    a, b = _floats("fdiv", x, y, divides=True)
    return div_rn(a, b) if ieee_rounding else operators.apply("div", a, b)


@Builtin
def umulhi(x: Any, y: Any) -> tensor:
    """The upper half of the double-width product of the elements, read as unsigned."""
    a, b = rules.unify(x, y, widens=True)
    if not a.dtype.is_int() or a.dtype.primitive_bitwidth < 32:
        raise RuleError(f"umulhi needs 32-bit or 64-bit integers, got {a.dtype}")
    unsigned = dtypes.get_int_dtype(a.dtype.primitive_bitwidth, signed=False)
    high = operators.apply("mulhi", rules.bitcast(a, unsigned), rules.bitcast(b, unsigned))
    return rules.bitcast(high, a.dtype)
