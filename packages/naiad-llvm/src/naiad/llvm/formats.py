"""How registers hold each number format, and conversions with the meaning of the `cast` op.

`f32` and `f64` are LLVM's `float` and `double`. Narrower floats are held as their bits, in `i16`
or `i8`, so that LLVM never needs a run-time library for them. Pointers are `i64`.

A narrow float widens exactly to `f32`. On the way down, anything that `f32` cannot hold exactly is
first rounded to odd: the last bit kept records whether any was lost, so the final rounding is the
only one that counts.
"""

from __future__ import annotations

import math

from naiad.ir.float_codes import WITHOUT_NEGATIVE_ZERO, codes_of
from naiad.ir.ops.elementwise import Rounding
from naiad.ir.types import Element, Number, bf16, f16, f32, f64, i1
from naiad.llvm.emitter import Emitter, Reg, const
from naiad.llvm.expressions import Expr, where
from naiad.llvm.features import Features

_F32_INFINITY = 0x7F800000
_F32_MAGNITUDE = 0x7FFFFFFF


def scalar_type(element: Element) -> str:
    """The LLVM type of one lane."""
    return "float" if element is f32 else "double" if element is f64 else f"i{element.bits}"


def is_narrow_float(element: Element) -> bool:
    return element.is_float and element.bits < 32


def constant(value: float, element: Element, lanes: int = 1) -> Reg:
    """`value` in every lane. A float rounds as a cast would, and an integer wraps."""
    # `const` cannot take a float that overflows.
    if is_narrow_float(element) or (element is f32 and abs(value) > 2.0**127):
        assert isinstance(element, Number)
        from naiad.ir import formats as numbers  # Most kernels compile without NumPy.

        if element is f32:
            value = float(numbers.scalar(value, f32))
        else:
            value = int(numbers.encode(numbers.scalar(value, f64), element))
    return const(value, scalar_type(element), lanes)


def convert(
    e: Emitter, reg: Reg, source: Number, to: Number, rounding: Rounding, features: Features
) -> Reg:
    """What the `cast` op gives."""
    if source is to:
        return reg
    x = Expr(e, reg)
    if source is i1 and to.is_float:
        return e.select(reg, constant(1, to, reg.lanes), 0)
    if is_narrow_float(source):
        x = widen(x, source, features)
    if to is i1:
        return x.differs(0).reg
    if to.is_integer:
        if (source.bits, to.bits, reg.lanes) == (64, 8, 3) and source.is_integer:
            # LLVM's AArch64 back end aborts on a store of exactly this truncation.
            return e.pack([e.cast("trunc", e.extract(reg, lane), "i8") for lane in range(3)])
        if source.is_integer:
            return x.resize(to.bits, source.is_signed).reg
        return _float_to_integer(x, to, features).reg
    if source.is_integer:
        x, rounding = _integer_to_float(x, source, to), "rtne"
    if to is f64:
        return x.resize(64).reg
    if x.width == 64:
        x = _double_to_float(x, to, rounding)
    return (x if to is f32 else narrow(x, to, rounding, features)).reg


def widen(x: Expr, source: Number, features: Features) -> Expr:
    """A narrow float's bits as the `float` of the same value."""
    if source is bf16:
        return (x.resize(32) << 16).as_float()
    if features.converts_half:
        if source is f16:
            return _half_to_float(x)
        if source is Number.f8e5:
            return _half_to_float(x.resize(16) << 8)
        if source.mantissa_bits == 3:
            # Under a clear fifth exponent bit, these are the top bits of a smaller f16.
            half = (x.resize(16, signed=True) << 7) & 0xBF80
            is_nan = x.equals(0x80) if source in WITHOUT_NEGATIVE_ZERO else (x | 0x80).equals(-1)
            value = _half_to_float(where(is_nan, 0x7E00, half))
            return value if source.exponent_bias == 15 else value * 2 ** (15 - source.exponent_bias)
    return _decode(x, source)


def narrow(x: Expr, to: Number, rounding: Rounding, features: Features) -> Expr:
    """A `float` rounded to the bits of a narrow float."""
    if to is bf16:
        if rounding == "rtne" and "bf16" in features:
            return x.cast("fptrunc", "bfloat").bits()
        # x86's own instruction is no use here, as it flushes subnormal numbers to zero.
        bits = x.bits()
        if rounding == "rtne":
            bits = bits + 0x7FFF + (bits >> 16 & 1)
        return (where(x.is_nan(), 0x7FC00000, bits) >> 16).resize(16)
    if to is f16 and features.converts_half:
        nearest = x.cast("fptrunc", "half").bits()
        if rounding == "rtne":
            return nearest
        return _step_towards_zero(nearest, abs(_half_to_float(nearest)) > abs(x))
    return _encode(x, to, rounding)


def _half_to_float(bits: Expr) -> Expr:
    return bits.cast("bitcast", "half").cast("fpext", "float")


def _step_towards_zero(bits: Expr, condition: Expr) -> Expr:
    return bits + condition.resize(bits.width, signed=True)


