"""MFMA and WMMA, with the fragments that AMD's manuals give them.

The hardware leaves a column of the result in each lane. The operands are swapped here, so that a
lane gets a row, as the left operand of a following dot needs it. Which column of `b` a lane supplies
is free as well, and is chosen so that each lane's results are neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from naiad.amd.architectures import Architecture, Family
from naiad.amd.isa.intrinsics import FALSE, compute
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import VECTOR_BYTES, Fragment, MatrixInstruction, Regs
from naiad.gpu.layouts.linear import bits
from naiad.ir import Element, Number, ops
from naiad.ir.types import bf16, f16, f32, f64, i8, i32, u8
from naiad.llvm.emitter import Reg, const

#: What the instructions call the 8-bit floats of each family.
_OCP: dict[Element, str] = {Number.f8e4nv: "fp8", Number.f8e5: "bf8"}
FP8: dict[Family, dict[Element, str]] = {
    "cdna3": {Number.f8e4b8: "fp8", Number.f8e5b16: "bf8"},
    "cdna4": _OCP,
    "rdna4": _OCP,
}


class Form(NamedTuple):
    """An intrinsic, and the elements of each operand that it takes from one lane."""

    #: For MFMA, `{}` stands for the shape.
    name: str
    elements: int
    #: LLVM's type for the parts of an operand.
    scalar: str
    #: The constants that follow the accumulator, or for `iu8` that go before each operand.
    flags: tuple[int, ...] = (0, 0, 0)


def _mfma_forms(family: Family, a: Element, b: Element, acc: Element, tf32: bool) -> Iterator[Form]:
    """From the longest inner axis to the shortest."""
    fp8, is_cdna4 = FP8.get(family, {}), family == "cdna4"
    if acc is f32 and a in fp8 and b in fp8:
        if is_cdna4:
            kinds = (int(fp8[element] == "bf8") for element in (b, a))
            yield Form("mfma.scale.f32.{}.f8f6f4.v8i32.v8i32", 32, "i32", (*kinds, 0, 0, 0, 0))
        yield Form(f"mfma.f32.{{}}.{fp8[b]}.{fp8[a]}", 8, "i64")
    elif acc is i32 and a is b is i8:
        if is_cdna4:
            yield Form("mfma.i32.{}.i8", 16, "i32")
        yield (
            Form("mfma.i32.{}i8", 4, "i32")
            if family == "cdna2"
            else Form("mfma.i32.{}.i8", 8, "i64")
        )
    elif acc is f32 and a is b and a in (f16, bf16):
        if is_cdna4:
            yield Form(f"mfma.f32.{{}}.{a}", 8, "half" if a is f16 else "bfloat")
        yield (
            Form("mfma.f32.{}f16", 4, "half") if a is f16 else Form("mfma.f32.{}bf16.1k", 4, "i16")
        )
    elif acc is a is b is f32:
        if tf32 and family == "cdna3":
            yield Form("mfma.f32.{}.xf32", 2, "float")
        yield Form("mfma.f32.{}f32", 1, "float")
    elif acc is a is b is f64:
        yield Form("mfma.f64.{}f64", 1, "double")


def _wmma_form(family: Family, a: Element, b: Element, acc: Element) -> Form | None:
    fp8, count = FP8.get(family, {}), 16 if family == "rdna3" else 8
    if acc is f32 and a in fp8 and b in fp8:
        return Form(f"wmma.f32.16x16x16.{fp8[b]}.{fp8[a]}.v8f32.v2i32", count, "i32", ())
    if acc is i32 and a in (i8, u8) and b in (i8, u8):
        name = f"wmma.i32.16x16x16.iu8.v8i32.v{count // 4}i32"
        return Form(name, count, "i32", (b is i8, a is i8))
    if acc is f32 and a is b and a in (f16, bf16):
        scalar, suffix = ("half", "f16") if a is f16 else ("i16", "i16")
        return Form(f"wmma.f32.16x16x16.{a}.v8f32.v{count}{suffix}", count, scalar, ())
    return None


class Multiplier:
    """Chooses and emits the matrix instructions of one kernel."""

    def __init__(
        self, architecture: Architecture, size: int, kpack: int, warps: int, by_rows: bool
    ) -> None:
        """With `by_rows` each wave should have whole rows, as in a chain of dots."""
        self._family, self._is_cdna = architecture.family, architecture.is_cdna
        self._size, self._kpack, self._warps, self._by_rows = size, kpack, warps, by_rows
        self._forms: dict[MatrixInstruction, Form] = {}

    def find(self, dot: ops.Dot) -> MatrixInstruction | None:
        a, b, acc = dot.a.element, dot.b.element, dot.acc.element
        splits = ("bf16x3", "bf16x6", *["tf32x3"] * (self._family == "cdna3"))
        if a is f32 and dot.precision in splits:
            return None
        # A size that is no power of two will be padded to the next one.
        depth = 1 << (dot.a.shape[-1] - 1).bit_length()
        if not self._is_cdna:
            form = _wmma_form(self._family, a, b, acc)
            return self._remember(_wmma(form), form) if form and depth >= 16 else None
        for form in _mfma_forms(self._family, a, b, acc, dot.precision == "tf32"):
            size = self._size_for(dot)
            if (fit := depth // (form.elements * 64 // size)) >= 1:
                full = max(VECTOR_BYTES // (form.elements * a.bytes), 1)
                repeats = min(self._kpack or full, full, fit)
                return self._remember(_mfma(form, size, repeats), form)
        return None

    def _size_for(self, dot: ops.Dot) -> int:
        m, n = (1 << (size - 1).bit_length() for size in dot.acc.shape[-2:])
        if min(m, n) < 32 or dot.acc.element is f64:
            return 16
        if dot.results and (layout := dot.result.type.layout):
            # The scheduled form may have been edited, or be lowered with other options.
            return 32 if layout[0][4] == 16 * n else 16
        tiles = dot.acc.type.size // (32 * (n if self._by_rows else 32))
        return self._size or (32 if tiles >= self._warps else 16)

    def _remember(self, instruction: MatrixInstruction, form: Form) -> MatrixInstruction:
        self._forms[instruction] = form
        return instruction

    def multiply(
        self, e: WordEmitter, product: MatrixInstruction, a: Regs, b: Regs, acc: Regs
    ) -> Regs:
        form, total = self._forms[product], e.gather(acc)
        name = product.name.partition(" ")[0]
        for start in range(0, len(a), form.elements):
            left, right = (
                e.reinterpret(
                    e.gather(e.to_words(side[start : start + form.elements])), form.scalar
                )
                for side in (a, b)
            )
            arguments: list[Reg | int] = [right, left, total, *form.flags]
            if "iu8" in name:
                signs = [const(flag, "i1") for flag in form.flags]
                arguments = [signs[0], right, signs[1], left, total, FALSE]
            total = compute(e, name, total.scalar, *arguments, lanes=total.lanes)
        return e.scatter(total)


def _instruction(
    form: Form, name: str, size: int, own: int, lanes: list[int], columns: list[tuple[str, int]]
) -> MatrixInstruction:
    """Each lane has `own` neighbours of the inner axis, and its higher bits add `lanes` to that.

    `columns` says, for each bit of the hardware's row of the result, whether a register or a lane
    selects it, and which column it stands for.
    """
    rows, depths = tuple((row, 0) for row in bits(size - 1)), bits(own - 1)
    a = Fragment(tuple((0, k) for k in depths), (*rows, *((0, k) for k in lanes)))
    across = tuple((0, column) for _, column in columns)
    b = Fragment(tuple((k, 0) for k in depths), (*across, *((k, 0) for k in lanes)))
    registers, upper = (
        tuple((0, column) for holder, column in columns if holder == wanted)
        for wanted in ("register", "lane")
    )
    depth = own << sum(map(bool, lanes))
    result = Fragment(registers, (*rows, *upper))
    return MatrixInstruction(f"{name} {form.flags}", size, size, depth, a, b, result)


@cache
def _mfma(form: Form, size: int, repeats: int) -> MatrixInstruction:
    groups, own = 64 // size, form.elements * repeats
    name = form.name.format(f"{size}x{size}x{form.elements * groups}")
    if size == 32:
        columns = [("register", 1), ("register", 2), ("lane", 8), ("register", 4), ("register", 16)]
    elif form.scalar == "double":
        columns = [("lane", 4), ("lane", 8), ("register", 1), ("register", 2)]
    else:
        columns = [("register", 1), ("register", 2), ("lane", 4), ("lane", 8)]
    return _instruction(form, name, size, own, [own * bit for bit in bits(groups - 1)], columns)


@cache
def _wmma(form: Form) -> MatrixInstruction:
    registers = [("register", 1), ("register", 2), ("register", 4)]
    if form.elements == 16:
        # RDNA 3 takes the same operands in both halves of a wave, which get alternate results.
        return _instruction(form, form.name, 16, 16, [0], [("lane", 8), *registers])
    return _instruction(form, form.name, 16, 8, [8], [*registers, ("lane", 8)])
