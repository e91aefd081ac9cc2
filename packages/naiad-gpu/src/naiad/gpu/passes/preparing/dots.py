"""Gives each dot element types that the architecture multiplies.

`f32` operands that may be imprecise are split into narrower pieces whose products make up the
precision asked for. What has no matrix instruction computes in the accumulator's type.
"""

from __future__ import annotations

import math

from naiad.gpu.isa import Isa
from naiad.gpu.passes.preparing.padding import padded
from naiad.ir import Builder, Number, Value, ops
from naiad.ir.idioms import against, like, with_number
from naiad.ir.types import bf16, f16, f32, u32

#: The format of the pieces, and how many an operand has. A `tf32` is held as an `f32`.
_PIECES = {"tf32x3": (f32, 2), "bf16x3": (bf16, 2), "bf16x6": (bf16, 3)}
_TF32_UNUSED_BITS = 13
#: Above this, rounding to a narrower mantissa may overflow.
_NEAR_OVERFLOW = 3.38e38


def expand_dot(b: Builder, dot: ops.Dot, isa: Isa) -> Value | None:
    result = dot.acc.element
    assert isinstance(result, Number)
    total = f32 if result.is_float and result.bits < 32 else result
    if total is result and isa.matrix_instruction(dot):
        return None
    acc = b.cast(dot.acc, total)

    def exists(a: Number, b: Number, precision: ops.Precision = "ieee") -> bool:
        left, right = Value(dot.a.type.with_element(a)), Value(dot.b.type.with_element(b))
        return bool(isa.matrix_instruction(ops.Dot(left, right, acc, precision)))

    left, right = dot.a.element, dot.b.element
    assert isinstance(left, Number) and isinstance(right, Number)
    if left is right is total is f32 and dot.precision in _PIECES:
        piece, count = _PIECES[dot.precision]
        precision: ops.Precision = "tf32" if piece is f32 else "ieee"
        if exists(piece, piece, precision):
            return b.cast(_by_pieces(b, dot, acc, piece, count, precision), result)
    if not exists(left, right):
        # Every 8-bit float is exactly an `f16`.
        narrow = all(e is f16 or (e.is_float and e.bits == 8) for e in (left, right))
        left = right = f16 if narrow and exists(f16, f16) else total
    product = ops.Dot(b.cast(dot.a, left), b.cast(dot.b, right), acc)
    return b.cast(b.emit(product) if exists(left, right) else _in_parts(b, product, isa), result)


def _in_parts(b: Builder, dot: ops.Dot, isa: Isa) -> Value:
    """Halve the inner axis until the operands, which have been widened, fit in shared memory."""
    *outer, depth = dot.a.shape
    size = sum(math.prod(padded(operand.shape)) for operand in (dot.a, dot.b))
    if depth == 1 or size * dot.a.element.bytes <= isa.most_operand_bytes:
        return b.emit(dot)
    half, total = padded((depth,))[0] // 2, dot.acc
    for start, length in ((0, half), (half, depth - half)):
        left = b.emit(ops.Slice(dot.a, len(outer), start, length))
        right = b.emit(ops.Slice(dot.b, len(outer) - 1, start, length))
        total = _in_parts(b, ops.Dot(left, right, total), isa)
    return total


def _by_pieces(
    b: Builder, dot: ops.Dot, acc: Value, piece: Number, count: int, precision: ops.Precision
) -> Value:
    lefts, rights = (_split(b, operand, piece, count) for operand in (dot.a, dot.b))
    correction = like(b, acc, 0)
    for order in range(count - 1, 0, -1):
        for k in range(order + 1):
            correction = b.emit(ops.Dot(lefts[k], rights[order - k], correction, precision))
    # An infinite operand makes its smaller pieces NaN. The main product is right without them.
    correction = b.select(b.compare("eq", correction, correction), correction, like(b, acc, 0))
    return b.emit(ops.Dot(lefts[0], rights[0], b.binary("add", acc, correction), precision))


def _split(b: Builder, rest: Value, piece: Number, count: int) -> list[Value]:
    """Pieces of falling size whose sum is close to `rest`."""
    pieces = []
    for _ in range(count - 1):
        dropped = _TF32_UNUSED_BITS if piece is f32 else f32.bits - piece.bits
        half_up = with_number(b, "add", b.emit(ops.Bitcast(rest, u32)), 1 << dropped - 1)
        rounded = b.emit(ops.Bitcast(with_number(b, "and", half_up, -1 << dropped), f32))
        ordinary = against(b, "lt", b.emit(ops.Unary("abs", rest)), _NEAR_OVERFLOW)
        leading = b.select(ordinary, rounded, rest)
        pieces.append(leading if piece is f32 else b.emit(ops.Cast(leading, piece, "rtz")))
        rest = b.binary("sub", rest, leading)
    return [*pieces, b.cast(rest, piece)]
