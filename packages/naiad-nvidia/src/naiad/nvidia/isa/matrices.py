"""`mma.sync`, `ldmatrix` and `stmatrix`, with the fragments that the PTX manual gives them."""

from __future__ import annotations

from functools import cache

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Fragment, MatrixInstruction, MatrixMove, Regs
from naiad.gpu.layouts.linear import bits
from naiad.ir import Element, Number, ops
from naiad.ir.types import bf16, f16, f32, i8, i32, u8
from naiad.nvidia.isa.ptx import instruction

#: A matrix is eight rows of 16 bytes. Four consecutive lanes hold a row, or if transposed a column.
MATRIX_MOVES = (
    MatrixMove(element_bytes=(1, 2, 4), along=(0, 1), across=(2, 3, 4), transposes=False, most=4),
    MatrixMove(element_bytes=(2,), along=(2, 3, 4), across=(0, 1), transposes=True, most=4),
)

_BYTES: dict[Element, str] = {i8: "s8", u8: "u8"}
_FP8: dict[Element, str] = {Number.f8e4nv: "e4m3", Number.f8e5: "e5m2"}
_ROWS = ((1, 0), (2, 0), (4, 0))


def find_instruction(dot: ops.Dot, capability: int) -> MatrixInstruction | None:
    a, b, acc = dot.a.element, dot.b.element, dot.acc.element
    if acc is i32 and a in _BYTES and b in _BYTES:
        types = f"s32.{_BYTES[a]}.{_BYTES[b]}.s32"
    elif acc is f32 and a in _FP8 and b in _FP8 and capability >= 89:
        types = f"f32.{_FP8[a]}.{_FP8[b]}.f32"
    elif acc is f32 and a is b and a in (f16, bf16):
        types = f"f32.{a}.{a}.f32"
    elif acc is a is b is f32 and dot.precision == "tf32":
        types = "f32.tf32.tf32.f32"
    else:
        return None
    found = _instruction(types, 32 // a.bits)
    # A size that is no power of two will be padded to the next one.
    return found if dot.a.shape[-1] > found.k // 2 else None


@cache
def _instruction(types: str, packed: int) -> MatrixInstruction:
    """`packed` neighbours along the inner axis share a register. Four lanes hold half of it."""
    word, lanes, half = bits(packed - 1), (packed, 2 * packed), 4 * packed
    a = Fragment((*((0, k) for k in word), (8, 0), (0, half)), (*((0, k) for k in lanes), *_ROWS))
    b = Fragment(
        tuple((k, 0) for k in (*word, half)), (*((k, 0) for k in lanes), (0, 1), (0, 2), (0, 4))
    )
    result = Fragment(((0, 1), (8, 0)), ((0, 2), (0, 4), *_ROWS))
    name = f"mma.sync.aligned.m16n8k{2 * half}.row.col.{types}"
    return MatrixInstruction(name, 16, 8, 2 * half, a, b, result)


def multiply(e: WordEmitter, product: MatrixInstruction, a: Regs, b: Regs, acc: Regs) -> Regs:
    types = [reg.scalar for reg in acc]
    return instruction(e, product.name, e.to_words(a), e.to_words(b), list(acc), results=types)


def move_suffix(move: MatrixMove, count: int) -> str:
    return f"sync.aligned.m8n8.x{count}{'.trans' if move.transposes else ''}.shared.b16"
