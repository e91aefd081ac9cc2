"""Accesses outside an argument's storage touch no memory."""

import inspect
import warnings

import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.errors import OutOfBoundsError, OutOfBoundsWarning

from .checks import filled, same, tensor

pytestmark = pytest.mark.catches_faults

GUARD = 4096


class Guarded:
    """An int32 tensor whose storage lies in the middle of memory that must not change."""

    def __init__(self, length, value=0):
        self._memory = np.full(length + 2 * GUARD, -77, np.int32)
        self.tensor = torch.from_numpy(self._memory[GUARD:-GUARD]).fill_(value)

    def is_intact(self):
        return (self._memory[:GUARD] == -77).all() and (self._memory[-GUARD:] == -77).all()


@naiad.jit
def fill(target, start, N: tl.constexpr):
    tl.store(target + start + tl.program_id(0) * N + tl.arange(0, N), 1)


@pytest.mark.parametrize("start", [1, -1, 64, -64, 3000, 2**31 - 64, -(2**40)])
def test_a_store_outside_raises_and_the_process_goes_on(start):
    guarded = Guarded(64)
    with pytest.raises(OutOfBoundsError):
        fill[(1,)](guarded.tensor, start, 64)
    assert guarded.is_intact()
    fill[(1,)](guarded.tensor, 0, 64)
    same(guarded.tensor, [1] * 64)


def test_the_error_gives_the_line_the_program_and_the_argument():
    with pytest.raises(OutOfBoundsError) as caught:
        fill[(4,)](Guarded(60).tensor, 0, 16)
    line = inspect.getsourcelines(fill.fn)[1] + 2
    for part in f"test_bounds.py:{line}:", "tl.store(target + start", "(3, 0, 0)", "target":
        assert part in str(caught.value)


@naiad.jit
def advanced(pointer):
    return pointer + 8


@naiad.jit
def reach(target, other, indices, trips, WAY: tl.constexpr):
    """Write just past the 16 elements of `target`, having lost sight of it in some way."""
    i = tl.arange(0, 16)
    if WAY == "scalar":
        tl.store(target + 16, 1)
    elif WAY == "scatter":
        tl.store(target + tl.load(indices + i), 1)
    elif WAY == "rows":
        tl.store(target + tl.arange(0, 2)[:, None] * 12 + tl.arange(0, 8)[None, :], 1)
    elif WAY == "mask":
        tl.store(target + tl.arange(0, 32), 1, mask=tl.arange(0, 32) < 15 + trips)
    elif WAY == "cast":
        tl.store(target.to(tl.pointer_type(tl.int64)) + i, 1)
    elif WAY == "where":
        tl.store(tl.where(i < 8, other, target) + i + 1, 1)
    elif WAY == "branch":
        chosen = other
        if trips > 0:
            chosen = target
        tl.store(chosen + i + 1, 1)
    elif WAY == "loop":
        cells = target + i
        for _ in range(trips):
            tl.store(cells, 1)
            cells += 16
    elif WAY == "call":
        tl.store(advanced(target) + i, 1)
    elif WAY == "atomic":
        tl.atomic_add(target + i + 1, 1)
    elif WAY == "compare and swap":
        tl.atomic_cas(target + 16, -77, 1)


@pytest.mark.parametrize(
    "way",
    "scalar,scatter,rows,mask,cast,where,branch,loop,call,atomic,compare and swap".split(","),  # noqa: SIM905
)
def test_a_pointer_keeps_its_bounds(way):
    guarded, indices = Guarded(16), tensor([*range(7), 16, *range(8)], torch.int32)
    with pytest.raises(OutOfBoundsError, match="target"):
        reach[(1,)](guarded.tensor, filled(64, 0, torch.int32), indices, 2, way)
    assert guarded.is_intact()


def test_masked_lanes_may_point_anywhere():
    @naiad.jit
    def sparse(x):
        i = tl.arange(0, 16)
        cells = x + tl.where(i < 4, i, i.to(tl.int64) * 2**40)
        tl.store(cells, tl.load(cells, mask=i < 4) + 1, mask=i < 4)

    x = filled(4, 1, torch.int32)
    with warnings.catch_warnings(action="error"):
        sparse[(1,)](x)
    same(x, [2] * 4)


def test_a_view_may_reach_the_rest_of_its_storage():
    x = filled(32, 0, torch.int32)
    fill[(1,)](x[8:10], -8, 32)
    same(x, [1] * 32)


def test_an_empty_tensor_has_nowhere_to_store():
    with pytest.raises(OutOfBoundsError):
        fill[(1,)](filled(0, 0, torch.int32), 0, 1)


def over_reader():
    @naiad.jit
    def over_read(source, out):
        i = tl.arange(0, 32)
        tl.store(out + i, tl.load(source + i - 4))

    return over_read


def test_a_load_outside_gives_zero_and_warns_once():
    kernel, source, out = over_reader(), Guarded(20, 5).tensor, filled(32, -1, torch.int32)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            kernel[(4,)](source, out)
    same(out, [0] * 4 + [5] * 20 + [0] * 8)
    assert [warning.category for warning in caught] == [OutOfBoundsWarning]
    assert "tl.load(source + i - 4)" in str(caught[0].message)


def test_the_sanitizer_makes_that_load_an_error():
    with knobs.compilation.scope(), pytest.raises(OutOfBoundsError, match="source"):
        knobs.compilation.enable_asan = True
        over_reader()[(1,)](Guarded(20).tensor, filled(32, 0, torch.int32))


@pytest.mark.needs_compiler
def test_an_unused_load_is_removed():
    @naiad.jit
    def peek(x):
        tl.load(x + 1000)
        tl.store(x, 1)

    x = filled(1, 0, torch.int32)
    with warnings.catch_warnings(action="error"):
        peek[(1,)](x)
    same(x, [1])


def test_a_pointer_made_from_an_integer_is_unchecked_and_may_overlap():
    @naiad.jit
    def indirect(addresses, x):
        before = tl.load(x)
        tl.store(tl.load(addresses).to(tl.pointer_type(tl.int32)), 9)
        tl.store(x + 1, before * 10 + tl.load(x))

    x = filled(2, 4, torch.int32)
    indirect[(1,)](tensor([x.data_ptr()], torch.int64), x)
    same(x, [9, 49])
