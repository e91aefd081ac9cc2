"""Calls to scalar functions, one lane at a time."""

from __future__ import annotations

import functools

from naiad.llvm.emitter import Reg, poison
from naiad.llvm.expressions import Expr, where

#: The functions that the C library has under the same name and with the same meaning.
FUNCTIONS = (
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cosh", "erfc", "fmod",
    "hypot", "j0", "j1", "jn", "ldexp", "lgamma", "logb", "remainder", "sinh", "tan", "tgamma",
    "y0", "y1", "yn",
)  # fmt: skip


def call(symbol: str, *arguments: Expr) -> Expr:
    """Call a pure function whose result has the type of its first float argument.

    The call is in a loop, so that the size of the code does not grow with the lanes.
    """
    e, model = arguments[0].e, next(x.reg for x in arguments if x.is_float)
    scalar, lanes = model.scalar, model.lanes
    if lanes == 1:
        return Expr(e, e.call(symbol, scalar, 1, *(x.reg for x in arguments)))

    def one_lane(lane: Reg, carried: list[Reg]) -> list[Reg]:
        scalars = [e.effect(x.reg.scalar, 1, f"extractelement {x.reg}, {lane}") for x in arguments]
        value = e.call(symbol, scalar, 1, *scalars)
        return [e.effect(scalar, lanes, f"insertelement {carried[0]}, {value}, {lane}")]

    return Expr(e, e.loop(0, lanes, 1, one_lane, [poison(scalar, lanes)])[0])


def norm(*sides: Expr) -> Expr:
    return functools.reduce(functools.partial(call, "hypot"), sides)


def reciprocal_norm(*sides: Expr) -> Expr:
    # A norm that overflows still has a reciprocal.
    is_large = functools.reduce(Expr.__or__, (abs(side) > 2.0**1000 for side in sides))
    scale = where(is_large, sides[0].like(0.25), 1)
    return scale / norm(*(side * scale for side in sides))
