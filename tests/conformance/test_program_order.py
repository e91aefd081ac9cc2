"""Within a program, memory is accessed in the order written, a whole tile at a time."""

import pytest
import torch

import naiad
import naiad.language as tl

from .checks import filled, same

sizes = pytest.mark.parametrize("n", [8, 2048])


@sizes
def test_a_load_sees_what_other_lanes_stored_before_it(n):
    @naiad.jit
    def mirror(scratch, out, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(scratch + i, i)
        tl.store(out + i, tl.load(scratch + N - 1 - i))

    out = filled(n, -1, torch.int32)
    mirror[(1,)](filled(n, -1, torch.int32), out, n)
    same(out, torch.arange(n).flip(0))


@sizes
def test_a_tile_is_reversed_in_place(n):
    @naiad.jit
    def reverse(x, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(x + N - 1 - i, tl.load(x + i))

    x = torch.arange(n)
    reverse[(1,)](x, n)
    same(x, torch.arange(n).flip(0))


def test_a_tile_is_transposed_in_place():
    @naiad.jit
    def transpose(x):
        i = tl.arange(0, 64)
        cells = x + i[:, None] * 64 + i[None, :]
        tl.store(cells, tl.load(cells).T)

    x = torch.randn(64, 64)
    want = x.T.clone()
    transpose[(1,)](x)
    same(x, want)


@sizes
def test_code_for_separate_arguments_is_not_reused_for_overlapping_ones(n):
    @naiad.jit
    def move(source, target, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(target + i, tl.load(source + i))

    move[(1,)](torch.arange(n), filled(n, 0, torch.int64), n)
    for shift in (1, 2, 5):
        x = torch.arange(n + shift)
        move[(1,)](x, x[shift:], n)
        same(x, [*range(shift), *range(n)])


@sizes
def test_a_loaded_tile_keeps_its_values_after_a_store_to_its_source(n):
    @naiad.jit
    def swap(a, b, N: tl.constexpr):
        i = tl.arange(0, N)
        first, second = tl.load(a + i), tl.load(b + i)
        tl.store(a + i, second)
        tl.store(b + i, first)

    a, b = torch.arange(n), -torch.arange(n)
    swap[(1,)](a, b, n)
    same(a, -torch.arange(n))
    same(b, torch.arange(n))


@sizes
def test_the_later_of_two_stores_wins(n):
    @naiad.jit
    def overwrite(x, N: tl.constexpr):
        i = tl.arange(0, N)
        tl.store(x + i, 1)
        tl.store(x + N - 1 - i, 2, mask=i % 2 == 0)

    x = filled(n, 0, torch.int32)
    overwrite[(1,)](x, n)
    same(x, [1, 2] * (n // 2))


def test_a_loop_reads_what_its_last_trip_stored():
    @naiad.jit
    def spread(x, trips):
        i = tl.arange(0, 64)
        for _ in range(trips):
            tl.store(x + (i + 1) % 64, tl.load(x + i) + tl.load(x))

    x = torch.arange(1, 65)
    want = x.clone()
    for _ in range(5):
        want = (want + want[0]).roll(1)
    spread[(1,)](x, 5)
    same(x, want)


def test_a_dot_uses_its_operand_as_it_was_loaded():
    @naiad.jit
    def square_and_clear(x, out):
        i = tl.arange(0, 32)
        cells = i[:, None] * 32 + i[None, :]
        tile = tl.load(x + cells)
        tl.store(x + cells, 0.0)
        tl.store(out + cells, tl.dot(tile, tile))

    x = torch.randint(-9, 9, (32, 32)).float()
    want, out = x @ x, torch.empty_like(x)
    square_and_clear[(1,)](x, out)
    same(out, want)
    same(x, torch.zeros(32, 32))
