"""LLVM's instructions of arithmetic, comparison and selection.

Where LLVM's result is poison, these give what the hardware is likely to, so that a broken promise
shows as a wrong result.
"""

from __future__ import annotations

from naiad.sim import _engine
from naiad.sim.amdgpu import wide_integers
from naiad.sim.amdgpu.tokens import Tokens
from naiad.sim.amdgpu.translator import Registers, Translator, Value, decodes, require
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import EQUAL, GREATER, LESS, UNORDERED, Register, form
from naiad.sim.errors import Invalid

_WRAPPING = {"add": "add", "sub": "subtract", "mul": "multiply_add"}
_BITWISE = ("and", "or", "xor")
_DIVISIONS = {"udiv": "divide", "sdiv": "divide", "urem": "remainder", "srem": "remainder"}
_SHIFTS = {"shl": "shift_left", "lshr": "shift_right", "ashr": "shift_right"}
_FLOAT = {"fadd": "add", "fsub": "subtract", "fmul": "multiply", "fdiv": "divide"}
_FLOAT["frem"] = "remainder"

_RELATIONS = {"eq": EQUAL, "ne": LESS | GREATER, "lt": LESS, "le": LESS | EQUAL}
_RELATIONS |= {"gt": GREATER, "ge": GREATER | EQUAL}
_INTEGER_RELATIONS = {
    f"{sign}{name}": relation
    for name, relation in _RELATIONS.items()
    for sign in ([""] if name in ("eq", "ne") else "su")
}
_FLOAT_RELATIONS = {f"o{name}": relation for name, relation in _RELATIONS.items()}
_FLOAT_RELATIONS |= {f"u{name}": relation | UNORDERED for name, relation in _RELATIONS.items()}
_FLOAT_RELATIONS |= {"ord": LESS | EQUAL | GREATER, "uno": UNORDERED, "false": 0, "true": 15}


def float_form(t: Translator, operation: str, type: Type) -> _engine.Form:
    if t.flushes and type.name == "f32":
        return form(f"float_{operation}", type.name, flush_sources=True, flush_result=True)
    return form(f"float_{operation}", type.name)


def _pair(t: Translator, tokens: Tokens, *kinds: str) -> tuple[Type, Registers, Registers]:
    type = tokens.type()
    require(type, *kinds)
    left = t.value(tokens, type)
    tokens.expect(",")
    return type, left, t.value(tokens, type)


@decodes(*_WRAPPING, *_BITWISE)
def wrapping(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type, left, right = _pair(t, tokens, "integer", "wide")
    if type.kind == "wide" and opcode in _WRAPPING:
        return Value(type, wide_integers.arithmetic(t, opcode, left, right))
    if opcode == "or" and " or disjoint " in t.origin.text and type.kind == "integer":
        opcode = "add"  # LLVM folds it into the offset of an address.
    pointers = 0b11 if type.bits == 64 and opcode != "mul" else 0
    operation = form(_WRAPPING.get(opcode, opcode), type.name, pointer_sources=pointers)
    return Value(type, t.each(operation, left, right))


@decodes(*_DIVISIONS)
def divide(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type, left, right = _pair(t, tokens, "integer")
    return Value(type, t.each(form(_DIVISIONS[opcode], f"{opcode[0]}{type.bits}"), left, right))


def shift_amount(t: Translator, amount: Register, bits: int) -> Register:
    """Shifts take their amount modulo the width."""
    if amount in t.known:
        return t.constant(t.known[amount] % 2**bits % bits)
    return t.apply(form("remainder", f"u{bits}"), amount, t.constant(bits))


@decodes(*_SHIFTS)
def shift(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type, values, amounts = _pair(t, tokens, "integer", "wide")
    if type.kind == "wide":
        return Value(type, wide_integers.shift(t, opcode, Value(type, values), amounts))
    operation = form(_SHIFTS[opcode], type.signed if opcode == "ashr" else type.name)
    return Value(type, t.each(operation, values, [shift_amount(t, n, type.bits) for n in amounts]))


@decodes(*_FLOAT)
def float_arithmetic(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type, left, right = _pair(t, tokens, "float")
    return Value(type, t.each(float_form(t, _FLOAT[opcode], type), left, right))


@decodes("fneg")
def negate(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type, registers = t.operand(tokens)
    require(type, "float")
    return Value(type, t.each(form("float_negate", type.name), registers))


@decodes("icmp")
def compare_integers(t: Translator, opcode: str, tokens: Tokens) -> Value:
    name = tokens.choice(_INTEGER_RELATIONS, "a comparison")
    type, left, right = _pair(t, tokens, "integer", "pointer", "wide")
    relation, signed = _INTEGER_RELATIONS[name], name[0] == "s"
    if type.kind == "wide":
        results = wide_integers.compare(t, relation, signed, Value(type, left), Value(type, right))
    else:
        operation = form("compare", type.signed if signed else type.name, relation=relation)
        results = t.each(operation, left, right)
    return Value(type.with_elements("i1"), results)


@decodes("fcmp")
def compare_floats(t: Translator, opcode: str, tokens: Tokens) -> Value:
    relation = _FLOAT_RELATIONS[tokens.choice(_FLOAT_RELATIONS, "a comparison")]
    type, left, right = _pair(t, tokens, "float")
    flushes = t.flushes and type.name == "f32"
    operation = form("float_compare", type.name, relation=relation, flush_sources=flushes)
    return Value(type.with_elements("i1"), t.each(operation, left, right))


@decodes("select")
def select(t: Translator, opcode: str, tokens: Tokens) -> Value:
    conditions = t.operand(tokens).registers
    tokens.expect(",")
    type, chosen = t.operand(tokens)
    tokens.expect(",")
    other = t.operand(tokens)
    if other.type != type or len(conditions) not in (1, type.registers):
        raise Invalid("the operands of `select` do not match")
    if len(conditions) == 1:
        conditions = [conditions[0]] * type.registers
    operation = form("select", pointer_sources=0b11 if type.bits in (0, 64) else 0)
    return Value(type, t.each(operation, chosen, other.registers, conditions))


@decodes("freeze")
def freeze(t: Translator, opcode: str, tokens: Tokens) -> Value:
    return t.operand(tokens)
