"""The `math` op: single instructions where they suffice, and libdevice for the rest.

Linking libdevice takes longer than compiling a small kernel, so common functions avoid it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Native, Regs
from naiad.ir import Element, ops
from naiad.ir.libdevice_table import SYMBOLS
from naiad.ir.types import f32, i1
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
_LIBDEVICE: dict[tuple[str, tuple[Element, ...]], str] = {
    (function, arguments): symbol for function, arguments, _, symbol in SYMBOLS
}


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
    if op.function == "fast_tanhf":  # CUDA 13's libdevice uses an intrinsic that LLVM 20 lacks.
        return each("tanh.approx.f32", returns)
    symbol = _LIBDEVICE[op.function, tuple(arguments)]

    def call(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        given = e.call_library(symbol, "i32" if result is i1 else returns, [x for (x,) in operands])
        return [e.compare("ne", given, 0) if result is i1 else given]

    return Native(1, call)


def _fast_exp(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
    power = e.binary("fmul", operands[0][0], math.log2(math.e))
    return [compute(e, "ex2.approx.f32", "float", power)]
