"""The cost for each element of a 96-wide tile, beside that of a 128-wide one."""

from collections.abc import Callable, Iterator
from functools import partial
from timeit import Timer

import torch

import naiad
from bench.cases import Case, Result, Settings, TimeAtMost
from bench.timing import interleave

_WIDTHS = 96, 128
#: Both widths divide these.
_SIDE, _ELEMENTS = 1152, 32 * 384 * 48

_ROWS = """
def rows(x, out, WIDTH: tl.constexpr):
    row = tl.program_id(0) * 32 + tl.arange(0, 32)
    offsets = row[:, None] * WIDTH + tl.arange(0, WIDTH)
    x = tl.load(x + offsets)
    tl.store(out + offsets, {})
"""
_PRODUCT = """
def product(a, b, out, side, WIDTH: tl.constexpr):
    rows = tl.program_id(1) * 128 + tl.arange(0, 128)
    columns = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    total = tl.zeros((128, WIDTH), tl.float32)
    for start in range(0, side, 64):
        depth = start + tl.arange(0, 64)
        left = tl.load(a + rows[:, None] * side + depth)
        total = tl.dot(left, tl.load(b + depth[:, None] * side + columns), total)
    tl.store(out + rows[:, None] * side + columns, total)
"""
_ROW_WORK: dict[str, tuple[str, Callable[[torch.Tensor], torch.Tensor]]] = {
    "x * 2 + 1": ("x * 2 + 1", lambda x: x * 2 + 1),
    "softmax": ("tl.softmax(x, 1)", lambda x: x.softmax(1)),
}


def cases() -> Iterator[Case]:
    for name in _ROW_WORK:
        yield Case(f"96-wide tile, {name}", TimeAtMost(1), partial(_compare, partial(_rows, name)))
    yield Case("96-wide tile, matmul", TimeAtMost(1), partial(_compare, _product))


def _rows(name: str) -> Iterator[Callable[[], object]]:
    (text, exact), both = _ROW_WORK[name], (torch.randn(_ELEMENTS), torch.empty(_ELEMENTS))
    for width in _WIDTHS:
        x, out = (flat.view(-1, width) for flat in both)
        launch = partial(naiad.jit_source(_ROWS.format(text))[(len(x) // 32,)], x, out, width)
        out.zero_()
        launch()
        torch.testing.assert_close(out, exact(x))
        yield launch


def _product() -> Iterator[Callable[[], object]]:
    a, b, out = torch.randint(-3, 4, (3, _SIDE, _SIDE)).float()
    for width in _WIDTHS:
        kernel = naiad.jit_source(_PRODUCT)[_SIDE // width, _SIDE // 128]
        launch = partial(kernel, a, b, out, _SIDE, width)
        out.zero_()
        launch()
        torch.testing.assert_close(out, a @ b)
        yield launch


def _compare(launches: Callable[[], Iterator[Callable[[], object]]], settings: Settings) -> Result:
    """Both launches do the same work, in the same memory: where it lies can change a time by 10%."""
    narrow, wide = interleave(list(map(Timer, launches())), settings.seconds)
    return Result(narrow, wide, "for 128-wide")
