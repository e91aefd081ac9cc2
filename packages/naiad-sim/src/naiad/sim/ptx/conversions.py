"""Moves, and conversions of numbers and addresses."""

from __future__ import annotations

from naiad.sim import _engine
from naiad.sim.code import EQUAL, ZERO, Register, form
from naiad.sim.errors import Invalid
from naiad.sim.ptx.statement import (
    HALVES,
    INTEGERS,
    ROUNDINGS,
    SCALARS,
    Statement,
    decodes,
    width,
)
from naiad.sim.ptx.syntax import Group
from naiad.sim.ptx.translator import Translator

_FP8 = ("e4m3x2", "e5m2x2")
_CONVERTIBLE = (*INTEGERS, "s8", "u8", "f32", "f64", "tf32", *HALVES, *_FP8)
_WHOLE_ROUNDINGS = {f"{name}i": rounding for name, rounding in ROUNDINGS.items()}
_PAIRED = {("f16x2", "f32"), ("bf16x2", "f32")}
_PAIRED |= {pair for fp8 in _FP8 for pair in [(fp8, "f32"), (fp8, "f16x2"), ("f16x2", fp8)]}

_WINDOWS = {"global": 0, "const": 0, "local": _engine.window("local")}
_WINDOWS |= dict.fromkeys(("param", "param::entry"), _engine.window("parameter"))
_WINDOWS |= dict.fromkeys(("shared", "shared::cta", "shared::cluster"), _engine.window("shared"))


@decodes("mov")
def move(t: Translator, s: Statement) -> None:
    type = s.type((*SCALARS, "pred"))
    result, source = s.expect(2)
    parts = result if isinstance(result, Group) else source
    pointer = int(width(type) == 64)
    if not isinstance(parts, Group):
        t.operate(s, "move", type, 1, pointer_sources=pointer)
        return
    count = len(parts.items)
    if count not in (1, 2, 4) or width(type) < 8 * count:
        raise Invalid(f"{width(type)} bits cannot be split into {count} registers")
    packed = f"u{width(type) // count}x{count}"
    if parts is result:
        t.emit(form("unpack", packed), t.results(result, count), (t.source(source, type),))
    else:
        t.compute("pack", packed, *t.sources(source, count, packed), into=t.result(result))


@decodes("cvt")
def convert(t: Translator, s: Statement) -> None:
    if s.flag("pack"):
        _pack_saturated(t, s)
        return
    type, source_type = s.type(_CONVERTIBLE), s.type(_CONVERTIBLE)
    is_packed = "x" in type + source_type
    valid = (type, source_type) in _PAIRED if is_packed else source_type != "tf32"
    if not valid or (type == "tf32" and source_type != "f32"):
        raise Invalid(f"there is no conversion from {source_type} to {type}")
    result, *operands = s.expect(3 if is_packed and source_type == "f32" else 2)
    # The first source goes to the upper half.
    sources: list[Register] = [t.source(each, source_type) for each in reversed(operands)]
    flush = "f32" in (type, source_type) and s.flag("ftz")
    options: dict[str, object] = {
        "source_type": source_type,
        "saturate": not is_packed and s.flag("sat"),
        "flush_sources": flush and source_type == "f32",
        "flush_result": flush and type == "f32",
    }
    to_integer, from_integer = type[0] in "us", source_type[0] in "us"
    if to_integer and from_integer:
        operation = "convert"
    elif from_integer:
        operation, options["rounding"] = "float_from_integer", ROUNDINGS[s.need(ROUNDINGS)]
    elif to_integer:
        operation = "float_to_integer"
        options["rounding"] = _WHOLE_ROUNDINGS[s.need(_WHOLE_ROUNDINGS)]
        # A NaN gives zero, or only the top bit when either type has 64 bits.
        is_wide = 64 in (width(type), width(source_type))
        sources.append(t.constant(1 << width(type) - 1) if is_wide else ZERO)
    elif type == source_type and (whole := s.take(_WHOLE_ROUNDINGS)):
        operation, options["rounding"] = "float_round", _WHOLE_ROUNDINGS[whole]
    else:
        operation = "float_convert"
        options |= _float_options(s, type, source_type)
    t.emit(form(operation, type, **options), (t.result(result),), sources)


def _float_options(s: Statement, type: str, source_type: str) -> dict[str, object]:
    roundings = ROUNDINGS
    if type == "tf32":
        roundings = {"rna": "nearest_away", "rn": "nearest_even", "rz": "zero"}
    elif type in _FP8:
        roundings = {"rn": "nearest_even"}
    narrows = type == "tf32" or width(type) < width(source_type)
    rounding = s.need(roundings) if narrows else s.take(roundings) or "rn"
    finite = bool(s.need(("satfinite",))) if type in _FP8 else narrows and s.flag("satfinite")
    return {"rounding": roundings[rounding], "finite": finite, "relu": s.flag("relu")}


def _pack_saturated(t: Translator, s: Statement) -> None:
    s.need(("sat",))
    type = s.type(("u16", "s16", "u8", "s8", "u4", "s4"))
    s.need(("s32",))
    has_rest = width(type) < 16 and bool(s.need(("b32",)))
    result, high, low, *rest = s.expect(3 + has_rest)
    pair = [
        t.compute("convert", type, t.source(each), source_type="s32", saturate=True)
        for each in (low, high)
    ]
    upper = t.source(rest[0]) if rest else ZERO
    upper = t.compute("shift_left", "u32", upper, t.constant(2 * width(type)))
    t.compute("or", "u32", upper, t.compute("pack", f"{type}x2", *pair), into=t.result(result))


@decodes("cvta")
def convert_address(t: Translator, s: Statement) -> None:
    from_generic, window = s.flag("to"), _WINDOWS[s.need(_WINDOWS)]
    s.need(("u64",))
    result, source = s.expect(2)
    address, into = t.source(source, "u64"), t.result(result)
    if not window:
        t.compute("move", "u64", address, into=into, pointer_sources=1)
    else:
        t.compute(
            "subtract" if from_generic else "add", "u64", address, t.constant(window), into=into
        )


@decodes("isspacep")
def is_in_space(t: Translator, s: Statement) -> None:
    window = _WINDOWS[s.need([space for space in _WINDOWS if space != "const"])]
    result, source = s.expect(2)
    region = t.compute("and", "u64", t.source(source, "u64"), t.constant(0xFF << 56))
    t.compute("compare", "u64", region, t.constant(window), into=t.result(result), relation=EQUAL)
