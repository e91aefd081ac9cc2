"""Integer arithmetic and operations on bits."""

from __future__ import annotations

from naiad.sim.code import EQUAL, LESS, ZERO, Register
from naiad.sim.ptx.statement import BITS, INTEGERS, SIGNED, Statement, decodes, width
from naiad.sim.ptx.translator import Translator

_WORDS = ("s32", "u32")
_PACKED = ("s16x2", "u16x2")
_LOGICAL = (*BITS, "pred")

#: The engine's operation, its types and its number of sources.
_DIRECT = {
    "div": ("divide", INTEGERS, 2),
    "rem": ("remainder", INTEGERS, 2),
    "abs": ("absolute", SIGNED, 1),
    "neg": ("negate", SIGNED, 1),
    "popc": ("count_ones", BITS[1:], 1),
    "clz": ("count_leading_zeros", BITS[1:], 1),
    "brev": ("reverse_bits", BITS[1:], 1),
    "bfe": ("extract_field", (*_WORDS, "s64", "u64"), 3),
    "bfi": ("insert_field", BITS[1:], 4),
    "not": ("not", _LOGICAL, 1),
    "xor": ("xor", _LOGICAL, 2),
    "lop3": ("truth_table", ("b32",), 4),
    "shl": ("shift_left", BITS, 2),
    "shr": ("shift_right", (*BITS, *INTEGERS), 2),
}

#: For each mode of `prmt`, the four selectors among which the two low bits of the operand choose.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


def _operands(t: Translator, s: Statement, arity: int) -> list[Register]:
    result, *sources = s.expect(arity + 1)
    return [t.result(result), *(t.source(each) for each in sources)]


def _pointers(type: str, sources: int) -> int:
    return sources if width(type) == 64 else 0


@decodes(*_DIRECT)
def direct(t: Translator, s: Statement) -> None:
    operation, types, arity = _DIRECT[s.name]
    t.operate(s, operation, s.type(types), arity)


@decodes("and", "or")
def logical(t: Translator, s: Statement) -> None:
    type = s.type(_LOGICAL)
    t.operate(s, s.name, type, 2, pointer_sources=_pointers(type, 0b11))


@decodes("cnot")
def logical_not(t: Translator, s: Statement) -> None:
    t.operate(s, "compare", s.type(BITS), 1, relation=EQUAL)


def _with_carry(
    t: Translator, s: Statement, type: str, result: Register, a: Register, b: Register
) -> None:
    """A subtraction adds the complement, so its flag is set when it does not borrow.

    The ISA's text suggests the opposite, but nvcc's own division reads the flag this way.
    """
    subtracts = s.name.startswith("sub")
    incoming = t.constant(subtracts)
    if s.name.endswith("c"):
        incoming = t.compute("and", "u1", t.carry, t.constant(1))
    if subtracts:
        b = t.compute("not", type, b)
    if s.flag("cc"):
        t.compute("carry", type, a, b, incoming, into=t.carry)
    t.compute("add", type, t.compute("add", type, a, b), incoming, into=result)


@decodes("add", "sub", "addc", "subc")
def add(t: Translator, s: Statement) -> None:
    operation = "add" if s.name.startswith("add") else "subtract"
    if s.name.endswith("c") or "cc" in s.modifiers:
        _with_carry(t, s, s.type(INTEGERS), *_operands(t, s, 2))
        return
    type = s.type((*INTEGERS, *_PACKED) if operation == "add" else INTEGERS)
    saturate = type == "s32" and s.flag("sat")
    t.operate(s, operation, type, 2, saturate=saturate, pointer_sources=_pointers(type, 0b11))


@decodes("mul", "mad", "madc")
def multiply(t: Translator, s: Statement) -> None:
    part = s.need(("lo", "hi", "wide"))
    type = s.type([each for each in INTEGERS if part != "wide" or width(each) < 64])
    operation = {"lo": "multiply_add", "hi": "multiply_add_high", "wide": "multiply_add_wide"}[part]
    if s.name == "mul":
        t.operate(s, operation, type, 2)
    elif s.name == "madc" or "cc" in s.modifiers:
        result, a, b, c = _operands(t, s, 3)
        _with_carry(t, s, type, result, t.compute(operation, type, a, b), c)
    elif part == "hi" and type == "s32" and s.flag("sat"):
        result, a, b, c = _operands(t, s, 3)
        t.compute("add", type, t.compute(operation, type, a, b), c, into=result, saturate=True)
    else:
        is_address = width(type) == (32 if part == "wide" else 64)
        t.operate(s, operation, type, 3, pointer_sources=0b100 if is_address else 0)


@decodes("mul24", "mad24")
def multiply_24(t: Translator, s: Statement) -> None:
    high, type = s.need(("lo", "hi")) == "hi", s.type(_WORDS)
    result, a, b, *addend = _operands(t, s, 2 if s.name == "mul24" else 3)
    a, b = (t.compute("extract_field", type, each, ZERO, t.constant(24)) for each in (a, b))
    product = t.compute("multiply_add_wide", type, a, b)
    part = t.compute("shift_right", "u64", product, t.constant(16 * high))
    t.compute("add", type, part, *addend, into=result)


