"""Arithmetic and conversions for which the hardware has better than LLVM's portable form."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from functools import partial

from naiad.amd.isa.intrinsics import FALSE, TRUE, compute
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Native, Regs
from naiad.ir import Element, Number, Op, ops
from naiad.ir.types import bf16, f16, f32
from naiad.llvm import formats
from naiad.llvm.arithmetic import binary, lower_elementwise
from naiad.llvm.emitter import Reg, poison
from naiad.llvm.expressions import Expr
from naiad.llvm.features import Features
from naiad.llvm.mathlib.residuals import remainder

_PAIRED = ("add", "sub", "mul")
_LARGEST = {Number.f8e4nv: 448, Number.f8e4b8: 240, Number.f8e5: 57344, Number.f8e5b16: 57344}


def paired(op: Op, features: Features, pairs_singles: bool) -> Native | None:
    """Two `f16` in one instruction, or with `pairs_singles` two `f32`."""
    element, is_binary = op.result.element, type(op) is ops.Binary and op.kind in _PAIRED
    is_single = element is f32 and pairs_singles and (is_binary or type(op) is ops.Fma)
    if not op.result.shape or not (is_single or (element is f16 and is_binary)):
        return None

    def emit(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        if all(low == high for low, high in operands):
            return [lower_elementwise(e, op, [low for low, _ in operands], features)] * 2
        if is_single:
            return e.scatter(lower_elementwise(e, op, [*map(e.gather, operands)], features))
        halves = [e.reinterpret(e.to_words(pair)[0], "i16") for pair in operands]
        return e.from_words(
            [e.reinterpret(lower_elementwise(e, op, halves, features), "i32")], "i16"
        )

    return Native(2, emit)


def reduce(
    e: WordEmitter,
    kind: ops.BinaryKind,
    element: Element,
    values: Regs,
    features: Features,
    pairs_singles: bool,
) -> Reg | None:
    """One instruction takes the least or greatest of three values, or adds two pairs."""
    combine = partial(binary, e, kind, element, features=features)
    is_paired = kind == "add" and element is f32 and pairs_singles
    if not is_paired and (kind not in ("min", "max") or element.bits != 32):
        return None
    terms, arity = list(values), 2 if is_paired else 3
    if is_paired:
        terms = [e.gather(values[start : start + 2]) for start in range(0, len(values), 2)]
    while len(terms) > 1:
        groups = (terms[start : start + arity] for start in range(0, len(terms), arity))
        terms = [functools.reduce(combine, group) for group in groups]
    return functools.reduce(combine, e.scatter(terms[0]))


def exact_remainder(number: Number, features: Features) -> Native:
    """LLVM's `frem` is not exact on this target in every version."""
    wide = number if number.bits >= 32 else f32

    def emit(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        x, y = (Expr(e, formats.convert(e, v, number, wide, "rtne", features)) for (v,) in operands)
        return [formats.convert(e, remainder(x, y).reg, wide, number, "rtne", features)]

    return Native(1, emit)


def cast(op: ops.Cast, features: Features, fp8: dict[Element, str]) -> Native | None:
    """`fp8` has the 8-bit floats that the chip converts."""
    source, to, is_nearest = op.source.element, op.to, op.rounding == "rtne"
    assert isinstance(source, Number)

    def to_halves(narrow: Callable[[WordEmitter, Regs], Reg]) -> Native:
        return Native(2, lambda e, x: e.from_words([e.reinterpret(narrow(e, x[0]), "i32")], "i16"))

    def to_bytes(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        wide = (Expr(e, formats.convert(e, x, source, f32, "rtne", features)) for x in operands[0])
        # The instruction does not saturate.
        values = [x.at_least(-_LARGEST[to]).at_most(_LARGEST[to]).reg for x in wide]
        name = f"cvt.pk.{fp8[to]}.f32"
        word = compute(e, name, "i32", *values[:2], poison("i32"), FALSE)
        return e.from_words([compute(e, name, "i32", *values[2:], word, TRUE)], "i8")

    def from_bytes(e: WordEmitter, operands: Sequence[Regs]) -> Regs:
        (word,), name = e.to_words(operands[0]), f"cvt.pk.f32.{fp8[source]}"
        pairs = (compute(e, name, "float", word, upper, lanes=2) for upper in (FALSE, TRUE))
        values = (value for pair in pairs for value in e.scatter(pair))
        # Every 8-bit float is exactly an `f16` and a `bf16`.
        if to is bf16:
            return [(Expr(e, x).bits() >> 16).resize(16).reg for x in values]
        return [
            formats.convert(e, x, f32, to, "rtne" if to is f16 else op.rounding, features)
            for x in values
        ]

    if source is Number.f8e5 and to is f16:
        return Native(1, lambda e, bytes: [e.binary("shl", e.resize(bytes[0][0], "i16"), 8)])
    if source in fp8:
        return Native(4, from_bytes)
    if to in fp8 and is_nearest and source in (f32, f16, bf16):
        return Native(4, to_bytes)
    if source is f32 and to is f16 and not is_nearest:
        return to_halves(lambda e, pair: compute(e, "cvt.pkrtz", "half", *pair, lanes=2))
    if source is f32 and is_nearest and (to is f16 or (to is bf16 and "bf16" in features)):
        scalar = "half" if to is f16 else "bfloat"
        return to_halves(lambda e, pair: e.cast("fptrunc", e.gather(pair), scalar))
    return None
