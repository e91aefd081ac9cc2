"""Global memory: loads, stores, atomics and asynchronous copies."""

from __future__ import annotations

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Address, Regs
from naiad.gpu.ops import Copy
from naiad.ir import ops
from naiad.ir.types import bf16, f16, f32, f64
from naiad.llvm.emitter import Reg, const
from naiad.nvidia.isa.ptx import compute, instruction, vector_suffix


def _policy(e: WordEmitter, eviction: ops.Eviction) -> tuple[str, list[Reg]]:
    """The qualifier and the operand that pass an eviction hint to the L2 cache."""
    if not eviction:
        return "", []
    policy = compute(e, f"createpolicy.fractional.L2::{eviction}.b64", "i64", "1.0")
    return ".L2::cache_hint", [policy]


def _hints(e: WordEmitter, op: ops.Load | ops.Store) -> tuple[str, list[Reg]]:
    """An instruction takes either a cache operator or a priority for L1."""
    qualifier, policy = _policy(e, op.eviction)
    return (op.cache or (op.eviction and f".L1::{op.eviction}")) + qualifier, policy


def load(
    e: WordEmitter, op: ops.Load | ops.AtomicLoad, at: Address, enabled: Reg | None, other: Regs
) -> Regs:
    types, policy = [word.scalar for word in other], list[Reg]()
    if isinstance(op, ops.AtomicLoad):
        ordering = "acquire" if op.ordering in ("acquire", "acq_rel") else "relaxed"
        opcode = f"ld.{ordering}.{op.scope}.global"
    elif op.volatile:
        opcode = "ld.volatile.global"
    else:
        hints, policy = _hints(e, op)
        opcode = f"ld.global{hints}"
    opcode += vector_suffix(types)
    return instruction(e, opcode, at, *policy, results=types, enabled=enabled, otherwise=other)


def store(e: WordEmitter, op: ops.Store, at: Address, enabled: Reg | None, words: Regs) -> None:
    hints, policy = _hints(e, op)
    opcode = f"st.global{hints}{vector_suffix([word.scalar for word in words])}"
    instruction(e, opcode, at, list(words), *policy, enabled=enabled)


def atomic_width(op: ops.AtomicUpdate, capability: int) -> int:
    element = op.value.element
    if op.kind == "xchg" or not element.is_float:
        return int(element.bits >= 32)
    if op.kind != "add":
        return 0
    if capability >= 90 and element in (f32, f16, bf16):
        return 128 // element.bits
    return 2 if element is f16 else int(element in (f32, f64))


def atomic(
    e: WordEmitter,
    op: ops.AtomicUpdate,
    at: Address,
    enabled: Reg | None,
    words: Regs,
    returns: bool,
) -> Regs:
    element, types = op.value.element, [word.scalar for word in words]
    vector = f".v{len(words)}" if len(words) > 1 else ""
    if op.kind in ("xchg", "and", "or", "xor"):
        operation = f"{'exch' if op.kind == 'xchg' else op.kind}.b{element.bits}"
    elif element.is_integer:
        signed = element.is_signed and op.kind != "add"
        operation = f"{op.kind}.{'s' if signed else 'u'}{element.bits}"
    elif element.bits == 16:
        operation = f"add.noftz{vector}.{element}{'x2' if types[0] == 'i32' else ''}"
    else:
        operation = f"add{vector}.{element}"
    qualified = f"global.{op.scope}.{op.ordering}.{operation}"
    if not returns and op.kind != "xchg" and op.ordering in ("relaxed", "release"):
        return instruction(e, f"red.{qualified}", at, list(words), enabled=enabled)
    zeros = [const(0, type) for type in types]
    return instruction(
        e, f"atom.{qualified}", at, list(words), results=types, enabled=enabled, otherwise=zeros
    )


def compare_swap(
    e: WordEmitter, op: ops.Atomic, at: Address, enabled: Reg | None, old: Reg, new: Reg
) -> Reg:
    opcode = f"atom.global.{op.ordering}.{op.scope}.cas{vector_suffix([old.scalar])}"
    zero = [const(0, old.scalar)]
    return instruction(
        e, opcode, at, old, new, results=[old.scalar], enabled=enabled, otherwise=zero
    )[0]


def copy(
    e: WordEmitter,
    op: Copy,
    to: Address,
    source: Address,
    size: int,
    enabled: Reg | None,
    mask: Reg | None,
) -> None:
    # Only a copy of 16 bytes can bypass L1.
    level = "cg" if size == 16 and op.cache != ".ca" else "ca"
    hint, policy = _policy(e, op.eviction)
    limit = [e.select(mask, const(size, "i32"), 0)] if mask else []
    prefetch = ".L2::128B" if op.nearby * op.element_bytes >= 128 else ""
    opcode = f"cp.async.{level}.shared.global{hint}{prefetch}"
    instruction(e, opcode, to, source, str(size), *limit, *policy, enabled=enabled)
