"""Accesses through buffer resources, copies to shared memory, and its transposing reads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

from naiad.sim import _engine
from naiad.sim.amdgpu.chips import CDNA
from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.lanes import ROW, gather
from naiad.sim.amdgpu.memory import update
from naiad.sim.amdgpu.translator import Registers, Translator, Value, require
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import EQUAL, LESS, ZERO, Register, form
from naiad.sim.errors import Invalid

_RESOURCE = "ptr addrspace(8)"
_VOLATILE = 1 << 31
#: A resource at least this long is taken to end where no access straddles its end.
_UNBOUNDED = 2**31 - 16
_ATOMICS = {name: name for name in ("add", "sub", "and", "or", "xor", "umin", "umax")}
_ATOMICS |= {name: name for name in ("fadd", "fmin", "fmax")}
_ATOMICS |= {"swap": "xchg", "smin": "min", "smax": "max", "inc": "uinc_wrap", "dec": "udec_wrap"}


@intrinsic("amdgcn.make.buffer.rsrc", f"{_RESOURCE} <- P # I #")
def make_resource(
    t: Translator, _: Type, base: Value, stride: int, length: Value, flags: int
) -> Registers:
    if t.chip.name in CDNA:
        # A format, and no thread id in the index.
        is_plain = flags >> 15 & 0xF and not flags >> 23 & 1
    else:
        # The same, and the range check of raw buffers.
        is_plain = flags >> 12 & 0x3F and not flags >> 23 & 1 and flags >> 28 == 3
    if stride or not is_plain:
        raise Invalid(f"on {t.chip.name}, stride {stride} and flags {flags:#x} make no raw buffer")
    if length.only in t.known:
        return [base.only, t.constant(t.known[length.only] % 2**32)]
    return [base.only, t.apply(form("convert", source_type="u32"), length.only)]


def _address(t: Translator, resource: Value, *offsets: Register) -> Register:
    address, advance = resource.registers[0], form("multiply_add_wide", "u32", pointer_sources=4)
    for offset in offsets:
        if offset != ZERO:
            address = t.apply(advance, offset, t.constant(1), address)
    return address


def _in_range(t: Translator, resource: Value, offset: Register, size: int) -> Register:
    """The scalar offset takes no part in the check."""
    length = resource.registers[1]
    if t.known.get(length, 0) >= size:
        last = t.constant(t.known[length] - size)
        return t.apply(form("compare", "u32", relation=LESS | EQUAL), offset, last)
    end = t.apply(form("multiply_add_wide", "u32"), offset, t.constant(1), t.constant(size))
    return t.apply(form("compare", relation=LESS | EQUAL), end, length)


@contextmanager
def _where(t: Translator, condition: Register) -> Iterator[None]:
    t.guard = condition
    yield
    t.guard = ZERO


def _word_bits(type: Type) -> int:
    if type.width not in (8, 16, 32, 64, 96, 128) or type.kind == "array":
        raise Invalid(f"no buffer instruction moves `{type}`")
    return min(type.width, 32)


def _pieces(
    t: Translator, resource: Value, offset: Register, size: int
) -> Iterator[tuple[Register, int, slice]]:
    """The hardware checks each word by itself. Gives a guard, an offset and the words of each access."""
    words = max(size // 4, 1)
    if size == 12:
        yield from (
            (_in_range(t, resource, offset, 4 * n + 4), 4 * n, slice(n, n + 1)) for n in range(3)
        )
        return
    whole = _in_range(t, resource, offset, size)
    if t.known.get(resource.registers[1], 0) < _UNBOUNDED:
        for word in range(words - 1):
            inside = _in_range(t, resource, offset, 4 * word + 4)
            alone = t.apply(form("compare", "u1", relation=LESS), whole, inside)
            yield alone, 4 * word, slice(word, word + 1)
    yield whole, 0, slice(words)


@intrinsic("amdgcn.raw.ptr.buffer.load", f"* <- {_RESOURCE} i32 i32 #")
def load(
    t: Translator, type: Type, resource: Value, offset: Value, scalar: Value, policy: int
) -> Registers:
    bits, address = _word_bits(type), _address(t, resource, offset.only, scalar.only)
    words = t.new_registers(type.width // bits)
    t.emit(form("unpack", "u1"), words, (ZERO,))
    operation = form("load", f"u{bits}", space="global", strong=bool(policy & _VOLATILE))
    for guard, at, part in _pieces(t, resource, offset.only, type.width // 8):
        with _where(t, guard):
            t.emit(operation, words[part], (address,), at)
    return t.regroup(words, bits, type.bits)


@intrinsic("amdgcn.raw.ptr.buffer.store", f"void <- * {_RESOURCE} i32 i32 #")
def store(
    t: Translator, _: Type, x: Value, resource: Value, offset: Value, scalar: Value, policy: int
) -> None:
    bits, address = _word_bits(x.type), _address(t, resource, offset.only, scalar.only)
    words = t.regroup(x.registers, x.type.bits, bits)
    operation = form("store", f"u{bits}", space="global", strong=bool(policy & _VOLATILE))
    for guard, at, part in _pieces(t, resource, offset.only, x.type.width // 8):
        with _where(t, guard):
            t.emit(operation, (), (address, *words[part]), at)


def _atomic(name: str, t: Translator, type: Type, *arguments: Value) -> Registers:
    *operands, resource, offset, scalar, _policy = arguments
    address = _address(t, resource, offset.only, scalar.only)
    inside = _in_range(t, resource, offset.only, type.width // 8)
    with _where(t, inside):
        # The value to compare with comes second here.
        old = update(t, name, address, *operands[::-1], space="global", strong=True)
    return [t.apply(form("select"), each, ZERO, inside) for each in old]


for _name, _operation in _ATOMICS.items():
    intrinsic(f"amdgcn.raw.ptr.buffer.atomic.{_name}", f"T <- T {_RESOURCE} i32 i32 #")(
        partial(_atomic, _operation)
    )
intrinsic("amdgcn.raw.ptr.buffer.atomic.cmpswap", f"T <- T T {_RESOURCE} i32 i32 #")(
    partial(_atomic, "cmpxchg")
)


def _copy(
    t: Translator,
    marked: bool,
    source: Register,
    target: Value,
    size: int,
    offset: int,
    read: Register,
) -> None:
    """The lanes write one after another, from the address that the first of them gives."""
    if size != 4 and (size, t.chip.name) != (16, "gfx950"):
        raise Invalid(f"the simulator has no copy of {size} bytes for each lane on {t.chip.name}")
    start = t.apply(form("first_lane"), target.only)
    destination = t.apply(form("multiply_add"), t.preset("lane"), t.constant(size), start)
    if offset:
        source = t.apply(form("add", pointer_sources=1), source, t.constant(offset))
    t.emit(
        form("copy_async", copy_bytes=size, alignment=4), (), (destination, source, read), offset
    )
    if not marked:
        t.emit(form("commit_copies"))


def _copy_from_pointer(
    marked: bool,
    t: Translator,
    _: Type,
    source: Value,
    target: Value,
    size: int,
    offset: int,
    policy: int,
) -> None:
    _copy(t, marked, source.only, target, size, (offset + 2**31) % 2**32 - 2**31, t.constant(size))


def _copy_from_buffer(
    marked: bool,
    t: Translator,
    _: Type,
    resource: Value,
    target: Value,
    size: int,
    offset: Value,
    scalar: Value,
    immediate: int,
    policy: int,
) -> None:
    """What lies out of range arrives as zeros."""
    if immediate >= 4096:
        raise Invalid("the constant offset of a buffer instruction has 12 bits")
    end = t.apply(
        form("multiply_add_wide", "u32"), offset.only, t.constant(1), t.constant(immediate)
    )
    left = t.apply(
        form("maximum", "s64"), t.apply(form("subtract"), resource.registers[1], end), ZERO
    )
    words = t.apply(form("and"), t.apply(form("minimum"), left, t.constant(size)), t.constant(~3))
    _copy(
        t, marked, _address(t, resource, offset.only, scalar.only), target, size, immediate, words
    )


for _marked, _suffix in [(False, "lds"), (True, "async.lds")]:
    intrinsic(
        f"amdgcn.raw.ptr.buffer.load.{_suffix}",
        f"void <- {_RESOURCE} ptr addrspace(3) # i32 i32 # #",
        CDNA,
    )(partial(_copy_from_buffer, _marked))
    for _name in (f"global.load.{_suffix}", f"load.{_suffix.replace('lds', 'to.lds')}"):
        intrinsic(f"amdgcn.{_name}", "void <- ptr addrspace(1) ptr addrspace(3) # # #", CDNA)(
            partial(_copy_from_pointer, _marked)
        )


@cache
def _transposition(count: int) -> _engine.Form:
    """What 16 lanes read, end to end, is a matrix of 16 columns. Each of them gets one column."""
    return gather(
        [
            (lane - lane % ROW + at // count, at % count)
            for row in range(count)
            for lane in range(64)
            for at in [row * ROW + lane % ROW]
        ]
    )


def _read_transposed(bits: int, t: Translator, type: Type, pointer: Value) -> Registers:
    require(type, "integer", "float")
    if type.width != 64:
        raise Invalid(f"this read gives 64 bits, not `{type}`")
    word, results = t.new_registers(1), t.new_registers(64 // bits)
    t.emit(form("load", space="shared"), word, pointer.registers, members=t.whole_wave)
    t.emit(_transposition(len(results)), results, (*t.regroup(word, 64, bits), t.poison))
    t.is_fenced = False
    return t.regroup(results, bits, type.bits)


for _bits in (4, 8, 16):
    intrinsic(f"amdgcn.ds.read.tr{_bits}.b64", "* <- ptr addrspace(3)", ["gfx950"])(
        partial(_read_transposed, _bits)
    )
