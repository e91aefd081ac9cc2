"""Loads, stores and copies. In a window they are buffer instructions, which need no branch.

The hardware skips a lane whose offset is beyond the descriptor's size, and gives it zeros.
"""

from __future__ import annotations

from collections.abc import Sequence

from naiad.amd.architectures import Architecture
from naiad.amd.isa.intrinsics import GLOBAL, LOCAL, fetch, first_lane, perform, pointer
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import WINDOW_BYTES, Address, Regs
from naiad.gpu.ops import Copy
from naiad.ir import ops
from naiad.llvm.emitter import Reg, bits_of, const, type_text
from naiad.llvm.machine import llvm_release

#: The last word of a descriptor: plain 32-bit data, and on RDNA a check of the offset alone.
_CDNA_FORMAT, _RDNA_FORMAT = 0x00027000, 0x31027000
#: An instruction holds offsets below this.
_IMMEDIATE = 1 << 12
_VOLATILE = 1 << 31
_STREAMING = ", !nontemporal !{i32 1}"
_DESCRIPTOR = "ptr addrspace(8)"
SCOPES = {"cta": 'syncscope("workgroup") ', "gpu": 'syncscope("agent") ', "sys": ""}

#: Without these scopes LLVM waits for every direct copy before each read of LDS.
_SCOPE_NODES = """!2000000 = distinct !{!2000000}
!2000001 = distinct !{!2000001, !2000000}
!2000002 = distinct !{!2000002, !2000000}"""
_COPY_MARKS = ", !alias.scope !{!2000001}"
_READ_MARKS = ", !alias.scope !{!2000002}, !noalias !{!2000001}"
#: LLVM 20 still does, unless a read may overlap some copy. A ring's first one has arrived by then.
_FIRST_COPY_MARKS = ", !alias.scope !{!2000002}"


def buffer_operands(
    e: WordEmitter, chip: Architecture, at: Address, enabled: Reg | None
) -> list[Reg | int]:
    """The descriptor, the lane's offset, and the scalar offset."""
    assert at.window
    size = const(WINDOW_BYTES, "i32")
    if at.window.live:
        size = first_lane(e, e.select(at.window.live, size, 0))
    major = llvm_release()
    name = f"llvm.amdgcn.make.buffer.rsrc{'.p8' * (major >= 21)}.p1"
    base = pointer(e, GLOBAL, first_lane(e, at.window.start))
    size = e.resize(size, "i64" if major >= 22 else "i32")
    format = const(_CDNA_FORMAT if chip.is_cdna else _RDNA_FORMAT, "i32")
    descriptor = e.call(name, _DESCRIPTOR, 1, base, const(0, "i16"), size, format)
    offset = e.binary("add", at.base, at.offset - at.offset % _IMMEDIATE)
    if enabled:
        offset = e.select(enabled, offset, WINDOW_BYTES)
    return [descriptor, e.binary("add", offset, at.offset % _IMMEDIATE), 0]


def kept(e: WordEmitter, at: Address, enabled: Reg | None, words: Regs, other: Regs) -> Regs:
    """`words`, or `other` in the lanes that a buffer instruction has skipped."""
    assert at.window
    for condition in filter(None, (enabled, at.window.live)):
        words = [e.select(condition, word, fill) for word, fill in zip(words, other, strict=True)]
    return words


def _hints(chip: Architecture, op: ops.Load | ops.Store | Copy) -> tuple[bool, str]:
    """Whether the access is volatile, and its metadata. LLVM knows each chip's cache bits."""
    is_volatile = op.cache in (".cv", ".wt") or (isinstance(op, ops.Load) and op.volatile)
    streams = (
        op.cache == ".cs" or op.eviction == "evict_first" or (op.cache == ".cg" and chip.is_cdna)
    )
    return is_volatile, _STREAMING * (streams and not is_volatile)


def _bytes(types: Sequence[str]) -> int:
    return len(types) * bits_of(types[0]) // 8


