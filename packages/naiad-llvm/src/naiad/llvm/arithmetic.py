"""The elementwise ops, for any number of lanes.

The code has no branches, never traps and never yields poison, so the emitter may share and move
all of it. `naiad.llvm.formats` says how registers hold each type.
"""

from __future__ import annotations

from collections.abc import Sequence

from naiad.ir.core import Op
from naiad.ir.float_codes import WITHOUT_NEGATIVE_ZERO
from naiad.ir.ops import elementwise as ops
from naiad.ir.ops.elementwise import BinaryKind, Predicate, UnaryKind
from naiad.ir.types import Element, Number, Pointer, f16, i1
from naiad.llvm.emitter import Emitter, Reg
from naiad.llvm.expressions import Expr, fma, where
from naiad.llvm.features import Features
from naiad.llvm.formats import constant, convert, is_narrow_float, narrow, scalar_type, widen

__all__ = [
    "LOWERED_OPS",
    "add_pointer",
    "binary",
    "compare",
    "constant",
    "convert",
    "lower_elementwise",
    "multiply_add",
    "scalar_type",
    "unary",
]

#: What `lower_elementwise` takes.
LOWERED_OPS = (
    ops.Unary,
    ops.Binary,
    ops.Fma,
    ops.Compare,
    ops.Select,
    ops.Cast,
    ops.Bitcast,
    ops.AddPointer,
    ops.Hint,
)

_WRAPPING = frozenset({"add", "sub", "mul", "and", "or", "xor"})
_ON_BOOLEANS = {"add": "xor", "sub": "xor", "mul": "and", "div": "and", "min": "and", "max": "or"}
_FLOAT_EXTREMES = {"min": "minnum", "max": "maxnum", "min_nan": "minimum", "max_nan": "maximum"}


def lower_elementwise(e: Emitter, op: Op, operands: Sequence[Reg], features: Features) -> Reg:
    """Emit one of `LOWERED_OPS`. `operands` follow `op.operands` and all have the same lanes."""
    first = operands[0]
    match op:
        case ops.Binary():
            return binary(e, op.kind, op.lhs.element, first, operands[1], features)
        case ops.Compare():
            return compare(e, op.predicate, op.lhs.element, first, operands[1], features)
        case ops.AddPointer():
            return add_pointer(e, op.pointer.element, op.offset.element, first, operands[1])
        case ops.Cast():
            return convert(e, first, _number(op.source.element), op.to, op.rounding, features)
        case ops.Select():
            return e.select(first, operands[1], operands[2])
        case ops.Fma():
            return multiply_add(e, op.a.element, first, operands[1], operands[2], features)
        case ops.Unary():
            return unary(e, op.kind, op.source.element, first)
        case ops.Bitcast():
            return e.cast("bitcast", first, scalar_type(op.to))
        case ops.Hint():
            return first
    raise TypeError(f"`{op.mnemonic}` is not among the ops that every backend lowers alike")


def unary(e: Emitter, kind: UnaryKind, element: Element, source: Reg) -> Reg:
    x = Expr(e, source)
    if is_narrow_float(element):
        sign_bit = 1 << element.bits - 1
        result = x ^ sign_bit if kind == "neg" else x & ~sign_bit
        if element in WITHOUT_NEGATIVE_ZERO:
            # Zero and NaN differ in just that bit.
            result = where((x & ~sign_bit).equals(0), x, result)
        return result.reg
    if element is i1 or (kind == "abs" and element.is_integer and not element.is_signed):
        return source
    return (-x if kind == "neg" else abs(x)).reg


def binary(
    e: Emitter, kind: BinaryKind, element: Element, a: Reg, b: Reg, features: Features
) -> Reg:
    if kind in _WRAPPING and not element.is_float and element is not i1:
        return e.binary(kind, a, b)
    x, y, number = Expr(e, a), Expr(e, b), _number(element)
    if number is i1:
        return _boolean(kind, x, y).reg
    if number.is_integer:
        return _integer(kind, number, x, y, features).reg
    if number.bits >= 32:
        return _float(kind, x, y, features).reg
    if number is f16 and features.computes_in_half and kind in ("add", "sub", "mul"):
        return (
            _float(kind, x.cast("bitcast", "half"), y.cast("bitcast", "half"), features).bits().reg
        )
    # `float` has over twice the digits, so rounding there first never changes the result.
    result = _float(kind, widen(x, number, features), widen(y, number, features), features)
    return narrow(result, number, "rtne", features).reg


