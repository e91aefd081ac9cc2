"""A profiler's log. Near and far addresses are the same here."""

import sys

from naiad.cpu.lowering.buffers import advance
from naiad.cpu.lowering.context import ARENA, Context, lower
from naiad.ir import Value, logs
from naiad.llvm.emitter import Reg, Values, const


def _pointer(cx: Context, address: Value) -> Reg:
    return cx.e.cast("inttoptr", cx.scalars[address], "ptr")


@lower.register
def _warp(op: logs.Warp, cx: Context) -> None:
    cx.scalars[op.result] = const(0, "i32")


@lower.register
def _space(op: logs.Space, cx: Context) -> None:
    start = advance(cx.e, ARENA, cx.arena.allocate(op.size, sys.maxsize))
    cx.scalars[op.result] = cx.e.cast("ptrtoint", start, "i64")


@lower.register
def _write(op: logs.Write, cx: Context) -> None:
    store = f"store {cx.scalars[op.word]}, {_pointer(cx, op.address)}"
    cx.e.branch(cx.scalars[op.enabled], lambda: cx.e.do(store), likely=True)


@lower.register
def _copy(op: logs.Copy, cx: Context) -> None:
    e, source, target = cx.e, _pointer(cx, op.source), _pointer(cx, op.target)
    size = e.binary("mul", e.cast("sext", cx.scalars[op.count], "i64"), 8)

    def word(offset: Reg, _: Values) -> None:
        loaded = e.effect("i64", 1, f"load i64, {advance(e, source, offset)}")
        e.do(f"store {loaded}, {advance(e, target, offset)}")

    e.branch(e.compare("sgt", size, 0), lambda: e.loop(0, size, 8, word))


@lower.register
def _fence(op: logs.Fence, cx: Context) -> None:
    if cx.features.is_x86:
        cx.e.do(cx.e.call_text("llvm.x86.sse2.lfence", "void", ()))
    else:
        cx.e.do(cx.e.call_text("llvm.aarch64.isb", "void", [const(15, "i32")]))
