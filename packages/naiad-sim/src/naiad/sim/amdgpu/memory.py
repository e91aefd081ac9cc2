"""LLVM's addresses, loads, stores, atomics and fences."""

from __future__ import annotations

import math
from collections.abc import Iterator

from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.synchronising import order_lanes, release
from naiad.sim.amdgpu.tokens import Tokens
from naiad.sim.amdgpu.translator import Registers, Translator, Value, decodes, require
from naiad.sim.amdgpu.types import Type, named, structure_of, vector_of
from naiad.sim.code import EQUAL, Register, form
from naiad.sim.errors import Invalid

MAX_ACCESS_BYTES = 16
MAX_COPY_BYTES = 4096

_ORDERINGS = ("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
#: The engine's operation, and the letter of its type.
ATOMICS = {
    "xchg": ("second", "u"),
    "add": ("add", "u"),
    "sub": ("subtract", "u"),
    "and": ("and", "u"),
    "or": ("or", "u"),
    "xor": ("xor", "u"),
    "max": ("maximum", "s"),
    "min": ("minimum", "s"),
    "umax": ("maximum", "u"),
    "umin": ("minimum", "u"),
    "uinc_wrap": ("increment_wrapping", "u"),
    "udec_wrap": ("decrement_wrapping", "u"),
    "fadd": ("float_add", "f"),
    "fsub": ("float_subtract", "f"),
    "fmax": ("float_maximum", "f"),
    "fmin": ("float_minimum", "f"),
    "fmaximum": ("float_maximum_or_nan", "f"),
    "fminimum": ("float_minimum_or_nan", "f"),
}


def _pointer(t: Translator, tokens: Tokens) -> Value:
    pointer = t.operand(tokens)
    require(pointer.type, "pointer")
    if pointer.type.space in ("shared", "generic"):
        t.is_fenced = False
    return pointer


@decodes("alloca")
def allocate(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type, count, pointer = tokens.type(), 1, named("ptr addrspace(5)")
    alignment = type.alignment
    while tokens.accept(","):
        if tokens.accept("align"):
            alignment = tokens.alignment()
        elif tokens.accept("addrspace"):
            tokens.expect("(", "5", ")")
        else:
            count = t.immediate(t.operand(tokens))
    return Value(pointer, [t.constant(t.reserve_local(count * type.size, alignment))])


def _advance(t: Translator, base: Register, index: Register, type: Type, step: int) -> Register:
    if index in t.known:
        half = 2 ** (type.bits - 1)
        offset = ((t.known[index] + half) % (2 * half) - half) * step
        if base in t.known:
            return t.constant(t.known[base] + offset)
        return t.apply(form("add", pointer_sources=1), base, t.constant(offset)) if offset else base
    signed = type.signed
    if step >= 2 ** (type.bits - 1):
        index, signed = t.apply(form("convert", source_type=signed), index), "s64"
    return t.apply(
        form("multiply_add_wide", signed, pointer_sources=4), index, t.constant(step), base
    )


@decodes("getelementptr")
def address(t: Translator, opcode: str, tokens: Tokens) -> Value:
    type = tokens.type()
    tokens.expect(",")
    (result, addresses), is_first = t.operand(tokens), True
    require(result, "pointer")
    while tokens.accept(","):
        index = t.operand(tokens)
        require(index.type, "integer")
        indices = index.registers
        if is_first or type.element:
            type = type if is_first else type.scalar
            step = type.size
        elif t.immediate(index) < len(type.members):
            step, type = type.members[t.immediate(index)]
            indices = [t.constant(1)]
        else:
            raise Invalid(f"`{type}` has no member {t.immediate(index)}")
        if index.type.element and not result.element:
            result, addresses = index.type.with_elements(result.text), [*addresses] * len(indices)
        if len(indices) not in (1, len(addresses)):
            raise Invalid("the vectors of this address differ in length")
        addresses = [
            _advance(t, base, indices[at % len(indices)], index.type, step)
            for at, base in enumerate(addresses)
        ]
        is_first = False
    return Value(result, addresses)


def _unit_bits(type: Type, alignment: int) -> int:
    """The widest part of a value that lies in one register and is aligned."""
    if not type.width or (type.element or type.kind == "wide") and type.width % 8:
        raise Invalid(f"the simulator cannot keep `{type}` in memory")
    return max(math.gcd(type.bits + -type.bits % 8, type.width + -type.width % 8, 8 * alignment), 8)


def _accesses(units: int, bits: int, alignment: int) -> Iterator[tuple[int, slice]]:
    """Cut a run of units into aligned accesses. Gives the offset in bytes and the units of each."""
    most, first = min(alignment, MAX_ACCESS_BYTES) * 8 // bits, 0
    while first < units:
        count = min(most, 1 << (units - first).bit_length() - 1)
        yield first * bits // 8, slice(first, first + count)
        first += count


def _register_bits(type: Type) -> int:
    """A scalar takes whole bytes, but the elements of a vector lie end to end."""
    return type.bits if type.element else type.bits + -type.bits % 8


def load_value(
    t: Translator, type: Type, base: Register, alignment: int, offset: int = 0, **options: object
) -> Registers:
    if type.kind in ("array", "structure"):
        t.new_registers(type.registers)  # Refuses one that is too large.
        return [
            register
            for at, part in type.parts()
            if part.registers
            for register in load_value(
                t, part, base, math.gcd(alignment, at), offset + at, **options
            )
        ]
    bits = _unit_bits(type, alignment)
    units = t.new_registers(-(-type.width // bits))
    for at, run in _accesses(len(units), bits, alignment):
        t.emit(form("load", f"u{bits}", **options), units[run], (base,), offset + at)
    return t.regroup(units, bits, _register_bits(type))


def store_value(
    t: Translator, value: Value, base: Register, alignment: int, offset: int = 0, **options: object
) -> None:
    type, registers = value
    if type.kind in ("array", "structure"):
        for at, part in type.parts() if registers else ():
            member, registers = registers[: part.registers], registers[part.registers :]
            store_value(
                t, Value(part, member), base, math.gcd(alignment, at), offset + at, **options
            )
        return
    bits = _unit_bits(type, alignment)
    if type.bits != _register_bits(type):
        registers = t.each(form("convert", source_type=type.name), registers)
    units = t.regroup(registers, _register_bits(type), bits)[: -(-type.width // bits)]
    for at, run in _accesses(len(units), bits, alignment):
        t.emit(form("store", f"u{bits}", **options), (), (base, *units[run]), offset + at)


def _scope(tokens: Tokens) -> str:
    if not tokens.accept("syncscope"):
        return ""
    tokens.expect("(")
    scope = tokens.take().strip('"').removesuffix("-one-as")
    tokens.expect(")")
    return scope


def _ordering(tokens: Tokens) -> dict[str, bool]:
    _scope(tokens)
    name = tokens.choice(_ORDERINGS, "an ordering")
    both = name in ("acq_rel", "seq_cst")
    return {
        "strong": True,
        "acquire": both or name == "acquire",
        "release": both or name == "release",
    }


def _alignment(tokens: Tokens, type: Type) -> int:
    if not tokens.accept(","):
        return type.alignment
    tokens.expect("align")
    return tokens.alignment()


@decodes("load")
def load(t: Translator, opcode: str, tokens: Tokens) -> Value:
    is_atomic, is_volatile, type = tokens.accept("atomic"), tokens.accept("volatile"), tokens.type()
    tokens.expect(",")
    pointer = _pointer(t, tokens)
    ordering = _ordering(tokens) if is_atomic else {"strong": is_volatile}
    alignment, space = _alignment(tokens, type), pointer.type.space
    return Value(type, load_value(t, type, pointer.only, alignment, 0, space=space, **ordering))


@decodes("store")
def store(t: Translator, opcode: str, tokens: Tokens) -> None:
    is_atomic, is_volatile = tokens.accept("atomic"), tokens.accept("volatile")
    value = t.operand(tokens)
    tokens.expect(",")
    pointer = _pointer(t, tokens)
    ordering = _ordering(tokens) if is_atomic else {"strong": is_volatile}
    alignment = _alignment(tokens, value.type)
    store_value(t, value, pointer.only, alignment, 0, space=pointer.type.space, **ordering)


def update(
    t: Translator, name: str, base: Register, *operands: Value, **options: object
) -> Registers:
    """An atomic of `ATOMICS`, or with two operands `cmpxchg`. Gives the old value."""
    combine, letter = ("compare_and_swap", "u") if name == "cmpxchg" else ATOMICS[name]
    type = operands[0].type
    if name not in ("xchg", "cmpxchg"):
        require(type, "float" if letter == "f" else "integer")
    fits = type.width in (8, 16, 32, 64) and type.bits >= 8
    if not fits or operands[-1].type != type or name == "cmpxchg" and type.element:
        raise Invalid(f"no atomic works on `{type}`")
    element = type.name if letter == "f" else f"{letter}{type.bits}"
    results = t.new_registers(type.registers)
    sources = [base, *(each for operand in operands for each in operand.registers)]
    t.emit(form("atomic", element, combine=combine, **options), results, sources)
    return results


@decodes("atomicrmw")
def atomic(t: Translator, opcode: str, tokens: Tokens) -> Value:
    tokens.accept("volatile")
    name = tokens.choice(ATOMICS, "an atomic operation that the simulator knows")
    pointer = _pointer(t, tokens)
    tokens.expect(",")
    value, ordering = t.operand(tokens), _ordering(tokens)
    _alignment(tokens, value.type)
    old = update(t, name, pointer.only, value, space=pointer.type.space, **ordering)
    return Value(value.type, old)


@decodes("cmpxchg")
def compare_and_swap(t: Translator, opcode: str, tokens: Tokens) -> Value:
    tokens.accept("weak")
    tokens.accept("volatile")
    pointer = _pointer(t, tokens)
    tokens.expect(",")
    expected = t.operand(tokens)
    tokens.expect(",")
    new, ordering = t.operand(tokens), _ordering(tokens)
    ordering["acquire"] |= _ordering(tokens)["acquire"]
    _alignment(tokens, new.type)
    (old,) = update(t, opcode, pointer.only, expected, new, space=pointer.type.space, **ordering)
    swapped = t.apply(form("compare", f"u{new.type.bits}", relation=EQUAL), old, expected.only)
    return Value(structure_of([new.type, new.type.with_elements("i1")], False), [old, swapped])


@decodes("fence")
def fence(t: Translator, opcode: str, tokens: Tokens) -> None:
    scope, ordering = _scope(tokens), _ordering(tokens)
    if scope == "wavefront":
        order_lanes(t)
    elif scope != "singlethread" and ordering["release"]:
        if t.fences_wait_for_copies:
            t.emit(form("wait_copies"))
        release(t, acquire=ordering["acquire"])
    elif scope != "singlethread":
        t.emit(form("fence", acquire=True))


def _bytes(length: int) -> Type | None:
    if length > MAX_COPY_BYTES:
        raise Invalid(f"the simulator copies at most {MAX_COPY_BYTES} bytes at once")
    return vector_of(length, "i8") if length else None


@intrinsic("memcpy", "void <- P P # #")
@intrinsic("memmove", "void <- P P # #")
def copy(t: Translator, _: Type, target: Value, source: Value, length: int, volatile: int) -> None:
    if type := _bytes(length):
        data = load_value(t, type, source.only, 1, space=source.type.space)
        store_value(t, Value(type, data), target.only, 1, space=target.type.space)
        t.is_fenced = False


@intrinsic("memset", "void <- P i8 # #")
def fill(t: Translator, _: Type, target: Value, byte: Value, length: int, volatile: int) -> None:
    if type := _bytes(length):
        store_value(t, Value(type, [byte.only] * length), target.only, 1, space=target.type.space)
        t.is_fenced = False


@intrinsic("ptrmask", "P <- P I")
def mask_pointer(t: Translator, _: Type, pointer: Value, mask: Value) -> Registers:
    return [t.apply(form("and", pointer_sources=1), pointer.only, mask.only)]
