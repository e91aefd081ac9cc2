"""AMD's conversions to and from floats of 16 bits and fewer."""

from __future__ import annotations

from functools import partial

from naiad.sim.amdgpu.chips import Chip
from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.translator import Registers, Translator, Value
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import EQUAL, Register, form
from naiad.sim.errors import Invalid

_FORMATS = {"fp8": "e4m3", "bf8": "e5m2", "fp4": "e2m1"}
_WITH_FP8 = ("gfx942", "gfx950", "gfx1201")
_PAIRS = {"f32": "<2 x float>", "f16": "<2 x half>", "bf16": "<2 x bfloat>"}
#: The classes from negative normal numbers to positive ones.
_FINITE = 0x1F8


def engine_format(name: str, chip: Chip) -> str:
    """gfx942 has formats of its own, and later chips have OCP's."""
    return _FORMATS[name] + ("fnuz" if chip.name == "gfx942" else "")


def power_of_two(t: Translator, exponent: Register) -> Register:
    """The f64 that the low byte stands for in the format e8m0."""
    power = t.apply(
        form("multiply_add_wide", "u8"), exponent, t.constant(1), t.constant(1023 - 127)
    )
    is_nan = t.apply(form("compare", "u8", relation=EQUAL), exponent, t.constant(0xFF))
    value = t.apply(form("shift_left"), power, t.constant(52))
    return t.apply(form("select"), t.constant(-1), value, is_nan)


def _scale(t: Translator, scale: Value) -> Register:
    """Only the exponent of a scale counts."""
    return power_of_two(t, t.apply(form("shift_right"), scale.only, t.constant(23)))


def _convert(t: Translator, values: Registers, old: str, new: str, **options: object) -> Registers:
    return t.each(form("float_convert", new, source_type=old, **options), values)


def _narrow(t: Translator, values: Registers, old: str, name: str) -> Registers:
    """Unless the mode says to saturate, a number that is too large becomes infinite or NaN."""
    new = engine_format(name, t.chip)
    results = _convert(t, values, old, new, finite=name == "fp4")
    if not t.saturation_mode or name == "fp4":
        return results
    modes: Registers = [t.saturation_mode] * len(values)
    if t.chip.name == "gfx1201":  # Infinities do not saturate.
        finite = t.each(form("float_in_class", old), values, [t.constant(_FINITE)] * len(values))
        modes = t.each(form("and"), modes, finite)
    return t.each(form("select"), _convert(t, values, old, new, finite=True), results, modes)


def _parts(t: Translator, word: Value, bits: int, count: int, index: int) -> Registers:
    """Group `index` of the groups of `count` numbers in a word."""
    if (index + 1) * count * bits > 32:
        raise Invalid(f"a word has no part {index}")
    return t.regroup(word.registers, 32, bits)[index * count :][:count]


def _replace(t: Translator, old: Value, pair: Registers, bits: int, index: int) -> Registers:
    parts = list(t.regroup(old.registers, old.type.bits, bits))
    if 2 * index >= len(parts):
        raise Invalid(f"a word has no part {index}")
    parts[2 * index : 2 * index + 2] = pair
    return t.regroup(parts, bits, old.type.bits)


def _bits(name: str) -> int:
    return int(name[-1])


def _widen(name: str, t: Translator, type: Type, word: Value, index: int) -> Registers:
    parts = _parts(t, word, 8, type.registers, index)
    return _convert(t, parts, engine_format(name, t.chip), type.name)


def _pack(
    name: str, t: Translator, _: Type, a: Value, b: Value, old: Value, index: int
) -> Registers:
    return _replace(t, old, _narrow(t, [a.only, b.only], "f32", name), 8, index)


def _widen_scaled(
    name: str, t: Translator, type: Type, word: Value, scale: Value, index: int
) -> Registers:
    parts = _parts(t, word, _bits(name), type.registers, index)
    exact, factors = _convert(t, parts, _FORMATS[name], "f64"), [_scale(t, scale)] * len(parts)
    return _convert(t, t.each(form("float_multiply", "f64"), exact, factors), "f64", type.name)


def _pack_scaled(
    name: str, t: Translator, _: Type, old: Value, *arguments: Value | int
) -> Registers:
    *sources, scale, index = arguments
    assert isinstance(scale, Value) and isinstance(index, int)
    exact = [
        each
        for source in sources
        if isinstance(source, Value)
        for each in _convert(t, source.registers, source.type.name, "f64")
    ]
    scaled = t.each(form("float_divide", "f64"), exact, [_scale(t, scale)] * 2)
    return _replace(t, old, _narrow(t, scaled, "f64", name), _bits(name), index)


for _name in ("fp8", "bf8"):
    intrinsic(f"amdgcn.cvt.f32.{_name}", "float <- i32 #", _WITH_FP8)(partial(_widen, _name))
    intrinsic(f"amdgcn.cvt.pk.f32.{_name}", "<2 x float> <- i32 #", _WITH_FP8)(
        partial(_widen, _name)
    )
    intrinsic(f"amdgcn.cvt.pk.{_name}.f32", "i32 <- float float i32 #", _WITH_FP8)(
        partial(_pack, _name)
    )
    intrinsic(f"amdgcn.cvt.scalef32.f32.{_name}", "float <- i32 float #", ["gfx950"])(
        partial(_widen_scaled, _name)
    )
for _name in _FORMATS:
    _word = "i32" if _name == "fp4" else "<2 x i16>"
    for _wide, _pair in _PAIRS.items():
        intrinsic(f"amdgcn.cvt.scalef32.pk.{_wide}.{_name}", f"{_pair} <- i32 float #", ["gfx950"])(
            partial(_widen_scaled, _name)
        )
        _signature = f"{_word} <- {_word} {'float float' if _wide == 'f32' else _pair} float #"
        intrinsic(f"amdgcn.cvt.scalef32.pk.{_name}.{_wide}", _signature, ["gfx950"])(
            partial(_pack_scaled, _name)
        )


@intrinsic("amdgcn.cvt.pkrtz", "<2 x half> <- float float")
def truncate_pair(t: Translator, _: Type, a: Value, b: Value) -> Registers:
    return _convert(t, [a.only, b.only], "f32", "f16", rounding="zero")
