"""Integers of more than 64 bits, as 32-bit limbs with the lowest first.

LLVM makes them for the high half of a product, for copies and for closed forms of loops.
"""

from __future__ import annotations

from naiad.sim.amdgpu.translator import Registers, Translator, Value
from naiad.sim.amdgpu.types import LIMB_BITS, Type
from naiad.sim.code import EQUAL, ZERO, Register, form
from naiad.sim.errors import Invalid


def _limbs(t: Translator, value: Value, signed: bool, count: int) -> list[Register]:
    """Extend or truncate any integer to `count` limbs."""
    sign = "s" if signed else "u"
    if value.type.kind == "wide":
        *limbs, top = value.registers
        top_type = f"{sign}{value.type.width - LIMB_BITS * len(limbs)}"
        limbs.append(t.apply(form("convert", "u32", source_type=top_type), top))
    else:
        whole = t.apply(form("convert", source_type=f"{sign}{value.type.bits}"), value.only)
        limbs = list(t.regroup([whole], 64, LIMB_BITS))
    fill = t.apply(form("shift_right", "s32"), limbs[-1], t.constant(31)) if signed else ZERO
    return (limbs + [fill] * count)[:count]


def resize(t: Translator, value: Value, target: Type, signed: bool) -> Registers:
    if target.kind == "wide":
        return _limbs(t, value, signed, target.registers)
    return t.regroup(value.registers[:2], LIMB_BITS, 64)


def _add_product(t: Translator, total: list[Register], limbs: Registers, factor: Register) -> None:
    """Add `limbs * factor` to the last `len(limbs)` limbs of `total`."""
    carry, one, add_product = ZERO, t.constant(1), form("multiply_add_wide", "u32")
    for index, limb in enumerate(limbs, len(total) - len(limbs)):
        partial = t.apply(add_product, total[index], one, carry)
        total[index], carry = t.regroup(
            [t.apply(add_product, limb, factor, partial)], 64, LIMB_BITS
        )


def arithmetic(t: Translator, opcode: str, left: Registers, right: Registers) -> Registers:
    if opcode == "mul":
        total = [ZERO] * len(left)
        for index, factor in enumerate(right):
            _add_product(t, total, left[: len(left) - index], factor)
        return total
    # a - b is the complement of ~a + b.
    total = list(t.each(form("not"), left) if opcode == "sub" else left)
    _add_product(t, total, right, t.constant(1))
    return t.each(form("not"), total) if opcode == "sub" else total


def shift(t: Translator, opcode: str, value: Value, amount: Registers) -> Registers:
    if amount[0] not in t.known:
        raise Invalid("the simulator shifts integers of more than 64 bits only by constants")
    count, distance = value.type.registers, t.known[amount[0]] % value.type.width
    limbs = [ZERO] * count + _limbs(t, value, opcode == "ashr", 2 * count + 1)
    first, rest = divmod(
        count * LIMB_BITS + (-distance if opcode == "shl" else distance), LIMB_BITS
    )
    pairs = t.each(form("pack", "u32x2"), limbs[first:][:count], limbs[first + 1 :][:count])
    return t.each(form("shift_right"), pairs, [t.constant(rest)] * count)


def compare(t: Translator, relation: int, signed: bool, left: Value, right: Value) -> Registers:
    count, result = left.type.registers, t.constant(bool(relation & EQUAL))
    pairs = zip(_limbs(t, left, signed, count), _limbs(t, right, signed, count), strict=True)
    for index, (a, b) in enumerate(pairs):
        type = "s32" if signed and index == count - 1 else "u32"
        here = t.apply(form("compare", type, relation=relation), a, b)
        same = t.apply(form("compare", type, relation=EQUAL), a, b)
        result = t.apply(form("select"), result, here, same)
    return [result]
