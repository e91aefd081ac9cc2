"""MFMA and WMMA, with the register layouts that AMD's ISA documents give.

A lane holds a run of one row of A, or of one column of B, and the groups of lanes follow each other
along the inner dimension. The lanes of a group hold the columns of the accumulator.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from naiad.sim._engine import MatrixProduct
from naiad.sim.amdgpu.chips import CDNA, RDNA
from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.narrow_floats import engine_format, power_of_two
from naiad.sim.amdgpu.translator import Registers, Translator, Value, require
from naiad.sim.amdgpu.types import Type, vector_of
from naiad.sim.code import ZERO, Place, Register, form
from naiad.sim.errors import Invalid

#: Gives the lane of an element, and its index among that lane's elements.
Layout: TypeAlias = Callable[[int, int], tuple[int, int]]

_SINCE_942 = ("gfx942", "gfx950")
_FP8_PAIRS = [f"{a}.{b}" for a in ("fp8", "bf8") for b in ("fp8", "bf8")]
#: The names after `mfma.`, and the chips that have them.
_MFMA = {
    "f32.32x32x2f32 f32.16x16x4f32 f32.32x32x1f32 f32.16x16x1f32 f32.4x4x1f32": CDNA,
    "f32.32x32x8f16 f32.16x16x16f16 f32.32x32x4f16 f32.16x16x4f16 f32.4x4x4f16": CDNA,
    "f32.32x32x8bf16.1k f32.16x16x16bf16.1k f32.32x32x4bf16.1k f32.16x16x4bf16.1k": CDNA,
    "f32.4x4x4bf16.1k i32.32x32x4i8 i32.16x16x4i8 i32.4x4x4i8 f64.16x16x4f64": CDNA,
    "i32.32x32x8i8 i32.16x16x16i8 f32.32x32x4bf16 f32.16x16x8bf16 f32.4x4x2bf16": ("gfx90a",),
    "i32.32x32x16.i8 i32.16x16x32.i8": _SINCE_942,
    " ".join(f"f32.32x32x16.{pair} f32.16x16x32.{pair}" for pair in _FP8_PAIRS): _SINCE_942,
    "f32.32x32x4.xf32 f32.16x16x8.xf32": ("gfx942",),
    "f32.32x32x16.f16 f32.16x16x32.f16 f32.32x32x16.bf16 f32.16x16x32.bf16": ("gfx950",),
    "i32.32x32x32.i8 i32.16x16x64.i8": ("gfx950",),
}
_NAME = re.compile(r"(\w+)\.(\d+)x\d+x(\d+)\.?(\w+)(?:\.(fp8|bf8))?(?:\.1k)?")
_BITS = {"f64": 64, "f32": 32, "tf32": 32, "s32": 32, "f16": 16, "bf16": 16, "s4": 4, "u4": 4}
_BITS |= {"e2m3": 6, "e3m2": 6, "e2m1": 4}
_SCALED_FORMATS = ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1")
_SCALED_BLOCK = 32


class _Operand(NamedTuple):
    """The engine's type of the elements, and how they fill the registers of a lane."""

    type: str
    registers: int
    register_bits: int

    @property
    def bits(self) -> int:
        return _BITS.get(self.type, 8)

    def place(self, lane: int, item: int, first: int) -> Place:
        register, shift = divmod(item * self.bits, self.register_bits)
        return lane, first + register, shift


def _operand(value: Value, type: str, items: int) -> _Operand:
    """An input with `items` elements in each lane."""
    require(value.type, "integer", "float")
    bits = _BITS.get(type, 8)
    if value.type.width != items * bits or value.type.bits % bits:
        raise Invalid(f"this operand holds {items} elements of type {type}, not `{value.type}`")
    return _Operand(type, value.type.registers, value.type.bits)


def _product(
    size: int, depth: int, operands: tuple[_Operand, ...], a: Layout, b: Layout, c: Layout
) -> MatrixProduct:
    """Elements of the accumulator that `c` puts past its registers go to one spare register."""
    left, right, sums = operands
    cells = [c(row, column) for row in range(size) for column in range(size)]
    first_c = left.registers + right.registers
    return MatrixProduct(
        (size, size, depth),
        left.type,
        right.type,
        [left.place(*a(row, k), 0) for row in range(size) for k in range(depth)],
        [right.place(*b(n, k), left.registers) for k in range(depth) for n in range(size)],
        [sums.place(*cell, first_c) for cell in cells],
        [sums.place(*cell, 0) for cell in cells],
    )


def _multiply(
    t: Translator,
    product: MatrixProduct,
    type: str,
    inputs: Registers,
    c: Registers,
    clamp: int = 0,
) -> Registers:
    results = t.new_registers(len(c) + 1)
    operation = form("matrix_product", type, product=product, finite=bool(clamp))
    t.emit(operation, results, (*inputs, *c), members=t.whole_wave)
    return results[:-1]


