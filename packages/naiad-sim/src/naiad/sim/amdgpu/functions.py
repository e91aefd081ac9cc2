"""The intrinsics that compute within one lane: LLVM's own, and AMD's instructions."""

from __future__ import annotations

from functools import partial

from naiad.sim.amdgpu.arithmetic import float_form, shift_amount
from naiad.sim.amdgpu.chips import RDNA
from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.translator import Registers, Translator, Value
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import GREATER, LESS, UNORDERED, ZERO, Register, form
from naiad.sim.errors import Invalid

#: For each number of operands, the engine's float operation of each intrinsic.
_FLOAT = {
    1: {
        "sqrt": "square_root",
        "sin": "sine",
        "cos": "cosine",
        **{name: name for name in ("exp", "exp2", "exp10", "log", "log2", "log10")},
        "amdgcn.fract": "fraction",
        "amdgcn.frexp.mant": "mantissa",
        "amdgcn.sin": "sine_of_turns",
        "amdgcn.cos": "cosine_of_turns",
    },
    2: {
        **dict.fromkeys(("minnum", "minimumnum"), "minimum"),
        **dict.fromkeys(("maxnum", "maximumnum"), "maximum"),
        "minimum": "minimum_or_nan",
        "maximum": "maximum_or_nan",
        "pow": "power",
    },
    3: dict.fromkeys(("fma", "fmuladd"), "multiply_add"),
}
#: In f32 these instructions have no subnormal numbers, whatever the mode.
_APPROXIMATE = {"exp2": "exp2", "log": "log2", "sqrt": "square_root", "rcp": "reciprocal"}
_APPROXIMATE["rsq"] = "reciprocal_square_root"
_ROUNDINGS = {"floor": "down", "ceil": "up", "trunc": "zero", "round": "nearest_away"}
_ROUNDINGS |= dict.fromkeys(("rint", "nearbyint", "roundeven"), "nearest_even")
_EXTREMES = {"min": "minimum", "max": "maximum"}
_BIT_OPERATIONS = {
    "ctpop": ("count_ones", "I <- I"),
    "bitreverse": ("reverse_bits", "I <- I"),
    "ctlz": ("count_leading_zeros", "I <- I #"),
    "cttz": ("count_trailing_zeros", "I <- I #"),
}
_REDUCTIONS = {"add": ("add", "u"), "mul": ("multiply_add", "u")}
_REDUCTIONS |= {name: (name, "u") for name in ("and", "or", "xor")}
_REDUCTIONS |= {sign + name: (_EXTREMES[name], sign) for name in _EXTREMES for sign in "su"}


def _float(operation: str, t: Translator, type: Type, *operands: Value) -> Registers:
    return t.each(float_form(t, operation, type), *(each.registers for each in operands))


def _approximate(operation: str, t: Translator, type: Type, x: Value) -> Registers:
    flush = type.name == "f32"
    return t.each(
        form(f"float_{operation}", type.name, flush_sources=flush, flush_result=flush), x.registers
    )


def _round(rounding: str, t: Translator, type: Type, x: Value) -> Registers:
    return t.each(form("float_round", type.name, rounding=rounding), x.registers)


def _integer(
    operation: str, sign: str, t: Translator, type: Type, *operands: Value | int, **options: object
) -> Registers:
    values = [each.registers for each in operands if isinstance(each, Value)]
    return t.each(form(operation, f"{sign}{type.bits}", **options), *values)


def _with_overflow(name: str, sign: str, t: Translator, _: Type, a: Value, b: Value) -> Registers:
    type, exact = f"{sign}{a.type.bits}", form(name, f"{sign}{a.type.bits}", saturate=True)
    results = t.each(form(name), a.registers, b.registers)
    if name == "multiply_add":
        found = t.each(form("multiply_add_high", type), a.registers, b.registers)
        expected = t.each(form("shift_right", type), results, [t.constant(64)] * len(results))
    else:
        found, expected = results, t.each(exact, a.registers, b.registers)
    return [*results, *t.each(form("compare", type, relation=LESS | GREATER), found, expected)]


def _to_integer(sign: str, t: Translator, type: Type, x: Value) -> Registers:
    options = {"source_type": x.type.name, "rounding": "zero"}
    return t.each(form("float_to_integer", f"{sign}{type.bits}", **options), x.registers)


def _three_way(sign: str, t: Translator, type: Type, a: Value, b: Value) -> Registers:
    above, below = (
        t.each(form("compare", f"{sign}{a.type.bits}", relation=each), a.registers, b.registers)
        for each in (GREATER, LESS)
    )
    return t.each(form("subtract"), above, below)


def _reduce(operation: str, sign: str, t: Translator, _: Type, vector: Value) -> Registers:
    total, *rest = vector.registers
    for element in rest:
        total = t.apply(form(operation, f"{sign}{vector.type.bits}"), total, element)
    return [total]


