"""Arithmetic and conversions that round in a stated direction."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from naiad.ir.functions import Conversion, Direction
from naiad.ir.types import Number, f64, i32, i64
from naiad.llvm import formats
from naiad.llvm.expressions import Expr, fma, where
from naiad.llvm.features import Features
from naiad.llvm.mathlib import libm
from naiad.llvm.mathlib.residuals import excess

_TO_INTEGRAL = {"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}


def operate(operation: str, direction: Direction, *arguments: Expr) -> Expr:
    """Round to nearest, and step to the neighbour if that went the wrong way."""
    if operation == "rcp":
        operation, arguments = "div", (arguments[0].like(1), *arguments)
    x, *rest = arguments
    if operation in ("fma", "sqrt"):
        nearest = x.intrinsic(operation, *rest)
    else:
        nearest = x.binary(f"f{operation}", *rest)
    if direction == "rn":
        return nearest
    y, zero = arguments[-1], x.like(0)
    is_finite = functools.reduce(Expr.__and__, (abs(each) < math.inf for each in arguments))
    if operation == "sqrt":
        error = excess(-nearest, nearest, x, zero)
    elif operation == "div":
        error = excess(-nearest, abs(y), where(y < 0, -x, x), zero)
        is_finite &= y.differs(0)
    else:
        terms = {"add": (x, x.like(1), y), "sub": (y, x.like(-1), x), "mul": (x, y, zero)}
        a, b, c = terms.get(operation, arguments)
        error = excess(a, b, c, nearest)
        if direction == "rd" and operation != "mul":
            # Terms that cancel give minus zero.
            nearest = where(nearest.equals(0), -fma(-a, b, -c), nearest)
    error = where(abs(nearest) < math.inf, error, -nearest.resize(64))
    return _directed(nearest, direction, is_finite & (error < 0), is_finite & (error > 0))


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
    return _directed(nearest, direction, too_high, too_low)


def _directed(nearest: Expr, direction: Direction, too_high: Expr, too_low: Expr) -> Expr:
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
