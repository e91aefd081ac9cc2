"""The `math` op: single instructions where they suffice, and libdevice for the rest.

Linking libdevice takes longer than compiling a small kernel, so common functions avoid it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Native, Regs
from naiad.ir import Element, ops
from naiad.ir.functions import CONVERSIONS, REINTERPRETATIONS, ROUNDED
from naiad.ir.types import f32, f64, i1, i32, i64, u32, u64
from naiad.llvm.formats import scalar_type
from naiad.nvidia.isa.arithmetic import each
from naiad.nvidia.isa.ptx import compute

_APPROXIMATE = {"exp2": "ex2", "sqrt": "sqrt", "rsqrt": "rsqrt"}
_EXACT = {
    "floor": "cvt.rmi.{0}.{0}",
    "ceil": "cvt.rpi.{0}.{0}",
    "trunc": "cvt.rzi.{0}.{0}",
    "rint": "cvt.rni.{0}.{0}",
    "fma": "fma.rn.{0}",
    "sqrt_rn": "sqrt.rn.{0}",
    "div_rn": "div.rn.{0}",
}

#: The names that follow no rule, by the type of the first argument.
_IRREGULAR: dict[str, dict[Element, str]] = {
    "abs": {f32: "fabsf", f64: "fabs", i64: "llabs"},
    "mulhi": {i64: "mul64hi", u64: "umul64hi"},
    "isnan": {f64: "isnand"},
    "isinf": {f64: "isinfd"},
    "signbit": {f64: "signbitd"},
    "rsqrt_rn": {f32: "frsqrt_rn"},
    "fast_dividef": {f32: "fast_fdividef"},
    "finitef": {f32: "finitef"},
    "saturatef": {f32: "saturatef"},
}


def symbol_of(function: str, arguments: Sequence[Element]) -> str:
    """The function of libdevice."""
    first = arguments[0]
    if first in _IRREGULAR.get(function, {}):
        name = _IRREGULAR[function][first]
    elif function in CONVERSIONS or function in REINTERPRETATIONS or function.startswith("fast_"):
        name = function
    elif function in ROUNDED:
        operation, direction = ROUNDED[function]
        single, double = (
            ("fmaf", "fma") if operation == "fma" else (f"f{operation}", f"d{operation}")
        )
        name = f"{single if first is f32 else double}_{direction}"
    else:
        name = "powi" if function == "pow" and arguments[1] is i32 else function
        name = f"{name}f" if f32 in arguments else f"{name}ll" if first is i64 else name
        name = f"u{name}" if first is u32 else name
    return f"__nv_{name}"


def apply(op: ops.Math, flush_subnormals: bool) -> Native:
    arguments, result = [value.element for value in op.arguments], op.result.element
    returns = scalar_type(result)
    if op.function in _EXACT:
        return each(_EXACT[op.function].format(result), returns)
    if op.fast and result is f32 and op.function in _APPROXIMATE:
        flush = ".ftz" if flush_subnormals else ""
        return each(f"{_APPROXIMATE[op.function]}.approx{flush}.f32", returns)
    if op.fast and result is f32 and op.function == "exp":
        return Native(1, _fast_exp)
    symbol = symbol_of(op.function, arguments)

    def call(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        given = e.call_library(symbol, "i32" if result is i1 else returns, [x for (x,) in operands])
        return [e.compare("ne", given, 0) if result is i1 else given]

    return Native(1, call)


def _fast_exp(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
    power = e.binary("fmul", operands[0][0], math.log2(math.e))
    return [compute(e, "ex2.approx.f32", "float", power)]