def load(
    e: WordEmitter,
    chip: Architecture,
    op: ops.Load | ops.AtomicLoad,
    at: Address,
    enabled: Reg | None,
    other: Regs,
) -> Regs:
    model = other[0]._replace(lanes=len(other))
    scalar, lanes, size = model.scalar, model.lanes, _bytes([word.scalar for word in other])
    if isinstance(op, ops.AtomicLoad):
        ordering = "acquire" if op.ordering in ("acquire", "acq_rel") else "monotonic"
        kind, order, marks = "atomic ", f" {SCOPES[op.scope]}{ordering}", ""
    else:
        is_volatile, marks = _hints(chip, op)
        kind, order = "volatile " * is_volatile, ""
        if at.window:
            operands = *buffer_operands(e, chip, at, enabled), _VOLATILE * is_volatile
            name = f"raw.ptr.buffer.load.{model.suffix}"
            words = e.scatter(fetch(e, name, scalar, *operands, lanes=lanes, marks=marks))
            is_zero = all(word.known == 0 for word in other)
            return words if is_zero else kept(e, at, enabled, words, other)
    source = pointer(e, GLOBAL, at.base, at.offset)
    text = f"load {kind}{model.type}, {source}{order}, align {size}{marks}"
    (loaded,) = e.when(enabled, lambda: [e.effect(scalar, lanes, text)], [e.gather(other)])
    return e.scatter(loaded)


def store(
    e: WordEmitter, chip: Architecture, op: ops.Store, at: Address, enabled: Reg | None, words: Regs
) -> None:
    value, (is_volatile, marks) = e.gather(words), _hints(chip, op)
    if at.window:
        operands = *buffer_operands(e, chip, at, enabled), _VOLATILE * is_volatile
        perform(e, f"raw.ptr.buffer.store.{value.suffix}", value, *operands, marks=marks)
        return
    target, size = pointer(e, GLOBAL, at.base, at.offset), _bytes([word.scalar for word in words])
    text = f"store {'volatile ' * is_volatile}{value}, {target}, align {size}{marks}"
    e.when(enabled, lambda: e.do(text))


def load_shared(e: WordEmitter, at: Address, types: Sequence[str], beside_copies: bool) -> Regs:
    source, marks = pointer(e, LOCAL, at.base, at.offset), read_marks(e, beside_copies)
    text = f"load {type_text(types[0], len(types))}, {source}, align {_bytes(types)}{marks}"
    return e.scatter(e.effect(types[0], len(types), text))


def load_column(e: WordEmitter, at: Address, beside_copies: bool) -> Regs:
    source, marks = pointer(e, LOCAL, at.base, at.offset), read_marks(e, beside_copies)
    column = fetch(e, "ds.read.tr16.b64.v4i16", "i16", source, lanes=4, marks=marks)
    return e.scatter(e.reinterpret(column, "i32"))


def read_marks(e: WordEmitter, beside_copies: bool) -> str:
    if beside_copies:
        e.declarations["scopes"] = _SCOPE_NODES
    return _READ_MARKS * beside_copies


def store_shared(e: WordEmitter, at: Address, enabled: Reg | None, words: Regs) -> None:
    target, size = pointer(e, LOCAL, at.base, at.offset), _bytes([word.scalar for word in words])
    text = f"store {e.gather(words)}, {target}, align {size}"
    e.when(enabled, lambda: e.do(text))


def copy(
    e: WordEmitter,
    chip: Architecture,
    op: Copy,
    to: Address,
    source: Address,
    size: int,
    mask: Reg | None,
    is_first: bool,
) -> None:
    """Each lane's bytes land after those of the lane before it."""
    e.declarations["scopes"] = _SCOPE_NODES
    start = pointer(e, LOCAL, e.binary("add", first_lane(e, to.base), to.offset))
    scope = _FIRST_COPY_MARKS if is_first and llvm_release() < 21 else _COPY_MARKS
    marks = _hints(chip, op)[1] + scope
    if source.window:
        # An offset in the instruction would be added to the address in LDS too.
        whole = Address(e.binary("add", source.base, source.offset), 0, source.window)
        descriptor, *offsets = buffer_operands(e, chip, whole, mask)
        perform(e, "raw.ptr.buffer.load.lds", descriptor, start, size, *offsets, 0, 0, marks=marks)
        return
    address = pointer(e, GLOBAL, source.base, source.offset)
    e.branch(
        mask or const(1, "i1"),
        lambda: perform(e, "global.load.lds", address, start, size, 0, 0, marks=marks),
        lambda: store_shared(e, to, None, [const(0, "i32")] * (size // 4)),
    )