def _field(sign: str, t: Translator, type: Type, x: Value, first: Value, size: Value) -> Registers:
    position, length = (shift_amount(t, each.only, type.bits) for each in (first, size))
    return [t.apply(form("extract_field", f"{sign}{type.bits}"), x.only, position, length)]


def _product_24(sign: str, high: bool, t: Translator, _: Type, a: Value, b: Value) -> Registers:
    product = t.apply(form("multiply_add_wide", f"{sign}24"), a.only, b.only)
    return [t.apply(form("shift_right"), product, t.constant(32)) if high else product]


def _dot_of_bytes(
    sign: str, t: Translator, _: Type, a: Value, b: Value, c: Value, clamp: int
) -> Registers:
    operation = form("dot_product", f"{sign}8x4")
    products = t.apply(operation, a.only, b.only, ZERO)
    return [t.apply(form("add", f"{sign}32", saturate=bool(clamp)), products, c.only)]


for _count, _operations in _FLOAT.items():
    for _name, _operation in _operations.items():
        intrinsic(_name, "F <-" + " F" * _count)(partial(_float, _operation))
for _name, _operation in _APPROXIMATE.items():
    intrinsic(f"amdgcn.{_name}", "F <- F")(partial(_approximate, _operation))
for _name, _rounding in _ROUNDINGS.items():
    intrinsic(_name, "F <- F")(partial(_round, _rounding))
for _name, (_operation, _signature) in _BIT_OPERATIONS.items():
    intrinsic(_name, _signature)(partial(_integer, _operation, "u"))
for _name, (_operation, _sign) in _REDUCTIONS.items():
    intrinsic(f"vector.reduce.{_name}", "* <- I")(partial(_reduce, _operation, _sign))
intrinsic("abs", "I <- I #")(partial(_integer, "absolute", "s"))
for _sign, _letter in ("si", "uu"):
    for _name, _operation in _EXTREMES.items():
        intrinsic(_sign + _name, "I <- I I")(partial(_integer, _operation, _sign))
    for _name, _operation in {"add": "add", "sub": "subtract", "mul": "multiply_add"}.items():
        _decoder = partial(_with_overflow, _operation, _sign)
        intrinsic(f"{_sign}{_name}.with.overflow", "* <- I I")(_decoder)
        if _name != "mul":
            _decoder = partial(_integer, _operation, _sign, saturate=True)
            intrinsic(f"{_sign}{_name}.sat", "I <- I I")(_decoder)
    intrinsic(f"amdgcn.{_sign}dot4", "i32 <- i32 i32 i32 #")(partial(_dot_of_bytes, _sign))
    intrinsic(f"fpto{_sign}i.sat", "I <- F")(partial(_to_integer, _sign))
    intrinsic(f"{_sign}cmp", "* <- I I")(partial(_three_way, _sign))
    intrinsic(f"amdgcn.{_sign}bfe", "I <- I i32 i32")(partial(_field, _sign))
    intrinsic(f"amdgcn.mul.{_letter}24", "I <- i32 i32")(partial(_product_24, _sign, False))
    intrinsic(f"amdgcn.mulhi.{_letter}24", "i32 <- i32 i32")(partial(_product_24, _sign, True))


@intrinsic("fabs", "F <- F")
def absolute(t: Translator, type: Type, x: Value) -> Registers:
    return t.each(form("float_absolute", type.name), x.registers)


@intrinsic("canonicalize", "F <- F")
def canonicalise(t: Translator, type: Type, x: Value) -> Registers:
    return t.each(float_form(t, "maximum", type), x.registers, x.registers)


@intrinsic("copysign", "F <- F F")
def copy_sign(t: Translator, type: Type, magnitude: Value, sign: Value) -> Registers:
    field = [ZERO] * type.registers, [t.constant(type.bits - 1)] * type.registers
    return t.each(form("insert_field"), magnitude.registers, sign.registers, *field)


