"""LLVM's casts, and the instructions that rearrange vectors and structures."""

from __future__ import annotations

from naiad.sim import _engine
from naiad.sim.amdgpu import wide_integers
from naiad.sim.amdgpu.tokens import Tokens
from naiad.sim.amdgpu.translator import Registers, Translator, Value, decodes, require
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import EQUAL, Register, form
from naiad.sim.errors import Invalid

_INTEGERS = ("integer", "wide")
#: The kinds of each cast's operand and result.
_KINDS = {
    **dict.fromkeys(("trunc", "zext", "sext"), (_INTEGERS, _INTEGERS)),
    **dict.fromkeys(("fptrunc", "fpext"), (("float",), ("float",))),
    **dict.fromkeys(("fptosi", "fptoui"), (("float",), ("integer",))),
    **dict.fromkeys(("sitofp", "uitofp"), (("integer",), ("float",))),
    **dict.fromkeys(("ptrtoint", "ptrtoaddr"), (("pointer",), ("integer",))),
    "inttoptr": (("integer",), ("pointer",)),
    "addrspacecast": (("pointer",), ("pointer",)),
}


def _operand_and_type(t: Translator, tokens: Tokens) -> tuple[Value, Type]:
    value = t.operand(tokens)
    tokens.expect("to")
    return value, tokens.type()


def reinterpret(t: Translator, value: Value, target: Type) -> Registers:
    if (source := value.type) == target:
        return value.registers
    widths = {
        source.width,
        target.width,
        *(each.bits * each.registers for each in (source, target)),
    }
    if len(widths) != 1 or not source.width:
        raise Invalid(f"the simulator cannot read `{source}` as `{target}`")
    return t.regroup(value.registers, source.bits, target.bits)


@decodes("bitcast")
def bitcast(t: Translator, opcode: str, tokens: Tokens) -> Value:
    value, target = _operand_and_type(t, tokens)
    return Value(target, reinterpret(t, value, target))


@decodes(*_KINDS)
def cast(t: Translator, opcode: str, tokens: Tokens) -> Value:
    (source, registers), target = _operand_and_type(t, tokens)
    require(source, *_KINDS[opcode][0])
    require(target, *_KINDS[opcode][1])
    signed = opcode in ("sext", "fptosi", "sitofp")
    old = source.signed if signed and source.kind != "float" else source.name
    if "wide" in (source.kind, target.kind):
        return Value(target, wide_integers.resize(t, Value(source, registers), target, signed))
    if source.kind == target.kind == "float":
        flush = {"flush_sources": old == "f32", "flush_result": target.name == "f32"}
        options = flush if t.flushes and "bf16" not in (old, target.name) else {}
        operation = form("float_convert", target.name, source_type=old, **options)
    elif source.kind == "float":
        # The hardware's result saturates at 32 bits or more, and a narrower one is its low bits.
        new = f"{'s' if signed else 'u'}{32 if target.bits <= 32 else 64}"
        operation = form("float_to_integer", new, source_type=old, rounding="zero")
    elif target.kind == "float":
        operation = form("float_from_integer", target.name, source_type=old)
    elif target.bits <= source.bits:
        return Value(target, registers)
    elif opcode == "addrspacecast":
        window = [t.constant(_engine.window(source.space) >> 32)] * len(registers)
        return Value(target, t.each(form("pack", "u32x2"), registers, window))
    else:
        operation = form("convert", source_type=old)
    return Value(target, t.each(operation, registers))


def _vector(t: Translator, tokens: Tokens) -> Value:
    vector = t.operand(tokens)
    if not vector.type.element or vector.type.kind == "array":
        raise Invalid(f"a vector is needed here, not `{vector.type}`")
    tokens.expect(",")
    return vector


def _choose(t: Translator, index: Value, position: int, new: Register, old: Register) -> Register:
    equal = form("compare", index.type.name, relation=EQUAL)
    matches = t.apply(equal, index.only, t.constant(position))
    return t.apply(form("select", pointer_sources=0b11), new, old, matches)


@decodes("extractelement")
def extract_element(t: Translator, opcode: str, tokens: Tokens) -> Value:
    (type, elements), index = _vector(t, tokens), t.operand(tokens)
    require(index.type, "integer")
    result = t.poison
    if index.only not in t.known:
        for position, element in enumerate(elements):
            result = _choose(t, index, position, element, result)
    elif (position := t.immediate(index)) < len(elements):
        result = elements[position]
    return Value(type.scalar, [result])


@decodes("insertelement")
def insert_element(t: Translator, opcode: str, tokens: Tokens) -> Value:
    (type, old), new = _vector(t, tokens), t.operand(tokens).only
    tokens.expect(",")
    index, elements = t.operand(tokens), list(old)
    require(index.type, "integer")
    if index.only not in t.known:
        elements = [_choose(t, index, at, new, element) for at, element in enumerate(old)]
    elif (position := t.immediate(index)) < len(elements):
        elements[position] = new
    return Value(type, elements)


@decodes("shufflevector")
def shuffle(t: Translator, opcode: str, tokens: Tokens) -> Value:
    first, second, mask = _vector(t, tokens), _vector(t, tokens), t.operand(tokens)
    if not mask.type.element or not all(each in t.known for each in mask.registers):
        raise Invalid("the mask of a shuffle is a constant vector")
    require(mask.type, "integer")
    elements = [*first.registers, *second.registers, t.poison]
    chosen = [elements[min(t.known[each], len(elements) - 1)] for each in mask.registers]
    return Value(mask.type.with_elements(first.type.scalar.text), chosen)


def _member(tokens: Tokens, type: Type) -> tuple[int, Type]:
    """The first register and the type of the member that the indices name."""
    first = 0
    while tokens.accept(","):
        parts = [part for _, part in type.parts()]
        if not 0 <= (index := tokens.integer()) < len(parts):
            raise Invalid(f"`{type}` has no member {index}")
        first, type = first + sum(part.registers for part in parts[:index]), parts[index]
    return first, type


@decodes("extractvalue")
def extract_member(t: Translator, opcode: str, tokens: Tokens) -> Value:
    whole = t.operand(tokens)
    first, type = _member(tokens, whole.type)
    return Value(type, whole.registers[first : first + type.registers])


@decodes("insertvalue")
def insert_member(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type, old = t.operand(tokens)
    tokens.expect(",")
    new = t.operand(tokens)
    first, member = _member(tokens, type)
    if new.type != member:
        raise Invalid(f"this member has the type `{member}`")
    return Value(type, [*old[:first], *new.registers, *old[first + member.registers :]])
