"""Conversions and elementwise arithmetic."""

from __future__ import annotations

from enum import Enum
from typing import Any

from naiad.ir import ops
from naiad.language import dtypes, operators, rules
from naiad.language.context import Builtin, warn
from naiad.language.errors import RuleError
from naiad.language.tensors import method, tensor

_ROUNDINGS: tuple[ops.Rounding, ...] = ("rtne", "rtz")


class PropagateNan(Enum):
    """Whether `minimum`, `maximum` and `clamp` skip a NaN (`NONE`) or return it (`ALL`)."""

    NONE = 0
    ALL = 0xFFFF


@Builtin
def to_tensor(x: Any) -> tensor:
    """Turn a number into a scalar tensor. A tensor stays as it is."""
    return rules.to_tensor(x)


@method
def cast(
    input: Any, dtype: dtypes.dtype, fp_downcast_rounding: str | None = None, bitcast: bool = False
) -> tensor:
    """Convert to `dtype`, or with `bitcast` read the same bits as it.

    `fp_downcast_rounding` is "rtne" (the default) or "rtz", for conversions to a narrower float.
    """
    to = dtypes.require_dtype(dtype.scalar if isinstance(dtype, dtypes.dtype) else dtype)
    source = rules.to_tensor(input)
    if bitcast:
        return rules.bitcast(source, to)
    if fp_downcast_rounding is None or source.dtype == to:
        return rules.cast(source, to)
    rounding = rules.require_choice(fp_downcast_rounding, _ROUNDINGS, "fp_downcast_rounding")
    narrows = to.primitive_bitwidth < source.dtype.primitive_bitwidth
    if not (narrows and to.is_floating() and source.dtype.is_floating()):
        raise RuleError(
            f"fp_downcast_rounding is for conversions to a narrower float, not {source.dtype} to {to}"
        )
    return rules.cast(source, to, rounding)


tensor.to = cast  # type: ignore[attr-defined]


@method
def logical_and(input: Any, other: Any) -> tensor:
    """Whether both elements are nonzero."""
    return rules.truth(input) & rules.truth(other)


@method
def logical_or(input: Any, other: Any) -> tensor:
    """Whether either element is nonzero."""
    return rules.truth(input) | rules.truth(other)


@Builtin
def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x + y`. Without `sanitize_overflow`, debug builds let integers wrap too."""
    return operators.binary("+", x, y, sanitize_overflow)


@Builtin
def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x - y`. Without `sanitize_overflow`, debug builds let integers wrap too."""
    return operators.binary("-", x, y, sanitize_overflow)


@Builtin
def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    """`x * y`. Without `sanitize_overflow`, debug builds let integers wrap too."""
    return operators.binary("*", x, y, sanitize_overflow)


@method
def cdiv(x: Any, div: Any) -> Any:
    """`x` divided by `div`, rounded up. It is a compile-time value if both are."""
    return (x + (div - 1)) // div


@Builtin
def where(condition: Any, x: Any, y: Any) -> tensor:
    """`x` where `condition` holds, and `y` elsewhere. Both are always computed."""
    if isinstance(condition, tensor) and not condition.dtype.is_bool():
        warn(f"the condition of tl.where is {condition.dtype}: compare it with zero instead")
    return operators.select(condition, x, y)


def _extreme(greater: bool, x: Any, y: Any, propagate_nan: PropagateNan) -> tensor:
    choice = rules.require_choice(propagate_nan, list(PropagateNan), "propagate_nan")
    a, b = rules.unify(x, y, widens=True)
    if a.dtype.is_ptr():
        raise RuleError(f"invalid operands of type {a.dtype} and {b.dtype}")
    if choice is PropagateNan.ALL and a.dtype.is_floating():
        return operators.apply("max_nan" if greater else "min_nan", a, b)
    return operators.apply("max" if greater else "min", a, b)


@Builtin
def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The greater of each pair of elements."""
    return _extreme(True, x, y, propagate_nan)


@Builtin
def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """The lesser of each pair of elements."""
    return _extreme(False, x, y, propagate_nan)


@Builtin
def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    """Limit each element to the range from `min` to `max`."""
    x, min, max = rules.unify(x, min, max, widens=True)
    return _extreme(False, _extreme(True, x, min, propagate_nan), max, propagate_nan)
