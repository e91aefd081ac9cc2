"""A profiler's log. The first lane of each warp does that warp's work."""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Address, Regs
from naiad.gpu.layouts.linear import log2
from naiad.gpu.lowering.shared import shared_memory
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.ir import Function, Type, Value, logs
from naiad.ir.types import i64
from naiad.llvm.emitter import Reg

_WORD = i64.bytes


def place_logs(function: Function, shared_bytes: int) -> int:
    """Put the logs after the program's own shared memory, and give the total."""
    for op in function.body.ops:
        if type(op) is logs.Space:
            op.offset = shared_bytes + -shared_bytes % _WORD
            shared_bytes = op.offset + op.size
    return shared_bytes


def _leads(t: Thread, enabled: Reg) -> Reg:
    lane = t.e.binary("and", t.number, t.isa.warp_size - 1)
    return t.e.binary("and", t.e.compare("eq", lane, 0), enabled)


def _store_far(t: Thread, pointer: Value, address: Reg, enabled: Reg | None, words: Regs) -> None:
    t.isa.store(t.e, gpu.Store(pointer, Value(Type(i64))), Address(address), enabled, words)


@lowers(logs.Warp)
def _warp(t: Thread, op: logs.Warp) -> Tile:
    return {0: t.e.binary("lshr", t.number, log2(t.isa.warp_size))}


@lowers(logs.Space)
def _space(t: Thread, op: logs.Space) -> Tile:
    return {0: t.e.resize(t.e.binary("add", shared_memory(t), op.offset), "i64")}


@lowers(logs.Write)
def _write(t: Thread, op: logs.Write) -> None:
    address, enabled = t.scalar(op.address), _leads(t, t.scalar(op.enabled))
    words = [t.scalar(op.word)]
    if op.address.element.is_pointer:
        _store_far(t, op.address, address, enabled, words)
    else:
        t.isa.store_shared(t.e, Address(t.e.resize(address, "i32")), enabled, words)


@lowers(logs.Copy)
def _copy(t: Thread, op: logs.Copy) -> None:
    e, source = t.e, t.e.resize(t.scalar(op.source), "i32")
    size = e.binary("mul", t.scalar(op.count), _WORD)

    def word(offset: Reg, _: Regs) -> None:
        words = t.isa.load_shared(e, Address(e.binary("add", source, offset)), ["i64"])
        target = e.binary("add", t.scalar(op.target), e.resize(offset, "i64"))
        _store_far(t, op.target, target, None, words)

    e.branch(_leads(t, e.compare("sgt", size, 0)), lambda: e.loop(0, size, _WORD, word))


@lowers(logs.Fence)
def _fence(t: Thread, op: logs.Fence) -> None:
    t.isa.pin_schedule(t.e)