@cache
def _mfma_product(
    side: int, depth: int, blocks: int, sharing: int, shared: int, *operands: _Operand
) -> MatrixProduct:
    """Independent blocks make the diagonal of one product. `sharing` of them use one block of A."""
    run, height = depth * side * blocks // 64, 1 if operands[2].type == "f64" else 4
    blocks_abreast = -(-64 * height // side**2)
    runs_abreast = 64 // blocks_abreast // side
    groups = side // height // runs_abreast

    def b(column: int, k: int) -> tuple[int, int]:
        return column + side * blocks * (k // run), k % run

    def a(row: int, k: int) -> tuple[int, int]:
        return b((row // side // sharing * sharing + shared) * side + row % side, k)

    def c(row: int, column: int) -> tuple[int, int]:
        (block, i), j = divmod(row, side), column % side
        if column // side != block:
            return 0, operands[2].registers
        lane = j + side * (i // height % runs_abreast + runs_abreast * (block % blocks_abreast))
        return lane, i % height + height * (
            i // height // runs_abreast + groups * (block // blocks_abreast)
        )

    return _product(side * blocks, depth, operands, a, b, c)


def _element_type(t: Translator, name: str) -> str:
    if name in ("fp8", "bf8"):
        return engine_format(name, t.chip)
    return {"i8": "s8", "i32": "s32", "xf32": "tf32"}.get(name, name)


def _mfma(
    spelling: str, t: Translator, type: Type, a: Value, b: Value, c: Value, *controls: int
) -> Registers:
    name = _NAME.fullmatch(spelling)
    assert name
    side, depth = int(name[2]), int(name[3])
    sums, left, right = (_element_type(t, each) for each in (name[1], name[4], name[5] or name[4]))
    # An instruction that is too small to fill the wave has several blocks.
    is_old_bf16 = spelling.endswith("bf16")
    run = 1 if left in ("f32", "f64") else 2 if left == "tf32" or is_old_bf16 else 4
    blocks = max(64 * run // (side * depth), 1)
    sharing, shared, pattern = controls
    if pattern or sharing > 4 or 2**sharing > blocks or shared >= 2**sharing:
        raise Invalid("the simulator has no `blgp`, and `cbsz` and `abid` must name a block of A")
    items = side * depth * blocks // 64
    operands = _operand(a, left, items), _operand(b, right, items)
    total = _operand(c, sums, side * side * blocks // 64)
    product = _mfma_product(side, depth, blocks, 2**sharing, shared, *operands, total)
    return _multiply(t, product, sums, [*a.registers, *b.registers], c.registers)


for _names, _chips in _MFMA.items():
    for _name in _names.split():
        intrinsic(f"amdgcn.mfma.{_name}", "T <- * * T # # #", _chips)(partial(_mfma, _name))


def _scaled_place(side: int, bits: int, row: int, k: int) -> tuple[int, int]:
    """Bytes come as two runs of 16, half the depth apart. Narrower elements make one run."""
    groups = 64 // side
    if bits < 8:
        return row + side * (k // 32), k % 32
    return row + side * (k // 16 % groups), k % 16 + 16 * (k // 16 // groups)


@cache
def _scaled_product(side: int, a_bits: int, b_bits: int, *operands: _Operand) -> MatrixProduct:
    def c(row: int, column: int) -> tuple[int, int]:
        groups = 64 // side
        return column + side * (row // 4 % groups), row % 4 + 4 * (row // 4 // groups)

    a, b = (partial(_scaled_place, side, bits) for bits in (a_bits, b_bits))
    return _product(side, 2048 // side, operands, a, b, c)


def _scaled_elements(
    t: Translator, side: int, value: Value, type: str, scale: Value, byte: int
) -> Registers:
    """A lane's 32 elements times their scales, in f64.

    The scale of a row's n-th block lies in the n-th group of lanes.
    """
    bits, lane = _BITS.get(type, 8), t.preset("lane")
    elements = t.regroup(value.registers[:bits], 32, bits)
    factor = power_of_two(t, t.regroup(scale.registers, 32, 8)[byte % 4])
    factors = [factor] * _SCALED_BLOCK
    if bits == 8:
        group = t.apply(form("divide", "u32"), lane, t.constant(2 * side))
        row = t.apply(form("remainder", "u32"), lane, t.constant(side))
        first = t.apply(form("multiply_add"), group, t.constant(side), row)
        holders = first, t.apply(form("add"), first, t.constant(32))
        low, high = (t.apply(form("pull_lane"), factor, each, t.poison) for each in holders)
        factors = [low] * 16 + [high] * 16
    exact = t.each(form("float_convert", "f64", source_type=type), elements)
    return t.each(form("float_multiply", "f64"), exact, factors)


def _scaled_mfma(
    side: int,
    t: Translator,
    _: Type,
    a: Value,
    b: Value,
    c: Value,
    a_format: int,
    b_format: int,
    a_byte: int,
    a_scale: Value,
    b_byte: int,
    b_scale: Value,
) -> Registers:
    if max(a_format, b_format) >= len(_SCALED_FORMATS):
        raise Invalid(f"the formats of a scaled MFMA are 0 to {len(_SCALED_FORMATS) - 1}")
    # LLVM takes two constant zeros to ask for the instruction without scales.
    is_scaled = (a_scale.only, b_scale.only) != (ZERO, ZERO)
    operands, widths = [], []
    inputs: list[Register] = []
    for value, index, scale, byte in (a, a_format, a_scale, a_byte), (b, b_format, b_scale, b_byte):
        type = _SCALED_FORMATS[index]
        widths.append(bits := _BITS.get(type, 8))
        if value.type.name != "u32" or value.type.registers < bits:
            raise Invalid(f"32 elements of type {type} take {bits} words, not `{value.type}`")
        if is_scaled:
            operands.append(_Operand("f64", 32, 64))
            inputs += _scaled_elements(t, side, value, type, scale, byte)
        else:
            operands.append(_Operand(type, 32, bits) if bits == 6 else _Operand(type, bits, 32))
            inputs += t.regroup(value.registers[:bits], 32, operands[-1].register_bits)
    total = _operand(c, "f32", side * side // 64)
    return _multiply(
        t, _scaled_product(side, *widths, *operands, total), "f32", inputs, c.registers
    )


for _side in (16, 32):
    intrinsic(
        f"amdgcn.mfma.scale.f32.{_side}x{_side}x{2048 // _side}.f8f6f4",
        "F <- * * F # # # i32 # i32",
        ["gfx950"],
    )(partial(_scaled_mfma, _side))


@cache
def _wmma_product(is_replicated: bool, depth: int, *operands: _Operand) -> MatrixProduct:
    run = min(depth // 2, 64 // operands[0].bits)

    def inputs(row: int, k: int) -> tuple[int, int]:
        if is_replicated:
            return row, k
        return row + 16 * (k // run % 2), k % run + run * (k // run // 2)

    def c(row: int, column: int) -> tuple[int, int]:
        half, item = (row % 2, row // 2) if is_replicated else divmod(row, 8)
        return column + 16 * half, item

    return _product(16, depth, operands, inputs, inputs, c)


def _wmma(
    t: Translator,
    types: tuple[str, str, str],
    depth: int,
    a: Value,
    b: Value,
    c: Value,
    clamp: int = 0,
) -> Registers:
    """On gfx1100 both halves of the wave hold all of A and B. On gfx1201 they share them."""
    is_replicated = t.chip.name == "gfx1100"
    items, inputs = depth if is_replicated else depth // 2, [*a.registers, *b.registers]
    operands = _operand(a, types[0], items), _operand(b, types[1], items)
    total = _operand(c, types[2], 8)
    if is_replicated:
        differ = t.apply(form("halves_differ", f"u{a.type.bits}"), *inputs)
        t.fail_if(differ, "the halves of a wave give WMMA different inputs")
    product = _wmma_product(is_replicated, depth, *operands, total)
    return _multiply(t, product, types[2], inputs, c.registers, clamp)


def _wide_wmma(left: str, right: str, t: Translator, _: Type, *operands: Value) -> Registers:
    a, b, c = operands
    return _wmma(t, (_element_type(t, left), _element_type(t, right), "f32"), 16, a, b, c)


def _narrow_wmma(
    name: str, t: Translator, type: Type, a: Value, b: Value, c: Value, upper: int
) -> Registers:
    """On gfx1100 the accumulator takes one half of each register."""
    if t.chip.name != "gfx1100":
        return _wmma(t, (name, name, name), 16, a, b, c)
    if type.registers != 16:
        raise Invalid(f"this accumulator has 16 elements, not `{type}`")
    half = Value(vector_of(8, type.scalar.text), c.registers[upper % 2 :: 2])
    results = [t.poison] * 16
    results[upper % 2 :: 2] = _wmma(t, (name, name, name), 16, a, b, half)
    return results


def _integer_wmma(
    bits: int,
    depth: int,
    t: Translator,
    _: Type,
    a_signed: int,
    a: Value,
    b_signed: int,
    b: Value,
    c: Value,
    clamp: int,
) -> Registers:
    left, right = (f"{'s' if signed else 'u'}{bits}" for signed in (a_signed, b_signed))
    return _wmma(t, (left, right, "s32"), depth, a, b, c, clamp)


_RDNA4 = ("gfx1201",)
for _name in ("f16", "bf16"):
    intrinsic(f"amdgcn.wmma.f32.16x16x16.{_name}", "F <- T T F", RDNA)(
        partial(_wide_wmma, _name, _name)
    )
    intrinsic(f"amdgcn.wmma.{_name}.16x16x16.{_name}", "T <- * * T #", RDNA)(
        partial(_narrow_wmma, _name)
    )
for _pair in _FP8_PAIRS:
    _left, _right = _pair.split(".")
    intrinsic(f"amdgcn.wmma.f32.16x16x16.{_pair}", "F <- I I F", _RDNA4)(
        partial(_wide_wmma, _left, _right)
    )
for _bits, _depth, _chips in (8, 16, RDNA), (4, 16, RDNA), (4, 32, _RDNA4):
    intrinsic(f"amdgcn.wmma.i32.16x16x{_depth}.iu{_bits}", "I <- # T # T I #", _chips)(
        partial(_integer_wmma, _bits, _depth)
    )
