"""The `math` op in plain LLVM IR. docs/math.md states the accuracy of each function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from naiad.ir.functions import CONVERSIONS, REINTERPRETATIONS, ROUNDED, SYNONYMS
from naiad.ir.types import Element, Number
from naiad.llvm.arithmetic import binary, scalar_type
from naiad.llvm.emitter import Emitter, Reg
from naiad.llvm.expressions import Expr, where
from naiad.llvm.features import Features
from naiad.llvm.mathlib import (
    bessel,
    bits,
    error_function,
    exponential,
    libm,
    logarithm,
    rounding,
    trigonometric,
)

__all__ = ["lower_math"]

Function = Callable[..., Expr]

#: Code for the arguments' own types.
_DIRECT: dict[str, Function] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "exp10": exponential.exp10,
    "expm1": exponential.expm1,
    "tanh": exponential.tanh,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "pow": logarithm.power,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "erf": error_function.erf,
    "rsqrt": lambda x: 1 / x.intrinsic("sqrt"),
    "fdim": lambda x, y: where(x <= y, 0, x - y),
    "saturatef": lambda x: where(x > 0, x, 0).at_most(1),
    "nextafter": lambda x, y: libm.call("nextafterf" if x.width == 32 else "nextafter", x, y),
    **{
        name: partial(lambda name, x: x.intrinsic(name), name)
        for name in ("floor", "ceil", "trunc", "round", "rint")
    },
    **bits.FUNCTIONS,
}

#: Code for `double`. A `float` is widened for it, and the result is rounded.
_IN_DOUBLE: dict[str, Function] = {
    **{name: partial(libm.call, name) for name in libm.FUNCTIONS},
    "rsqrt_rn": _DIRECT["rsqrt"],
    "rcbrt": lambda x: 1 / libm.call("cbrt", x),
    **dict.fromkeys(("norm3d", "norm4d"), libm.norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), libm.reciprocal_norm),
    "sinpi": trigonometric.sinpi,
    "cospi": trigonometric.cospi,
    "erfcx": error_function.erfcx,
    "erfinv": error_function.erfinv,
    "erfcinv": error_function.erfcinv,
    "normcdf": error_function.normcdf,
    "normcdfinv": error_function.normcdfinv,
    "cyl_bessel_i0": partial(bessel.modified, 0),
    "cyl_bessel_i1": partial(bessel.modified, 1),
}


def lower_math(
    e: Emitter,
    function: str,
    operands: Sequence[Reg],
    argument_elements: Sequence[Element],
    features: Features,
) -> Reg:
    """Apply a function of `naiad.ir.functions` to registers that all have the same lanes.

    The code may hold branches and loops of its own.
    """
    name = SYNONYMS.get(function, function)
    arguments = [Expr(e, operand) for operand in operands]
    first, element = arguments[0], cast(Number, argument_elements[0])
    if name in _DIRECT:
        return _DIRECT[name](*arguments).reg
    if name in _IN_DOUBLE:
        wide = [x.resize(64) if x.is_float else x for x in arguments]
        return _IN_DOUBLE[name](*wide).resize(next(x.width for x in arguments if x.is_float)).reg
    if name in ROUNDED:
        return rounding.operate(*ROUNDED[name], *arguments).reg
    if name in CONVERSIONS:
        return rounding.convert(first, CONVERSIONS[name], features).reg
    if name in rounding.TO_INTEGER:
        return rounding.TO_INTEGER[name](first, element, features).reg
    if name in REINTERPRETATIONS:
        return e.cast("bitcast", first.reg, scalar_type(REINTERPRETATIONS[name][1]))
    if name == "mulhi":
        return binary(e, "mulhi", element, first.reg, operands[1], features)
    return bits.BY_SIGNEDNESS[name](element.is_signed, *arguments).reg
