"""The multiply-accumulate instructions of each processor, and the register blocks that suit them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from naiad.ir import Number
from naiad.ir.types import bf16, i8, i16, i32
from naiad.llvm.emitter import Emitter, Reg
from naiad.llvm.features import Features


@dataclass(frozen=True)
class Instruction:
    """Adds products to one register of sums. Each lane takes `group` consecutive terms at once."""

    name: str
    operand: Number
    group: int
    #: Takes the sums, then both operands with each group in one lane.
    emit: Callable[[Emitter, Reg, Reg, Reg], Reg]


def _multiply_add(e: Emitter, sums: Reg, a: Reg, b: Reg) -> Reg:
    if sums.scalar[0] == "i":
        return e.binary("add", sums, e.binary("mul", a, b))
    return e.intrinsic("fmuladd", a, b, sums)


def _bf16_pairs(e: Emitter, sums: Reg, a: Reg, b: Reg) -> Reg:
    pairs = e.reinterpret(a, "bfloat"), e.reinterpret(b, "bfloat")
    return e.call("llvm.x86.avx512bf16.dpbf16ps.512", "float", sums.lanes, sums, *pairs)


def _i16_pairs(e: Emitter, sums: Reg, a: Reg, b: Reg) -> Reg:
    """With VNNI, LLVM joins this multiplication and addition into one `vpdpwssd`."""
    name = "avx512.pmaddw.d.512" if sums.lanes == 16 else "avx2.pmadd.wd"
    pairs = e.reinterpret(a, "i16"), e.reinterpret(b, "i16")
    return e.binary("add", sums, e.call(f"llvm.x86.{name}", "i32", sums.lanes, *pairs))


def _byte_quads(e: Emitter, sums: Reg, a: Reg, b: Reg) -> Reg:
    """It takes the bytes of `a` as unsigned."""
    return e.call(f"llvm.x86.avx512.vpdpbusd.{32 * sums.lanes}", "i32", sums.lanes, sums, a, b)


GROUPED = {
    bf16: Instruction("vdpbf16ps", bf16, 2, _bf16_pairs),
    i16: Instruction("vpmaddwd", i16, 2, _i16_pairs),
    i8: Instruction("vpdpbusd", i8, 4, _byte_quads),
}


def instruction_for(operand: Number, sums: Number) -> Instruction:
    plain = Instruction("multiply-add", sums, 1, _multiply_add)
    return plain if operand is sums else GROUPED[operand]


def register_lanes(features: Features, sums: Number) -> int:
    return features.vector_bits // max(sums.bits, 32)


def choose_operand(features: Features, a: Number, b: Number, sums: Number, depth: int) -> Number:
    """The type in which to multiply. Grouped instructions need whole groups."""
    if depth % 2:
        return sums
    if a is b is bf16 and sums.bits == 32 and "avx512bf16" in features:
        return bf16
    if sums is not i32 or not a.bits == b.bits == 8:
        return sums
    quads, pairs = (
        ("avx512vnni", "avx512bw") if features.vector_bits == 512 else ("avxvnni", "avx2")
    )
    if quads in features and b is i8 and depth % 4 == 0:
        return i8
    return i16 if pairs in features else sums


def panel_width(features: Features, sums: Number, width: int, group: int) -> int:
    """How many columns of sums stay in registers together.

    They fill their registers, since LLVM spills a block that mixes sizes. Only a plain product
    that is narrower than one register takes a smaller one.
    """
    most, lanes = 4 if features.vector_registers >= 32 else 2, register_lanes(features, sums)
    if width < lanes and group == 1:
        return width
    # Panels of equal width, since a narrow last one would starve the multipliers.
    panels = -(-width // (most * lanes))
    return -(-width // (panels * lanes)) * lanes


def block_height(features: Features, sums: Number, panel: int) -> int:
    """How many rows of sums fit beside one row of `b`, a broadcast of `a` and a temporary."""
    across = -(-panel // register_lanes(features, sums))
    # Each row also needs a general register for its address.
    return min((features.vector_registers - across - 2) // across, 8)


def steps_in_trip(features: Features, sums: Number) -> int:
    """Enough to hide a loop's counting and prefetching. With more, integer products would spill."""
    return 4 if features.vector_registers < 32 and sums.is_float else 2
