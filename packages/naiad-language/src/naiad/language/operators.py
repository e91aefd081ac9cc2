"""What Python's operators mean on tensors."""

from __future__ import annotations

from typing import Any

from naiad.ir import ops
from naiad.language import rules
from naiad.language.context import current
from naiad.language.dtypes import float32, get_int_dtype, int1, int32, int64
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, tensor

_ARITHMETIC: dict[str, ops.BinaryKind] = {"+": "add", "-": "sub", "*": "mul"}
_BITWISE: dict[str, ops.BinaryKind] = {"&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr"}
_PREDICATES: dict[str, ops.Predicate] = {
    "==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge",
}  # fmt: skip


def apply(kind: ops.BinaryKind, lhs: tensor, rhs: tensor) -> tensor:
    """One op on operands that already have one type."""
    return emit(ops.Binary(kind, lhs.handle, rhs.handle), lhs.dtype)


def binary(symbol: str, lhs: Any, rhs: Any, sanitize_overflow: bool = True) -> tensor:
    """Apply a binary operator, such as "+" or "<", to tensors or numbers."""
    if symbol in _PREDICATES:
        return _compare(symbol, lhs, rhs)
    left, right = rules.dtype_of_operand(lhs), rules.dtype_of_operand(rhs)
    if left.is_ptr() or right.is_ptr():
        if symbol in ("+", "-") and right.is_int():
            return _advance(lhs, rhs, backwards=symbol == "-")
        if symbol == "+" and left.is_int():
            return _advance(rhs, lhs, backwards=False)
    elif symbol in _ARITHMETIC:
        a, b = rules.unify(lhs, rhs)
        return _arithmetic(_ARITHMETIC[symbol], a, b, sanitize_overflow)
    elif symbol == "/":
        a, b = rules.unify(lhs, rhs, divides=True)
        if a.dtype.is_int():
            a, b = rules.cast(a, float32), rules.cast(b, float32)
        return apply("div", a, b)
    elif symbol == "%":
        return apply("rem", *rules.unify(lhs, rhs, divides=True))
    elif left.is_int() and right.is_int():
        if symbol == "//":
            return apply("div", *rules.unify(lhs, rhs, divides=True))
        if symbol == ">>" and isinstance(lhs, tensor):
            return _shift_right(lhs, rhs)
        return apply(_BITWISE[symbol], *rules.unify(lhs, rhs))
    raise RuleError(f"invalid operands of type {left} and {right} for `{symbol}`")


def _compare(symbol: str, lhs: Any, rhs: Any) -> tensor:
    if symbol in ("==", "!=") and (lhs is None or rhs is None):
        return rules.constant(symbol == "!=", int1)
    a, b = rules.unify(lhs, rhs, widens=True)
    return emit(ops.Compare(_PREDICATES[symbol], a.handle, b.handle), int1)


def _arithmetic(kind: ops.BinaryKind, a: tensor, b: tensor, sanitize_overflow: bool) -> tensor:
    result = apply(kind, a, b)
    options, number = current().options, a.dtype.number
    checked = options.debug and options.sanitize_overflow and sanitize_overflow
    if checked and number.is_integer and 1 < number.bits < 64:
        exact = apply(kind, rules.cast(a, int64), rules.cast(b, int64))
        agrees = _compare("==", exact, rules.cast(result, int64))
        message = f"{a.dtype} overflow detected for operation {kind}"
        current().builder.append(ops.Assert(agrees.handle, message))
    return result


def _shift_right(lhs: tensor, rhs: Any) -> tensor:
    """Whether the sign spreads depends on `lhs` alone, whatever the promoted type."""
    a, b = rules.unify(lhs, rhs)
    shifted_as = get_int_dtype(a.dtype.primitive_bitwidth, lhs.dtype.is_int_signed())
    shifted = apply("shr", rules.bitcast(a, shifted_as), rules.bitcast(b, shifted_as))
    return rules.bitcast(shifted, a.dtype)


def _advance(pointer: tensor, amount: Any, backwards: bool) -> tensor:
    if not isinstance(amount, tensor):
        offset = rules.to_tensor(-amount if backwards else int(amount))
    elif backwards:
        # Negating an unsigned or narrow offset in its own type would wrap.
        offset = negate(amount if amount.dtype == int32 else rules.convert(amount, int64))
    else:
        offset = rules.cast(amount, int32) if amount.dtype.is_bool() else amount
    pointer, offset = rules.broadcast(pointer, offset)
    return emit(ops.AddPointer(pointer.handle, offset.handle), pointer.dtype)


def negate(value: tensor) -> tensor:
    if value.dtype.is_ptr():
        raise RuleError(f"invalid operand of type {value.dtype} for `-`")
    return emit(ops.Unary("neg", value.handle), value.dtype)


def invert(value: tensor) -> tensor:
    if not value.dtype.is_int():
        raise RuleError(f"invalid operand of type {value.dtype} for `~`")
    return apply("xor", value, rules.constant(-1, value.dtype, value.handle.shape))


def select(condition: Any, if_true: Any, if_false: Any) -> tensor:
    chosen, a, b = rules.broadcast(
        rules.truth(condition), *rules.unify(if_true, if_false, widens=True)
    )
    return emit(ops.Select(chosen.handle, a.handle, b.handle), a.dtype)


def logical(symbol: str, lhs: Any, rhs: Any) -> tensor:
    """Python's `and` ("&") or `or` ("|") for each element. Both sides are always computed."""
    if rules.dtype_of_operand(lhs).is_bool() and rules.dtype_of_operand(rhs).is_bool():
        return binary(symbol, lhs, rhs)
    return select(lhs, rhs, lhs) if symbol == "&" else select(lhs, lhs, rhs)
