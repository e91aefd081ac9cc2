"""Arithmetic and conversions that round in a stated direction."""

from __future__ import annotations

from collections.abc import Callable

from naiad.cpu.mathlib import libm
from naiad.ir.functions import Conversion, Direction
from naiad.ir.types import Number, f64, i32, i64
from naiad.llvm import formats
from naiad.llvm.expressions import Expr, where
from naiad.llvm.features import Features

_TO_INTEGRAL = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}
#: As `llvm.set.rounding` numbers them.
_MODES = {"rz": 0, "rn": 1, "ru": 2, "rd": 3}


def operate(operation: str, direction: Direction, *arguments: Expr) -> Expr:
    if operation == "rcp":
        operation, arguments = "div", (arguments[0].like(1), *arguments)
    first, *rest = arguments
    is_intrinsic = operation in ("fma", "sqrt")
    if direction == "rn":
        if is_intrinsic:
            return first.intrinsic(operation, *rest)
        return first.binary(f"f{operation}", *rest)
    # Only a function of its own keeps LLVM from moving other arithmetic under the changed mode.
    scalar, suffix = first.reg.scalar, f"f{first.width}"
    symbol = f"naiad.{operation}_{direction}.{suffix}"
    strict = f"llvm.experimental.constrained.{'' if is_intrinsic else 'f'}{operation}.{suffix}"
    parameters = ", ".join(f"{scalar} %x{position}" for position in range(len(arguments)))
    environment = 'metadata !"round.dynamic", metadata !"fpexcept.strict"'
    first.e.declarations |= {
        "llvm.set.rounding": "declare void @llvm.set.rounding(i32)",
        strict: f"declare {scalar} @{strict}({parameters}, metadata, metadata)",
        symbol: f"""define internal {scalar} @{symbol}({parameters}) noinline nounwind strictfp {{
  call void @llvm.set.rounding(i32 {_MODES[direction]}) strictfp
  %result = call {scalar} @{strict}({parameters}, {environment}) strictfp
  call void @llvm.set.rounding(i32 {_MODES["rn"]}) strictfp
  ret {scalar} %result
}}""",
    }
    return libm.call(symbol, *arguments)


def convert(x: Expr, conversion: Conversion, features: Features) -> Expr:
    source, to, direction = conversion
    if to.is_integer:
        whole = x if direction == "rz" else x.intrinsic(_TO_INTEGRAL[direction])
        return _cast(whole, source, to, features)
    nearest = _cast(x, source, to, features)
    if direction == "rn":
        return nearest
    back = _cast(nearest, to, source, features)
    if source is f64 or source.is_signed:
        too_high, too_low = back > x, back < x
    else:
        too_high, too_low = back.compare("ugt", x), back.compare("ult", x)
    if source.is_integer:
        too_high |= nearest >= source.highest + 1
    is_negative = nearest.bits() < 0
    too_far = where(is_negative, too_low, too_high)
    if direction == "rz":
        moves = too_far
    else:
        moves = too_high if direction == "rd" else too_low
    bits = nearest.bits()
    return where(moves, where(too_far, bits - 1, bits + 1), bits).as_float()


def _cast(x: Expr, source: Number, to: Number, features: Features) -> Expr:
    return Expr(x.e, formats.convert(x.e, x.reg, source, to, "rtne", features))


def _ilogb(x: Expr, _: Number, features: Features) -> Expr:
    exponent = _cast(libm.call("logb", x.resize(64)), f64, i32, features)
    return where(x.is_nan(), i32.lowest, exponent)


TO_INTEGER: dict[str, Callable[[Expr, Number, Features], Expr]] = {
    "llrint": lambda x, source, features: _cast(x.intrinsic("rint"), source, i64, features),
    "llround": lambda x, source, features: _cast(x.intrinsic("round"), source, i64, features),
    "ilogb": _ilogb,
}