def _decode(x: Expr, source: Number) -> Expr:
    """Widen with integer operations. No step meets a subnormal `float`, which can be slow."""
    mantissa_bits, bias, codes = source.mantissa_bits, source.exponent_bias, codes_of(source)
    sign_bit = 1 << source.bits - 1
    pattern = x.resize(32)
    code = pattern & sign_bit - 1
    normal = (code << 23 - mantissa_bits) + (127 - bias << 23)
    subnormal = code.cast("sitofp", "float") * 2.0 ** (1 - bias - mantissa_bits)
    magnitude = where(code < 1 << mantissa_bits, subnormal.bits(), normal)
    if source in WITHOUT_NEGATIVE_ZERO:
        magnitude = where(pattern.equals(codes.nan), 0x7FC00000, magnitude)
    else:
        magnitude = where(code > codes.largest, magnitude | _F32_INFINITY, magnitude)
    return (magnitude | (pattern & sign_bit) << 32 - source.bits).as_float()


def _encode(x: Expr, to: Number, rounding: Rounding) -> Expr:
    mantissa_bits, bias, codes = to.mantissa_bits, to.exponent_bias, codes_of(to)
    dropped, rebias = 23 - mantissa_bits, 127 - bias << 23
    overflows = to.bits > 8 and rounding == "rtne"
    whole = x.bits() & _F32_MAGNITUDE
    magnitude = whole.at_most((codes.largest + overflows << dropped) + rebias)
    least_step = 2.0 ** (1 - bias - mantissa_bits)
    if rounding == "rtne":
        normal = magnitude + ((1 << dropped - 1) - 1 - rebias) + (magnitude >> dropped & 1)
        # The last place of this sum is the subnormal step, so the adder does the rounding.
        subnormal = (magnitude.as_float() + least_step * 2**23).bits() & 0xFFFF
    else:
        normal = magnitude - rebias
        subnormal = (magnitude.as_float() * (1 / least_step)).cast("fptosi", "i32")
    code = where(magnitude < rebias + (1 << 23), subnormal, normal >> dropped)
    if to.bits > 8 and not overflows:
        code = where(whole.equals(_F32_INFINITY), codes.largest + 1, code)
    signed = code | x.bits() >> 32 - to.bits & 1 << to.bits - 1
    if to in WITHOUT_NEGATIVE_ZERO:
        signed = where(code.equals(0), 0, signed)
    return where(whole > _F32_INFINITY, codes.nan, signed).resize(to.bits)


def _rounded_to_odd(bits: Expr, dropped: int) -> Expr:
    low = (1 << dropped) - 1
    # The sum carries into the last bit kept exactly when a lower one is set.
    return (bits | (bits & low) + low) & ~low


def _double_to_float(x: Expr, to: Number, rounding: Rounding) -> Expr:
    """The `float` that is, or that will round to, the right value of `to`."""
    if rounding == "rtz":
        nearest = x.resize(32)
        return _step_towards_zero(nearest.bits(), abs(nearest.resize(64)) > abs(x)).as_float()
    if to is f32:
        return x.resize(32)
    # 13 bits are two more than f16 needs, and few enough to be exact among bf16's subnormals.
    return _rounded_to_odd(x.bits(), 52 - 13).as_float().resize(32)


def _integer_to_float(x: Expr, source: Number, to: Number) -> Expr:
    """A float that is, or that will round to, the right value of `to`."""
    if source.bits < 32:
        return x.resize(32, source.is_signed).cast("sitofp", "double" if to is f64 else "float")
    opcode = "sitofp" if source.is_signed else "uitofp"
    # An integer that `float` must round is beyond the range of every narrow format but bf16.
    if to is not bf16:
        return x.cast(opcode, "double" if to is f64 else "float")
    if source.bits == 64:
        is_large = ((abs(x) if source.is_signed else x) >> 53).differs(0)
        x = where(is_large, _rounded_to_odd(x, 11), x)
    return x.cast(opcode, "double")


def _float_to_integer(x: Expr, to: Number, features: Features) -> Expr:
    opcode, scalar, reg = "fptosi" if to.is_signed else "fptoui", f"i{to.bits}", x.reg
    if not features.is_x86:
        suffix = reg._replace(scalar=scalar).suffix
        return Expr(
            x.e, x.e.call(f"llvm.{opcode}.sat.{suffix}.{reg.suffix}", scalar, reg.lanes, reg)
        )
    # On x86 LLVM expands that intrinsic lane by lane. This clamp turns NaN into the lower bound.
    raised = where(x > to.lowest, x, to.lowest)
    if to.is_signed:
        raised = where(x.is_nan(), 0, raised)
    if to.bits < 32:
        return raised.at_most(to.highest).cast("fptosi", "i32").resize(to.bits)
    if to.bits < x.width:
        return raised.at_most(to.highest).cast(opcode, scalar)
    return where(
        x >= math.ldexp(1, to.bits - to.is_signed), to.highest, raised.cast(opcode, scalar)
    )
