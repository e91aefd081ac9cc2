"""Ops through which a program sees its launch and speaks to its user."""

from naiad.cpu.abi import Fault, ThreadWord
from naiad.cpu.lowering.buffers import Index
from naiad.cpu.lowering.context import THREAD, Context, lower
from naiad.cpu.preparing.origins import UNCHECKED
from naiad.ir import ops
from naiad.llvm.emitter import const


@lower.register
def _grid_query(op: ops.GridQuery, cx: Context) -> None:
    first = ThreadWord.PROGRAM if type(op) is ops.ProgramId else ThreadWord.GRID
    cx.scalars[op.result] = cx.word(THREAD, first + op.axis, "i32")


@lower.register
def _clock(op: ops.Clock, cx: Context) -> None:
    cx.scalars[op.result] = cx.e.effect(
        "i64", 1, cx.e.call_text("llvm.readcyclecounter", "i64", ())
    )


@lower.register
def _print(op: ops.Print, cx: Context) -> None:
    addresses = []
    for value in op.values:
        buffer = cx.buffers[value] if value.shape else cx.scratch(value.type)
        if not value.shape:
            buffer.write(cx.e, Index(), cx.scalars[value])
        addresses.append(buffer.base)
    cx.serve(ThreadWord.PRINT, cx.site(op), cx.record(addresses), const(len(addresses)))


@lower.register
def _assert(op: ops.Assert, cx: Context) -> None:
    report = const(Fault.ASSERTION), cx.site(op), const(UNCHECKED), const(0)
    failed = cx.e.binary("xor", cx.scalars[op.condition], 1)
    cx.e.branch(failed, lambda: cx.serve(ThreadWord.FAULT, *report), likely=False)
