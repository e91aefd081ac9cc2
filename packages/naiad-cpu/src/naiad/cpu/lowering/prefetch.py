"""Fetches the tiles that a load will want next, while arithmetic keeps the processor busy.

The processor's own prefetcher follows lines within a page, and so sees little of a tile whose rows
are far apart. Here each load guesses that its next tile is as far from this one as this one was from
the last. That holds however a loop computes its pointers, and a wrong guess changes no result.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from naiad.cpu.lowering.buffers import advance
from naiad.ir import ops
from naiad.llvm.emitter import Reg, const
from naiad.llvm.expressions import Expr, where

if TYPE_CHECKING:
    from naiad.cpu.lowering.context import Context
    from naiad.cpu.lowering.guards import MeasuredBox

_LINE = 64
# More than this for each block of a product would crowd out its own loads.
_MOST_LINES_AT_ONCE = 8


class Stream(NamedTuple):
    """A tile to come: `lines` cache lines, in contiguous runs of `2**run_bits` lines each."""

    load: ops.Load
    address: Expr
    run_stride: Expr
    run_bits: Expr
    lines: int


def note_stream(cx: Context, load: ops.Load, address: Expr, box: MeasuredBox) -> None:
    """Offer the load's next tile to a later product in the same loop."""
    timeline = cx.plan.timeline
    region, size = timeline.regions[cx.now], load.result.element.bytes
    if len(box.sizes) != 2 or not timeline.loops[cx.now] or region not in cx.plan.multiplying:
        return
    e, memory = cx.e, cx.lasting_word()
    previous = Expr(e, e.effect("i64", 1, f"load i64, {memory}"))
    e.do(f"store {address.reg}, {memory}")
    (down, row_stride), (across, column_stride) = box.strides.items()
    by_rows = column_stride.equals(size)
    bits = [
        max(load.result.shape[axis] * size // _LINE, 1).bit_length() - 1 for axis in (across, down)
    ]
    run_bits = where(by_rows, box.number(bits[0]), bits[1])
    run_stride = where(by_rows, row_stride, column_stride)
    lines = load.result.type.size * size // _LINE
    cx.streams.append(Stream(load, address + address - previous, run_stride, run_bits, lines))


def take_streams(cx: Context) -> list[Stream]:
    timeline = cx.plan.timeline
    here = [
        s for s in cx.streams if timeline.regions[timeline.time[s.load]] is timeline.regions[cx.now]
    ]
    cx.streams = [stream for stream in cx.streams if all(stream is not s for s in here)]
    return here


def prefetch_share(cx: Context, streams: list[Stream], part: Expr, parts: int) -> None:
    """Fetch one of `parts` shares of each stream into the second-level cache."""
    for stream in streams:
        share = min(1 << (max(stream.lines - 1, 0) // parts).bit_length(), _MOST_LINES_AT_ONCE)
        line = (part * share).at_most(max(stream.lines - share, 0))
        run = line >> stream.run_bits
        start = stream.address + run * stream.run_stride + (line - (run << stream.run_bits)) * _LINE
        for offset in range(share):
            prefetch(cx, advance(cx.e, start.cast("inttoptr", "ptr").reg, offset * _LINE), 2)


def prefetch(cx: Context, pointer: Reg, locality: int) -> None:
    flags = const(0, "i32"), const(locality, "i32"), const(1, "i32")
    cx.e.do(cx.e.call_text("llvm.prefetch.p0", "void", [pointer, *flags]))