def multiply_add(e: Emitter, element: Element, a: Reg, b: Reg, c: Reg, features: Features) -> Reg:
    if element.bits >= 32:
        return e.intrinsic("fma", a, b, c)
    x, y, z = (widen(Expr(e, reg), _number(element), features) for reg in (a, b, c))
    return narrow(fma(x, y, z), _number(element), "rtne", features).reg


def compare(
    e: Emitter, predicate: Predicate, element: Element, a: Reg, b: Reg, features: Features
) -> Reg:
    if is_narrow_float(element):
        a, b = (widen(Expr(e, reg), _number(element), features).reg for reg in (a, b))
    if element.is_float:
        return e.compare("une" if predicate == "ne" else f"o{predicate}", a, b)
    if predicate in ("eq", "ne"):
        return e.compare(predicate, a, b)
    return e.compare(("s" if element.is_signed else "u") + predicate, a, b)


def add_pointer(e: Emitter, pointer: Element, offset: Element, address: Reg, count: Reg) -> Reg:
    """Advance `address`, of type `pointer`, by `count` elements, of type `offset`."""
    assert isinstance(pointer, Pointer)
    wide = e.cast("sext" if offset.is_signed else "zext", count, "i64")
    return e.binary("add", address, e.binary("mul", wide, pointer.pointee.bytes))


def _number(element: Element) -> Number:
    assert isinstance(element, Number)
    return element


def _boolean(kind: BinaryKind, x: Expr, y: Expr) -> Expr:
    if kind in ("rem", "shl", "shr"):
        return x & ~y
    return x.like(0) if kind == "mulhi" else x.binary(_ON_BOOLEANS.get(kind, kind), y)


def _float(kind: BinaryKind, x: Expr, y: Expr, features: Features) -> Expr:
    if kind not in _FLOAT_EXTREMES:
        return x.binary(f"f{kind}", y)
    if kind in ("min_nan", "max_nan") and features.is_x86:
        # The intrinsics also order the two zeros, which doubles the instructions.
        return where(x.is_nan(), x, where(x < y if kind == "min_nan" else x > y, x, y))
    return x.intrinsic(_FLOAT_EXTREMES[kind], y)


def _integer(kind: BinaryKind, number: Number, x: Expr, y: Expr, features: Features) -> Expr:
    sign = "s" if number.is_signed else "u"
    if kind in ("min", "max"):
        return x.intrinsic(sign + kind, y)
    if kind in ("shl", "shr"):
        return _shift(kind, number, x, y, features)
    if kind == "mulhi":
        product = x.resize(2 * x.width, number.is_signed) * y.resize(2 * x.width, number.is_signed)
        return (product >> x.width).resize(x.width)
    if y.reg.known not in (None, 0, -1):
        return x.binary(sign + kind, y)
    quotient = _quotient(number, x, y, features)
    return quotient if kind == "div" else x - quotient * y


def _shift(kind: BinaryKind, number: Number, x: Expr, amount: Expr, features: Features) -> Expr:
    opcode = "shl" if kind == "shl" else "ashr" if number.is_signed else "lshr"
    if amount.reg.known is not None and 0 <= amount.reg.known < number.bits:
        return x.binary(opcode, amount)
    if opcode == "ashr":
        return x.binary(opcode, amount.intrinsic("umin", number.bits - 1))
    # LLVM 22 makes the plain form one PTX shift, which sees only 32 bits of the amount.
    cut = amount & 63 if features.is_gpu and number.bits == 64 else amount
    return where(amount.compare("ult", number.bits), x.binary(opcode, cut), 0)


def _quotient(number: Number, x: Expr, y: Expr, features: Features) -> Expr:
    """Divide by 1 in place of 0 and -1, which can trap, and put those results in afterwards."""
    is_special = (y + 1).compare("ult", 2) if number.is_signed else y.equals(0)
    divisor = where(is_special, 1, y)
    if x.reg.lanes == 1 or number.bits == 64 or features.is_gpu:
        quotient = x.binary("sdiv" if number.is_signed else "udiv", divisor)
    else:
        # No vector unit divides integers. A float that holds them gives the right integer part.
        scalar = "double" if number.bits == 32 else "float"
        sign = "u" if number is Number.u32 else "s"
        a, b = (v.resize(32, number.is_signed).cast(f"{sign}itofp", scalar) for v in (x, divisor))
        quotient = (a / b).cast(f"fpto{sign}i", "i32").resize(number.bits)
    return where(is_special, -x & y if number.is_signed else 0, quotient)
