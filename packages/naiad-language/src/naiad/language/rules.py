"""Conversion, promotion and broadcasting: how operands come to have one type and one shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeVar

from naiad.ir import Number, Shape, ops
from naiad.language import dtypes
from naiad.language.context import current
from naiad.language.dtypes import dtype, float16, float32, float64, int1, int32, int64, uint64
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, tensor, typed

Choice = TypeVar("Choice")

_FP32_LEAST_NORMAL, _FP32_GREATEST = 2.0**-126, (2 - 2.0**-23) * 2.0**127


def describe(value: Any) -> str:
    """A value as messages show it."""
    return repr(value) if isinstance(value, str) else str(value)


def require_tensor(value: Any, role: str) -> tensor:
    if not isinstance(value, tensor):
        raise RuleError(f"{role} must be a tensor, got {describe(value)}")
    return value


def require_int(value: Any, role: str) -> int:
    if not isinstance(value, int):
        is_late = isinstance(value, tensor)
        raise RuleError(
            f"{role} must be a compile-time integer, got {'a run-time ' * is_late}{describe(value)}",
            "annotate the parameter or variable that holds it with `: tl.constexpr`" * is_late,
        )
    return int(value)


def require_choice(value: Any, choices: Sequence[Choice], role: str) -> Choice:
    for choice in choices:
        if not isinstance(value, tensor) and value == choice:
            return choice
    listed = ", ".join(map(repr, choices))
    raise RuleError(f"{role} must be one of {listed}, got {describe(value)}")


def require_axis(axis: Any, rank: int) -> int:
    """An axis counted from the front."""
    index = require_int(axis, "an axis")
    if not -rank <= index < rank:
        raise RuleError(f"invalid axis {index} for a tensor of {rank} dimensions")
    return index % rank


def literal_dtype(value: Any) -> dtype:
    """The type that a Python number has when nothing else decides."""
    if isinstance(value, bool):
        return int1
    if isinstance(value, int):
        for candidate in (int32, dtypes.uint32, int64, uint64):
            if fits(value, candidate):
                return candidate
        raise RuleError(f"an integer of {value.bit_length()} bits is out of range for every type")
    if isinstance(value, float):
        ordinary = _FP32_LEAST_NORMAL <= abs(value) <= _FP32_GREATEST
        return float32 if ordinary or value == 0 or not math.isfinite(value) else float64
    raise RuleError(f"expected a tensor or a number, got {describe(value)}")


def fits(value: float, type: dtype) -> bool:
    number = type.number
    return number.is_float or number.lowest <= value <= number.highest


def constant(value: float, type: dtype, shape: Shape = ()) -> tensor:
    """A tensor filled with a number. Integers wrap."""
    number = type.number
    if isinstance(value, float) and number.is_integer:
        return broadcast_to(cast(constant(value, float64), type), shape)
    exact = value != 0 if number is Number.i1 else value
    return typed(current().builder.constant(exact, number, shape), type)


def to_tensor(value: Any) -> tensor:
    return value if isinstance(value, tensor) else constant(value, literal_dtype(value))


def cast(value: Any, to: dtype, rounding: ops.Rounding = "rtne") -> tensor:
    """Convert the elements, keeping their values as far as `to` can."""
    source = to_tensor(value)
    if source.dtype == to:
        return source
    if source.dtype.is_ptr() or to.is_ptr():
        return _cast_pointer(source, to)
    if source.double is not None and to == float64:
        return typed(source.double)
    return emit(ops.Cast(source.handle, to.number, rounding), to)


def _cast_pointer(source: tensor, to: dtype) -> tensor:
    if source.dtype.is_int():
        return bitcast(cast(source, int64), to)
    if source.dtype.is_ptr() and to.is_bool():
        return cast(bitcast(source, int64), to)
    if source.dtype.is_ptr() and (to.is_ptr() or to in (int64, uint64)):
        return bitcast(source, to)
    raise RuleError(f"cannot cast {source} to {to}", "pointers convert to and from 64-bit integers")


def bitcast(source: tensor, to: dtype) -> tensor:
    """Read the same bits as another type."""
    have, want = source.dtype.element, to.element
    if have == want:
        return source if source.dtype == to else typed(source.handle, to)
    if have.bits != want.bits:
        raise RuleError(
            f"cannot bitcast {source.dtype}, of {have.bits} bits, to {to}, of {want.bits} bits"
        )
    return emit(ops.Bitcast(source.handle, want), to)


def truth(value: Any) -> tensor:
    """Whether each element is nonzero."""
    return cast(value, int1)


def reshape(source: tensor, shape: Shape) -> tensor:
    if source.handle.shape == shape:
        return source
    return emit(ops.Reshape(source.handle, shape), source.dtype)


def broadcast_to(source: tensor, shape: Shape) -> tensor:
    """Repeat along new leading axes and along axes of size 1."""
    old = source.handle.shape
    if old == shape:
        return source
    padded = (1,) * (len(shape) - len(old)) + old
    if len(old) > len(shape) or any(a not in (1, b) for a, b in zip(padded, shape, strict=True)):
        raise RuleError(f"cannot broadcast shape {list(old)} to {list(shape)}")
    if old:
        source = reshape(source, padded)
    return typed(current().builder.broadcast(source.handle, shape), source.dtype)


def common_shape(first: Shape, second: Shape) -> Shape:
    if first == second or not second:
        return first
    if not first:
        return second
    rank = max(len(first), len(second))
    left, right = ((1,) * (rank - len(shape)) + shape for shape in (first, second))
    for axis, (a, b) in enumerate(zip(left, right, strict=True)):
        if a != b and a != 1 and b != 1:
            raise RuleError(
                f"cannot broadcast shapes {list(first)} and {list(second)} together: "
                f"axis {axis} has sizes {a} and {b}"
            )
    return tuple(map(max, left, right))


def broadcast(*values: tensor) -> list[tensor]:
    shape = functools.reduce(common_shape, [value.handle.shape for value in values])
    return [broadcast_to(value, shape) for value in values]


def common_dtype(a: dtype, b: dtype, divides: bool = False) -> dtype:
    """The type in which two tensors meet. `divides` is for `/`, `//` and `%`."""
    if a.is_ptr() or b.is_ptr():
        if a != b:
            raise RuleError(f"invalid operands of type {a} and {b}")
        return a
    x, y = a.number, b.number
    if x.is_integer and y.is_integer:
        if divides and x.is_signed != y.is_signed:
            raise RuleError(
                f"Cannot use /, // or % on {a} and {b} because they have different signedness",
                "convert one of them with .to(...)",
            )
        return a if (x.bits, not x.is_signed) >= (y.bits, not y.is_signed) else b
    pair = (x, y)
    if Number.f64 in pair:
        return float64
    if Number.f32 in pair or divides:
        return float32
    if x is y:
        return a
    if Number.f16 in pair:
        return float16
    if Number.bf16 in pair:
        return float32
    if x.is_float and y.is_float:
        return float16
    raise RuleError(f"invalid operands of type {a} and {b}", "convert one of them with .to(...)")


def _rank(type: dtype) -> int:
    return 2 if type.element.is_float else int(type.element is not Number.i1)


def dtype_of_operand(value: Any) -> dtype:
    return value.dtype if isinstance(value, tensor) else literal_dtype(value)


def result_dtype(values: Sequence[Any], divides: bool = False, widens: bool = False) -> dtype:
    """The type in which tensors and Python numbers meet.

    A number takes the tensors' type unless it is of a higher kind: bool, then integer, then float.
    An integer that does not fit that type is an error, or with `widens` keeps its own.
    """
    found: dtype | None = None
    for value in values:
        if isinstance(value, tensor):
            found = common_dtype(found or value.dtype, value.dtype, divides)
    has_tensor = found is not None
    for value in values:
        if isinstance(value, tensor):
            continue
        own = literal_dtype(value)
        if found is None or not has_tensor or found.is_ptr() or _rank(own) > _rank(found):
            found = common_dtype(found or own, own, divides)
        elif not fits(value, found):
            if not widens:
                raise RuleError(
                    f"the number {value} is out of range for {found}",
                    "convert the tensor to a type that holds it with .to(...)",
                )
            found = common_dtype(found, own)
    assert found is not None
    return found


def convert(value: Any, to: dtype) -> tensor:
    """The conversion that the type rules make. A Python number is rounded only once."""
    if not isinstance(value, tensor):
        return constant(value, to)
    if to.is_int() and value.dtype != to and value.dtype.is_int():
        keeps_bits = value.dtype.primitive_bitwidth <= to.primitive_bitwidth
        return emit(ops.Cast(value.handle, to.number, promotion=keeps_bits), to)
    return cast(value, to)


def unify(*values: Any, divides: bool = False, widens: bool = False) -> list[tensor]:
    """Promote and broadcast the operands of an elementwise operation."""
    common = result_dtype(values, divides, widens)
    return broadcast(*[convert(value, common) for value in values])
