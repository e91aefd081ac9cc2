"""Prefetches the tiles that `planning.lookahead` has chosen.

Each such access guesses that its next tile is as far from this one as this one was from the last.
That holds however a kernel computes its pointers, and a wrong guess changes no result. The guess is
kept in the arena, so it passes from one program of a thread to the next.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from naiad.cpu.lowering.arena import CACHE_LINE
from naiad.cpu.lowering.buffers import Index, advance
from naiad.cpu.lowering.context import ARENA, Context
from naiad.ir import Op, Type, Value, ops
from naiad.ir.addresses.views import long_axes
from naiad.llvm.emitter import Reg, const
from naiad.llvm.expressions import Expr, where

# More walks than this in one block of a product would crowd out its own loads.
_MOST_WALKS = 2
# The hardware's own prefetcher stops at the end of each page.
_STREAM_AHEAD = 4096
_FIRST_LEVEL, _SECOND_LEVEL = 3, 2  # As `llvm.prefetch` numbers them.
# The words that an access remembers. A tile lies in contiguous runs.
_LAST, _NEXT, _RUN_STRIDE, _RUN_LINES, _RUNS = range(5)


def _recall(cx: Context, access: Op, word: int) -> Expr:
    return Expr(cx.e, cx.e.effect("i64", 1, f"load i64, {cx.lasting_word(access, word)}"))


def _fetch(cx: Context, address: Expr, lines: int, level: int = _SECOND_LEVEL) -> None:
    start = address.cast("inttoptr", "ptr").reg
    for_reading, into, data = (const(flag, "i32") for flag in (0, level, 1))
    for line in range(lines):
        arguments = advance(cx.e, start, line * CACHE_LINE), for_reading, into, data
        cx.e.do(cx.e.call_text("llvm.prefetch.p0", "void", arguments))


def read_ahead(cx: Context, tile: Value, index: Index) -> None:
    """Fetch beyond this read of `tile`, if it is a stream. The next program's row follows it."""
    if tile in cx.plan.streams and (lines := index.lanes * tile.element.bytes // CACHE_LINE):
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
        rows, columns = address.like(shape[down]), address.like(shape[across])
        by_rows = column_stride.equals(size)
        words[_RUN_STRIDE] = where(by_rows, row_stride, column_stride)
        words[_RUNS] = where(by_rows, rows, columns)
        # A run that starts inside a line ends inside one more.
        straddles = ((address | words[_RUN_STRIDE]) & CACHE_LINE - 1).differs(0)
        lines = (
            where(by_rows, columns, rows) * size + (CACHE_LINE - 1) >> CACHE_LINE.bit_length() - 1
        )
        words[_RUN_LINES] = lines + straddles.resize(64)
    for word, value in words.items():
        cx.e.do(f"store {value.reg}, {cx.lasting_word(access, word)}")


class Prefetcher:
    """Fetches for one op. Make it before that op's loops."""

    def __init__(self, cx: Context, host: Op) -> None:
        self.cx = cx
        words = (_NEXT, _RUN_STRIDE, _RUN_LINES, _RUNS)
        self.tiles = [
            (access.accessed_type(), [_recall(cx, access, word) for word in words])
            for access in cx.plan.prefetches.get(host, ())
        ]

    def in_step(self, index: Index) -> None:
        """Fetch the part of each row that lies at `index`."""
        if index.axis is None:
            return
        for tile, (address, *_) in self.tiles:
            size = tile.element.bytes
            offset = Expr(self.cx.e, index.at[index.axis]) * size
            _fetch(self.cx, address + offset, max(index.lanes * size // CACHE_LINE, 1))

    def share(self, part: Expr, parts: int, steps: int) -> Callable[[Reg], None]:
        """Give what fetches one of `parts` shares of the tiles, in a loop of `steps` steps.

        A walk takes the same line of each of `steps` runs, so it costs one addition for each.
        """
        needed = sum(_walks(tile, steps) for tile, _ in self.tiles)
        together = min(-(-needed // parts), _MOST_WALKS)
        walks = [self._walk(part * together + k, steps) for k in range(together)]

        def fetch(step: Reg) -> None:
            for start, stride in walks:
                _fetch(self.cx, start + stride * Expr(self.cx.e, step), 1)

        return fetch

    def _walk(self, number: Expr, steps: int) -> tuple[Expr, Expr]:
        """The start and the stride of a walk. Those past the last one stay in the arena."""
        start, stride = Expr(self.cx.e, ARENA).cast("ptrtoint", "i64"), number.like(0)
        for _, (address, run_stride, lines, runs) in self.tiles:
            count = (runs + (steps - 1)).binary("udiv", steps) * lines
            band = number.binary("udiv", lines.at_least(1))
            first = address + band * steps * run_stride + (number - band * lines) * CACHE_LINE
            is_here = number.compare("ult", count)
            start, stride = where(is_here, first, start), where(is_here, run_stride, stride)
            number -= count
        return start, stride


def _walks(tile: Type, steps: int) -> int:
    """How many cover a tile whose rows are aligned runs."""
    rows, columns = (tile.shape[axis] for axis in long_axes(tile.shape))
    return -(-rows // steps) * -(-columns * tile.element.bytes // CACHE_LINE)
