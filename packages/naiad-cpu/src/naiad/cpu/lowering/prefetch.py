"""Prefetches the tiles that `planning.lookahead` has chosen.

Each such access guesses that its next tile is as far from this one as this one was from the last.
That holds however a kernel computes its pointers, and a wrong guess changes no result. The guess is
kept in the arena, so it passes from one program of a thread to the next.
"""

from __future__ import annotations

from collections.abc import Mapping

from naiad.cpu.lowering.buffers import Index, advance
from naiad.cpu.lowering.context import Context
from naiad.ir import Op, Value, ops
from naiad.llvm.emitter import Reg, const
from naiad.llvm.expressions import Expr, where

_LINE = 64
# More than this for each block of a product would crowd out its own loads.
_MOST_LINES_AT_ONCE = 8
# The hardware's own prefetcher stops at the end of each page.
_STREAM_AHEAD = 4096
_FIRST_LEVEL, _SECOND_LEVEL = 3, 2  # As `llvm.prefetch` numbers them.
# The words that an access remembers. A tile lies in contiguous runs of 2**_RUN_BITS lines.
_LAST, _NEXT, _RUN_STRIDE, _RUN_BITS = range(4)


def _recall(cx: Context, access: Op, word: int) -> Expr:
    return Expr(cx.e, cx.e.effect("i64", 1, f"load i64, {cx.lasting_word(access, word)}"))


def _fetch(cx: Context, address: Expr, lines: int, level: int = _SECOND_LEVEL) -> None:
    start = address.cast("inttoptr", "ptr").reg
    for_reading, into, data = (const(flag, "i32") for flag in (0, level, 1))
    for line in range(lines):
        arguments = advance(cx.e, start, line * _LINE), for_reading, into, data
        cx.e.do(cx.e.call_text("llvm.prefetch.p0", "void", arguments))


def read_ahead(cx: Context, tile: Value, index: Index) -> None:
    """Fetch beyond this read of `tile`, if it is a stream. The next program's row follows it."""
    if tile in cx.plan.streams and (lines := index.lanes * tile.element.bytes // _LINE):
        here = Expr(cx.e, cx.buffers[tile].address(cx.e, index)).cast("ptrtoint", "i64")
        _fetch(cx, here + _STREAM_AHEAD, lines, _FIRST_LEVEL)


def guess_next(cx: Context, access: ops.Access, address: Expr, strides: Mapping[int, Expr]) -> None:
    """Note where this tile is, if anything prefetches for the access."""
    if access not in cx.prefetched:
        return
    words = {_LAST: address, _NEXT: address + address - _recall(cx, access, _LAST)}
    if len(strides) == 2:
        size, shape = access.accessed_type().element.bytes, access.pointer.shape
        (down, row_stride), (across, column_stride) = strides.items()
        bits = [max(shape[axis] * size // _LINE, 1).bit_length() - 1 for axis in (across, down)]
        by_rows = column_stride.equals(size)
        words[_RUN_STRIDE] = where(by_rows, row_stride, column_stride)
        words[_RUN_BITS] = where(by_rows, address.like(bits[0]), bits[1])
    for word, value in words.items():
        cx.e.do(f"store {value.reg}, {cx.lasting_word(access, word)}")


class Prefetcher:
    """Fetches for one op. Make it before that op's loops."""

    def __init__(self, cx: Context, host: Op) -> None:
        self.cx = cx
        words = (_NEXT, _RUN_STRIDE, _RUN_BITS)
        self.tiles = [
            (access.accessed_type(), [_recall(cx, access, word) for word in words])
            for access in cx.plan.prefetches.get(host, ())
        ]

    def in_step(self, index: Index) -> None:
        """Fetch the part of each row that lies at `index`."""
        if index.axis is None:
            return
        for tile, (address, _, _) in self.tiles:
            size = tile.element.bytes
            offset = Expr(self.cx.e, index.at[index.axis]) * size
            _fetch(self.cx, address + offset, max(index.lanes * size // _LINE, 1))

    def share(self, part: Reg, parts: int) -> None:
        """Fetch one of `parts` shares of each tile."""
        for tile, (address, run_stride, run_bits) in self.tiles:
            lines = max(tile.size * tile.element.bytes // _LINE, 1)
            share = min(1 << ((lines - 1) // parts).bit_length(), _MOST_LINES_AT_ONCE)
            line = (Expr(self.cx.e, part) * share).at_most(max(lines - share, 0))
            run = line >> run_bits
            _fetch(self.cx, address + run * run_stride + (line - (run << run_bits)) * _LINE, share)
