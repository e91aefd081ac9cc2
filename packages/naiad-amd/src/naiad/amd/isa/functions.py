"""The `math` op: the hardware where it suffices, then naiad's own code, and ocml for the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import cast

from naiad.amd.isa.intrinsics import compute
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Native, Regs
from naiad.ir import ops
from naiad.ir.functions import SYNONYMS
from naiad.ir.types import f32, f64, i32
from naiad.llvm.expressions import Expr, where
from naiad.llvm.features import Features
from naiad.llvm.formats import scalar_type
from naiad.llvm.mathlib import bessel, lower_math
from naiad.llvm.mathlib.residuals import remainder

Function = Callable[..., Expr]


def _instruction(name: str) -> Function:
    return lambda x: Expr(x.e, compute(x.e, f"{name}.f32", "float", x.reg))


def _ldexp(x: Expr, exponent: Expr) -> Expr:
    symbol = f"llvm.ldexp.{x.reg.suffix}.i32"
    return Expr(x.e, x.e.call(symbol, x.reg.scalar, 1, x.reg, exponent.reg))


def _in_double(name: str, x: Expr) -> Expr:
    return Expr(x.e, cast(WordEmitter, x.e).call_library(f"__ocml_{name}_f64", "double", [x.reg]))


def _generic(name: str) -> Function:
    """LLVM scales around the instruction, which takes subnormal numbers for zero."""
    return lambda x: x.intrinsic(name)


#: For `f32` where an approximation is allowed.
_APPROXIMATE: dict[str, Function] = {
    "exp": lambda x: (x * math.log2(math.e)).intrinsic("exp2"),
    "exp2": _instruction("exp2"),
    "sqrt": _instruction("sqrt"),
    "rsqrt": _instruction("rsq"),
}
_SINGLE: dict[str, Function] = {
    **{name: _generic(name) for name in ("exp", "exp2", "log", "log2", "log10")},
    "fast_expf": _APPROXIMATE["exp"],
    "fast_dividef": lambda x, y: x * _instruction("rcp")(y),
}
_ANY: dict[str, Function] = {
    "fmod": remainder,
    "ldexp": _ldexp,
    "jn": lambda order, x: bessel.first_kind(order, x, _in_double),
    "yn": lambda order, x: bessel.second_kind(order, x, _in_double),
}

#: The functions that only ocml has, with their names there.
_IN_OCML = {
    **{
        name: name
        for name in [
            "acos",
            "acosh",
            "asin",
            "asinh",
            "atan",
            "atan2",
            "atanh",
            "cbrt",
            "cosh",
            "cospi",
            "erfc",
            "erfcinv",
            "erfcx",
            "erfinv",
            "hypot",
            "ilogb",
            "j0",
            "j1",
            "lgamma",
            "logb",
            "nextafter",
            "rcbrt",
            "remainder",
            "rhypot",
            "sinh",
            "sinpi",
            "tan",
            "tgamma",
            "y0",
            "y1",
        ]
    },
    "cyl_bessel_i0": "i0",
    "cyl_bessel_i1": "i1",
    "norm3d": "len3",
    "norm4d": "len4",
    "rnorm3d": "rlen3",
    "rnorm4d": "rlen4",
    "normcdf": "ncdf",
    "normcdfinv": "ncdfinv",
}
_DOUBLE_IN_OCML = ("sin", "cos", "erf", "pow")


def apply(op: ops.Math, features: Features) -> Native:
    name, elements = SYNONYMS.get(op.function, op.function), [x.element for x in op.arguments]
    element, returns = elements[0], scalar_type(op.result.element)
    symbol = _IN_OCML.get(name)
    if name in _DOUBLE_IN_OCML and element is f64:
        symbol = "pown" if elements[-1] is i32 else name
    function = _ANY.get(name)
    if element is f32:
        approximate = _APPROXIMATE.get(op.function) if op.fast else None
        function = approximate or _SINGLE.get(op.function) or _SINGLE.get(name) or function

    def emit(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        arguments = [x for (x,) in operands]
        if function:
            return [function(*(Expr(e, x) for x in arguments)).reg]
        if not symbol:
            return [lower_math(e, op.function, arguments, elements, features)]
        result = Expr(e, e.call_library(f"__ocml_{symbol}_{element}", returns, arguments))
        if name == "ilogb":
            x = Expr(e, arguments[0])
            result = where(x.compare("ueq", 0), i32.lowest, result)
        return [result.reg]

    return Native(1, emit)