@decodes("min", "max")
def extreme(t: Translator, s: Statement) -> None:
    operation, type = f"{s.name}imum", s.type((*INTEGERS, *_PACKED))
    if type in ("s32", "s16x2") and s.flag("relu"):
        result, a, b = _operands(t, s, 2)
        t.compute("maximum", type, t.compute(operation, type, a, b), ZERO, into=result)
    else:
        t.operate(s, operation, type, 2)


@decodes("sad")
def add_distance(t: Translator, s: Statement) -> None:
    type = s.type(INTEGERS)
    result, a, b, c = _operands(t, s, 3)
    larger, smaller = t.compute("maximum", type, a, b), t.compute("minimum", type, a, b)
    t.compute("add", type, t.compute("subtract", type, larger, smaller), c, into=result)


@decodes("bfind")
def find_leading_bit(t: Translator, s: Statement) -> None:
    type = s.type((*_WORDS, "s64", "u64"))
    result, value = _operands(t, s, 1)
    last = t.constant(width(type) - 1)
    if type[0] == "s":
        value = t.compute("xor", type, value, t.compute("shift_right", type, value, last))
    found = t.compute("count_leading_zeros", type, value)
    if not s.flag("shiftamt"):
        found = t.compute("subtract", "u32", last, found)
    absent = t.compute("compare", type, value, ZERO, relation=EQUAL)
    t.compute("select", "u32", t.constant(-1), found, absent, into=result)


@decodes("fns")
def find_nth_bit(t: Translator, s: Statement) -> None:
    """Bisect for the position of the bit that has a given number of ones below it."""
    s.type(("b32",))
    result, mask, base, offset = _operands(t, s, 3)
    one, absent = t.constant(1), t.constant(-1)

    def ones_below(position: Register) -> Register:
        return t.compute(
            "count_ones", "u32", t.compute("extract_field", "u32", mask, ZERO, position)
        )

    def if_less(type: str, a: Register, b: Register, yes: Register, no: Register) -> Register:
        return t.compute("select", "u32", yes, no, t.compute("compare", type, a, b, relation=LESS))

    before, through = ones_below(base), ones_below(t.compute("add", "u32", base, one))
    upwards = t.compute("add", "u32", before, t.compute("subtract", "u32", offset, one))
    rank = if_less("u32", before, through, before, absent)
    rank = if_less("s32", ZERO, offset, upwards, rank)
    rank = if_less("s32", offset, ZERO, t.compute("add", "u32", through, offset), rank)
    position = ZERO
    for step in (16, 8, 4, 2, 1):
        further = t.compute("add", "u32", position, t.constant(step))
        position = if_less("u32", rank, ones_below(further), position, further)
    exists = t.compute("compare", "u32", rank, t.compute("count_ones", "u32", mask), relation=LESS)
    t.compute("select", "u32", position, absent, exists, into=result)


def _bit_count(t: Translator, count: Register, mode: str) -> Register:
    if mode == "wrap":
        return t.compute("and", "u32", count, t.constant(31))
    return t.compute("minimum", "u32", count, t.constant(32))


@decodes("shf")
def funnel_shift(t: Translator, s: Statement) -> None:
    left, mode = s.need(("l", "r")) == "l", s.need(("wrap", "clamp"))
    s.need(("b32",))
    result, low, high, count = _operands(t, s, 3)
    count = _bit_count(t, count, mode)
    if left:
        count = t.compute("subtract", "u32", t.constant(32), count)
    t.compute("shift_right", "u64", t.compute("pack", "u32x2", low, high), count, into=result)


@decodes("szext")
def extend(t: Translator, s: Statement) -> None:
    mode, type = s.need(("wrap", "clamp")), s.type(_WORDS)
    result, value, count = _operands(t, s, 2)
    t.compute("extract_field", type, value, ZERO, _bit_count(t, count, mode), into=result)


@decodes("bmsk")
def bit_mask(t: Translator, s: Statement) -> None:
    mode, type = s.need(("wrap", "clamp")), s.type(("b32",))
    result, *field = _operands(t, s, 2)
    position, length = (_bit_count(t, each, mode) for each in field)
    t.compute("insert_field", type, t.constant(-1), ZERO, position, length, into=result)


@decodes("prmt")
def permute(t: Translator, s: Statement) -> None:
    type, mode = s.type(("b32",)), s.take(_PERMUTATIONS)
    result, a, b, selector = _operands(t, s, 3)
    if mode:
        shift = t.compute("insert_field", type, selector, ZERO, t.constant(4), t.constant(2))
        selector = t.compute("shift_right", "u64", t.constant(_PERMUTATIONS[mode]), shift)
    t.compute("permute_bytes", type, a, b, selector, into=result)


@decodes("dp4a", "dp2a")
def dot_product(t: Translator, s: Statement) -> None:
    a_kind, b_kind = s.type(_WORDS)[0], s.type(_WORDS)[0]
    result, a, b, c = _operands(t, s, 3)
    if s.name == "dp2a" and s.need(("lo", "hi")) == "hi":
        b = t.compute("shift_right", "u32", b, t.constant(16))
    type = f"{a_kind}8x4" if s.name == "dp4a" else f"{a_kind}16x2"
    t.compute("dot_product", type, a, b, c, into=result, source_type=f"{b_kind}8")