def _alongside(value: Value, other: Value) -> Registers:
    """One register of `other` for each of `value`."""
    if len(other.registers) not in (1, len(value.registers)):
        raise Invalid(f"`{other.type}` does not go with `{value.type}`")
    return [*other.registers] * (len(value.registers) // len(other.registers))


@intrinsic("ldexp", "F <- F I")
def scale(t: Translator, type: Type, x: Value, power: Value) -> Registers:
    flush = t.flushes and type.name == "f32"
    options = {"source_type": power.type.signed, "flush_sources": flush, "flush_result": flush}
    return t.each(form("float_scale", type.name, **options), x.registers, _alongside(x, power))


@intrinsic("amdgcn.frexp.exp", "I <- F")
def exponent(t: Translator, _: Type, x: Value) -> Registers:
    return _float("exponent", t, x.type, x)


@intrinsic("frexp", "* <- F")
def split(t: Translator, _: Type, x: Value) -> Registers:
    return [*_float("mantissa", t, x.type, x), *_float("exponent", t, x.type, x)]


@intrinsic("is.fpclass", "I <- F i32")
@intrinsic("amdgcn.class", "i1 <- F i32")
def in_class(t: Translator, _: Type, x: Value, classes: Value) -> Registers:
    return t.each(form("float_in_class", x.type.name), x.registers, _alongside(x, classes))


@intrinsic("amdgcn.trig.preop", "double <- double i32")
def two_over_pi(t: Translator, _: Type, x: Value, segment: Value) -> Registers:
    return [t.apply(form("float_two_over_pi", "f64"), x.only, segment.only)]


@intrinsic("amdgcn.fmed3", "F <- F F F")
def median(t: Translator, type: Type, a: Value, b: Value, c: Value) -> Registers:
    """With a NaN among them, it is the least of the others."""
    smaller, larger = (float_form(t, name, type) for name in ("minimum", "maximum"))
    unordered = form("float_compare", type.name, relation=UNORDERED)
    low, high = t.apply(smaller, a.only, b.only), t.apply(larger, a.only, b.only)
    middle = t.apply(larger, low, t.apply(smaller, high, c.only))
    nans = t.apply(unordered, a.only, b.only), t.apply(unordered, c.only, c.only)
    least = t.apply(smaller, low, c.only)
    return [t.apply(form("select"), least, middle, t.apply(form("or"), *nans))]


@intrinsic("bswap", "I <- I")
def swap_bytes(t: Translator, type: Type, x: Value) -> Registers:
    if type.bits % 16:
        raise Invalid(f"`{type}` has no even number of bytes")
    swapped = [byte for each in x.registers for byte in t.regroup([each], type.bits, 8)[::-1]]
    return t.regroup(swapped, 8, type.bits)


def _funnel(t: Translator, type: Type, high: Register, low: Register, right: Register) -> Register:
    """The low half of `high:low >> right`, where `right` may be the whole width."""
    left = t.apply(form("subtract"), t.constant(type.bits), right)
    kept = t.apply(form("shift_right", type.name), low, right)
    return t.apply(form("or"), t.apply(form("shift_left"), high, left), kept)


@intrinsic("fshr", "I <- I I I")
def funnel_right(t: Translator, type: Type, high: Value, low: Value, amount: Value) -> Registers:
    operands = zip(high.registers, low.registers, amount.registers, strict=True)
    return [_funnel(t, type, a, b, shift_amount(t, n, type.bits)) for a, b, n in operands]


@intrinsic("fshl", "I <- I I I")
def funnel_left(t: Translator, type: Type, high: Value, low: Value, amount: Value) -> Registers:
    amounts = [shift_amount(t, each, type.bits) for each in amount.registers]
    rights = t.each(form("subtract"), [t.constant(type.bits)] * len(amounts), amounts)
    operands = zip(high.registers, low.registers, rights, strict=True)
    return [_funnel(t, type, *each) for each in operands]


@intrinsic("amdgcn.perm", "i32 <- i32 i32 i32")
def select_bytes(t: Translator, _: Type, high: Value, low: Value, selectors: Value) -> Registers:
    return [t.apply(form("select_bytes"), low.only, high.only, selectors.only)]


@intrinsic("amdgcn.alignbyte", "i32 <- i32 i32 i32")
def align_bytes(t: Translator, type: Type, high: Value, low: Value, count: Value) -> Registers:
    bits = t.apply(form("shift_left"), shift_amount(t, count.only, 4), t.constant(3))
    return [_funnel(t, type, high.only, low.only, bits)]


@intrinsic("amdgcn.bitop3", "I <- I I I #", ["gfx950"])
def truth_table(t: Translator, _: Type, a: Value, b: Value, c: Value, table: int) -> Registers:
    return [t.apply(form("truth_table"), a.only, b.only, c.only, t.constant(table))]


@intrinsic("amdgcn.fdot2.f32.bf16", "float <- <2 x bfloat> <2 x bfloat> float #", ["gfx950", *RDNA])
@intrinsic("amdgcn.fdot2c.f32.bf16", "float <- <2 x bfloat> <2 x bfloat> float #", ["gfx950"])
@intrinsic("amdgcn.fdot2", "float <- <2 x half> <2 x half> float #")
def float_dot(t: Translator, _: Type, a: Value, b: Value, c: Value, clamp: int) -> Registers:
    *factors, (total,) = (
        t.each(form("float_convert", "f64", source_type=each.type.name), each.registers)
        for each in (a, b, c)
    )
    for left, right in zip(*factors, strict=True):
        total = t.apply(form("float_multiply_add", "f64"), left, right, total)
    return [t.apply(form("float_convert", "f32", source_type="f64", saturate=bool(clamp)), total)]
