"""Inline assembly: waits, barriers, and the plain vector instructions of elementwise code."""

from __future__ import annotations

import re
import struct

from naiad.sim.amdgpu import synchronising, system
from naiad.sim.amdgpu.tokens import unquote
from naiad.sim.amdgpu.translator import Registers, Translator, Value, require
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import Register, form
from naiad.sim.errors import Invalid

_OPERAND = re.compile(r"\$(\d{1,4})|\$\{(\d{1,4})\}")
_COUNT = re.compile(r"(vmcnt|lgkmcnt|expcnt)\((\d{1,2})\)")
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,9})")
_FLOAT = re.compile(r"-?[0-9]{1,30}\.[0-9]{0,30}")
_PLAIN = {
    "s_barrier": synchronising.barrier,
    "s_trap": system.trap,
    "s_endpgm": system.end,
}
_HINTS = ("s_nop", "s_sleep", "s_setprio")

#: The engine's operation and type, and the number of sources.
_VECTOR: dict[str, tuple[str, str, int]] = {
    "mov_b32": ("move", "u32", 1),
    "not_b32": ("not", "u32", 1),
    "bfrev_b32": ("reverse_bits", "u32", 1),
    **{f"{name}_b32": (name, "u32", 2) for name in ("and", "or", "xor")},
    **{f"add_{suffix}": ("add", "u32", 2) for suffix in ("u32", "nc_u32")},
    **{f"sub_{suffix}": ("subtract", "u32", 2) for suffix in ("u32", "nc_u32")},
    "mul_lo_u32": ("multiply_add", "u32", 2),
    "mul_hi_u32": ("multiply_add_high", "u32", 2),
    "mul_hi_i32": ("multiply_add_high", "s32", 2),
    "min_u32": ("minimum", "u32", 2),
    "min_i32": ("minimum", "s32", 2),
    "max_u32": ("maximum", "u32", 2),
    "max_i32": ("maximum", "s32", 2),
    "lshlrev_b32": ("shift_left", "u32", 2),
    "lshrrev_b32": ("shift_right", "u32", 2),
    "ashrrev_i32": ("shift_right", "s32", 2),
}
for _name, _operation, _count in [
    ("add", "add", 2),
    ("sub", "subtract", 2),
    ("mul", "multiply", 2),
    ("min", "minimum", 2),
    ("max", "maximum", 2),
    ("fma", "multiply_add", 3),
    ("exp", "exp2", 1),
    ("log", "log2", 1),
    ("rcp", "reciprocal", 1),
    ("sqrt", "square_root", 1),
]:
    for _prefix, _type in [("", "f32"), ("", "f16"), ("pk_", "f16x2")][: 2 + (_count > 1)]:
        _VECTOR[f"{_prefix}{_name}_{_type[:3]}"] = f"float_{_operation}", _type, _count


def call_assembly(
    t: Translator, result: Type, text: str, constraints: str, arguments: list[Value]
) -> Registers:
    outputs = [part for _, part in result.members] or [result][: result.registers]
    kinds = [each for each in constraints.strip('"').split(",") if each and each[0] != "~"]
    if [each[0] == "=" for each in kinds] != [True] * len(outputs) + [False] * len(arguments):
        raise Invalid("the constraints do not match the results and arguments")
    # An operand that fits one of the engine's registers is packed into it.
    operands: list[Registers] = [[t.poison] * len(_packed_bits(each)) for each in outputs]
    for kind, (type, registers) in zip(kinds[len(outputs) :], arguments, strict=True):
        operands.append(t.regroup(registers, type.bits, _packed_bits(type)[0]))
        if kind.isdigit():
            tied = int(kind[:4])
            if tied >= len(outputs) or _packed_bits(outputs[tied]) != _packed_bits(type):
                raise Invalid(f"no result matches the constraint `{kind}`")
            operands[tied] = operands[-1]
    for line in unquote(text).decode(errors="replace").splitlines():
        if statement := re.split(";|//", line)[0].strip():
            _statement(t, statement, operands, len(outputs))
    return [
        register
        for type, packed in zip(outputs, operands, strict=False)
        for register in t.regroup(packed, _packed_bits(type)[0], type.bits)
    ]


def _packed_bits(type: Type) -> list[int]:
    require(type, "integer", "float", "pointer")
    return [type.width] if type.width <= 64 else [type.bits] * type.registers


def _statement(t: Translator, text: str, operands: list[Registers], outputs: int) -> None:
    name, _, rest = " ".join(text.split()).partition(" ")
    known = _VECTOR.get(re.sub("^v_|_e32$|_e64$", "", name)) if name.startswith("v_") else None
    if name in _PLAIN:
        _PLAIN[name](t)
    elif name == "s_waitcnt" and (counts := dict(_COUNT.findall(rest))):
        waits = [int(counts[each]) if each in counts else None for each in ("vmcnt", "lgkmcnt")]
        synchronising.wait_for_counts(t, *waits)
    elif known and len(words := [each.strip() for each in rest.split(",")]) == known[2] + 1:
        operation, type, count = known
        target, sources = _index(words[0]), [_source(t, each, type, operands) for each in words[1:]]
        if target is None or target >= outputs or len(operands[target]) != 1:
            raise Invalid(f"`{words[0]}` is no result of this assembly that `{name}` can write")
        if operation.startswith("shift"):
            sources = [sources[1], t.apply(form("and"), sources[0], t.constant(31))]
        flush = type == "f32" and count == 1
        flushing = {"flush_sources": flush, "flush_result": flush}
        operands[target] = [t.apply(form(operation, type, **flushing), *sources)]
    elif name not in _HINTS:
        raise Invalid(f"the simulator does not know the instruction `{text}`")


def _index(word: str) -> int | None:
    match = _OPERAND.fullmatch(word)
    return int(match[1] or match[2]) if match else None


def _source(t: Translator, word: str, type: str, operands: list[Registers]) -> Register:
    if (index := _index(word)) is not None and index < len(operands) and len(operands[index]) == 1:
        return operands[index][0]
    if _INTEGER.fullmatch(word):
        return t.constant(int(word, 0))
    if _FLOAT.fullmatch(word) and "f16" not in type:
        return t.constant(int.from_bytes(struct.pack("<f", float(word)), "little"))
    raise Invalid(f"the simulator does not know the operand `{word}`")
