"""Integer functions, and those that look at a float's bits."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from naiad.llvm.emitter import const
from naiad.llvm.expressions import Expr, where

_HIGH_WORD = 0xFFFFFFFF << 32


def _count_zeros(intrinsic: str, x: Expr) -> Expr:
    zero_is_poison = Expr(x.e, const(0, "i1"))
    return x.intrinsic(intrinsic, zero_is_poison).resize(32)


def _join(high: Expr, low: Expr) -> Expr:
    return high.resize(64) << 32 | low.resize(64)


def _byte_perm(x: Expr, y: Expr, selector: Expr) -> Expr:
    def byte(position: int) -> Expr:
        pick = selector >> 4 * position
        word = where((pick & 4).equals(0), x, y)
        return (word >> ((pick & 3) << 3) & 0xFF) << 8 * position

    return functools.reduce(Expr.__or__, map(byte, range(4)))


def _high_word_only(x: Expr) -> Expr:
    return (x.bits() & _HIGH_WORD).as_float()


def _shift_right(signed: bool, x: Expr, amount: int) -> Expr:
    return x.binary("ashr" if signed else "lshr", amount)


def _mul24(signed: bool, x: Expr, y: Expr) -> Expr:
    return _shift_right(signed, x << 8, 8) * _shift_right(signed, y << 8, 8)


def _sad(signed: bool, x: Expr, y: Expr, total: Expr) -> Expr:
    return where(x.compare("slt" if signed else "ult", y), y - x, x - y) + total


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "abs": Expr.__abs__,
    "copysign": Expr.with_sign_of,
    "isnan": Expr.is_nan,
    "isinf": lambda x: abs(x).equals(math.inf),
    **dict.fromkeys(("finitef", "isfinited"), lambda x: abs(x) < math.inf),
    "signbit": lambda x: (x.bits() >> x.width - 1).resize(32),
    "double2hiint": lambda x: (x.bits() >> 32).resize(32),
    "double2loint": lambda x: x.bits().resize(32),
    "hiloint2double": lambda high, low: _join(high, low).as_float(),
    "rcp64h": lambda x: _high_word_only(1 / where(x.is_nan(), x, _high_word_only(x))),
    "brev": lambda x: x.intrinsic("bitreverse"),
    "popc": lambda x: x.intrinsic("ctpop").resize(32),
    "clz": lambda x: _count_zeros("ctlz", x),
    "ffs": lambda x: where(x.equals(0), 0, _count_zeros("cttz", x) + 1),
    "byte_perm": _byte_perm,
}

#: These take first whether the integers are signed.
BY_SIGNEDNESS: dict[str, Callable[..., Expr]] = {
    "hadd": lambda signed, x, y: (x & y) + _shift_right(signed, x ^ y, 1),
    "rhadd": lambda signed, x, y: (x | y) - _shift_right(signed, x ^ y, 1),
    "mul24": _mul24,
    "sad": _sad,
}
