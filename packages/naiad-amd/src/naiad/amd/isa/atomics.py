"""Atomics. Those of a tile are relaxed, and share one fence on each side.

What a chip lacks, such as an update of one byte, LLVM turns into a loop around compare-and-swap.
"""

from __future__ import annotations

from naiad.amd.architectures import Architecture
from naiad.amd.isa.intrinsics import GLOBAL, fetch, pointer
from naiad.amd.isa.memory import SCOPES, buffer_operands, kept
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Address, Regs
from naiad.ir import Element, ops
from naiad.ir.types import bf16, f16, f32, f64, i1
from naiad.llvm.emitter import Reg, bits_of, const

_FLOATS: dict[Element, str] = {f16: "half", bf16: "bfloat", f32: "float", f64: "double"}
#: Within one GPU, memory is taken to be its own. LLVM otherwise avoids most atomic instructions.
_OWN_MEMORY = ", !amdgpu.no.fine.grained.memory !{}, !amdgpu.ignore.denormal.mode !{}"
#: RDNA 4 states an instruction's scope in its cache bits.
_DEVICE_SCOPE = 16


def width(op: ops.AtomicUpdate) -> int:
    element = op.value.element
    if op.kind == "xchg" or not element.is_float:
        return int(element is not i1)
    return 0 if op.kind != "add" or element not in _FLOATS else 2 if element.bits == 16 else 1


def has_buffer_form(chip: Architecture, op: ops.AtomicUpdate) -> bool:
    element = op.value.element
    if op.scope == "sys" or element.bits < 32 or not width(op):
        return False
    return op.kind == "xchg" or element is not f64 or chip.is_cdna


def fence(e: WordEmitter, op: ops.Atomic, side: str) -> None:
    if op.ordering in (side, "acq_rel"):
        e.do(f"fence {SCOPES[op.scope]}{side}")


def update(
    e: WordEmitter,
    chip: Architecture,
    op: ops.AtomicUpdate,
    at: Address,
    enabled: Reg | None,
    words: Regs,
) -> Regs:
    (word,), element, kind = words, op.value.element, str(op.kind)
    value, zero = word, [const(0, word.scalar)]
    if kind == "add" and element.is_float:
        kind, value = "fadd", e.reinterpret(word, _FLOATS[element])
    elif kind in ("min", "max") and not element.is_signed:
        kind = f"u{kind}"
    if at.window:
        name = {"xchg": "swap", "min": "smin", "max": "smax"}.get(kind, kind)
        operands = *buffer_operands(e, chip, at, enabled), _DEVICE_SCOPE * (chip.family == "rdna4")
        old = fetch(
            e, f"raw.ptr.buffer.atomic.{name}.{value.suffix}", value.scalar, value, *operands
        )
        return kept(e, at, enabled, [e.reinterpret(old, word.scalar)], zero)
    target, size = pointer(e, GLOBAL, at.base, at.offset), bits_of(word.scalar) // 8
    text = f"atomicrmw {kind} {target}, {value} {SCOPES[op.scope]}monotonic, align {size}"
    text += _OWN_MEMORY * (op.scope != "sys")

    def run() -> Regs:
        return [e.reinterpret(e.effect(value.scalar, value.lanes, text), word.scalar)]

    return e.when(enabled, run, zero)


def compare_swap(
    e: WordEmitter, op: ops.Atomic, at: Address, enabled: Reg | None, old: Reg, new: Reg
) -> Reg:
    target, size = pointer(e, GLOBAL, at.base, at.offset), bits_of(old.scalar) // 8
    text = f"cmpxchg {target}, {old}, {new} {SCOPES[op.scope]}monotonic monotonic, align {size}"

    def run() -> Regs:
        pair = e.effect(f"{{{old.scalar}, i1}}", 1, text)
        return [e.effect(old.scalar, 1, f"extractvalue {pair}, 0")]

    return e.when(enabled, run, [const(0, old.scalar)])[0]
