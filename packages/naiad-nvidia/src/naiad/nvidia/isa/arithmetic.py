"""Arithmetic and conversions for which the hardware has better than LLVM's portable form."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Native, Regs
from naiad.ir import Element, Number, Pointer, ops
from naiad.ir.types import bf16, f16, f32, f64, i32, u32
from naiad.llvm import formats
from naiad.llvm.emitter import const
from naiad.llvm.features import Features
from naiad.nvidia.isa.ptx import compute

_FP8: dict[Element, str] = {Number.f8e4nv: "e4m3x2", Number.f8e5: "e5m2x2"}
_EXTREMES = {"min": "min", "max": "max", "min_nan": "min.NaN", "max_nan": "max.NaN"}
_BF16_ONES, _BF16_MINUS_ONES, _MINUS_ZEROS = 0x3F803F80, 0xBF80BF80, 0x80008000


def each(opcode: str, result: str) -> Native:
    """One instruction for each element."""
    return Native(1, lambda e, operands: [compute(e, opcode, result, *(x for (x,) in operands))])


def binary(op: ops.Binary, capability: int, features: Features) -> Native | None:
    element, kind = op.lhs.element, op.kind
    if not isinstance(element, Number) or not element.is_float:
        return None
    if kind == "rem":
        return Native(1, lambda e, operands: _remainder(e, operands, element, features))
    if element is f32 and kind == "div":
        # Within 2 ulp, as `/` is in Triton. `div_rn` is the exact one.
        return each("div.full.f32", "float")
    if element not in (f16, bf16) or kind == "div":
        return None

    def pair(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        (a,), (b,) = map(e.to_words, operands)
        if kind in _EXTREMES or element is f16 or capability >= 90:
            word = compute(e, f"{_EXTREMES.get(kind, f'{kind}.rn')}.{element}x2", "i32", a, b)
        elif kind == "mul":
            word = compute(e, "fma.rn.bf16x2", "i32", a, b, const(_MINUS_ZEROS, "i32"))
        else:
            sign = const(_BF16_ONES if kind == "add" else _BF16_MINUS_ONES, "i32")
            word = compute(e, "fma.rn.bf16x2", "i32", b, sign, a)
        return e.from_words([word], "i16")

    return Native(2, pair)


def advance(op: ops.AddPointer) -> Native:
    """LLVM 22's strength reduction takes seconds over a few hundred address sums that it sees."""
    assert isinstance(op.pointer.element, Pointer)
    size, extend = (
        op.pointer.element.pointee.bytes,
        "sext" if op.offset.element.is_signed else "zext",
    )

    def emit(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        (address,), (count,) = operands
        distance = e.binary("mul", e.cast(extend, count, "i64"), size)
        return [compute(e, "add.s64", "i64", address, distance)]

    return Native(1, emit)


def _remainder(
    e: WordEmitter, operands: Sequence[Regs], number: Number, features: Features
) -> Regs:
    """LLVM's `frem` is not exact on this target, and `__nv_fmodf` may flush subnormal numbers."""
    a, b = (formats.convert(e, x, number, f64, "rtne", features) for (x,) in operands)
    result = e.call_library("__nv_fmod", a.scalar, [a, b])
    return [formats.convert(e, result, f64, number, "rtne", features)]


def cast(op: ops.Cast, capability: int, features: Features) -> Native | None:
    source, to = op.source.element, op.to
    assert isinstance(source, Number)
    if source is f32 and to in (i32, u32):
        return each(f"cvt.rzi.{'s' if to is i32 else 'u'}32.f32", "i32")

    def narrow(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        low, high = (formats.convert(e, x, source, f32, "rtne", features) for x in operands[0])
        if to.bits == 8:
            word = compute(e, f"cvt.rn.satfinite.{_FP8[to]}.f32", "i16", high, low)
        else:
            rounding = "rn" if op.rounding == "rtne" else "rz"
            word = compute(e, f"cvt.{rounding}.{to}x2.f32", "i32", high, low)
        return e.from_words([word], f"i{to.bits}")

    def narrow_halves(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        opcode = f"cvt.rn.satfinite.{_FP8[to]}.f16x2"
        return e.from_words([compute(e, opcode, "i16", *e.to_words(operands[0]))], "i8")

    def widen(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        word = compute(e, f"cvt.rn.f16x2.{_FP8[source]}", "i32", *e.to_words(operands[0]))
        halves = e.from_words([word], "i16")
        return [formats.convert(e, half, f16, to, op.rounding, features) for half in halves]

    if source is Number.f8e5 and to is f16 and capability < 89:
        return Native(1, lambda e, bytes: [e.binary("shl", e.resize(bytes[0][0], "i16"), 8)])
    if capability >= 89 and source in _FP8 and to not in _FP8:
        return Native(2, widen)
    if capability >= 89 and to in _FP8 and op.rounding == "rtne" and source in (f32, bf16, f16):
        return Native(2, narrow_halves if source is f16 else narrow)
    return Native(2, narrow) if source is f32 and to in (f16, bf16) else None
