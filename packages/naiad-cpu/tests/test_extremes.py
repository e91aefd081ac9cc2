"""Kernels that are unusually long, tangled or nested, each against NumPy."""

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.errors import OutOfBoundsError


def test_a_chain_of_formulas_longer_than_the_recursion_limit():
    @naiad.jit
    def churn(x):
        i = tl.arange(0, 64)
        v = tl.load(x + i)
        for j in tl.static_range(600):
            v = v * 3 + j
        tl.store(x + i, v)

    x, expected = (np.arange(64, dtype=np.int32) for _ in range(2))
    churn[(1,)](x)
    for j in range(600):
        expected = expected * 3 + j
    np.testing.assert_array_equal(x, expected)


@naiad.jit
def long_body(x, out, n, trips, PARTS: tl.constexpr):
    i = tl.arange(0, 128)
    first, count = tl.load(x + i, i < n), 0
    for trip in range(trips):
        for part in tl.static_range(PARTS):
            tl.store(out + part * n + i, first + tl.load(x + i, i < n) * trip + count, i < n)
            count += part % 3


def test_a_long_loop_body_reaches_llvm_as_short_functions():
    x, out = np.arange(100, dtype=np.int32), np.zeros((64, 100), np.int32)
    kernel = long_body[(1,)](x, out, 100, 3, 64)
    counts = np.cumsum([0, *np.arange(64) % 3])
    np.testing.assert_array_equal(out, 3 * x + 2 * counts[-1] + counts[:-1, None])
    lengths = [text.count("\n") for text in kernel.asm["llir"].split("\ndefine ")]
    assert max(lengths) < sum(lengths) / 4


@pytest.mark.parametrize("rows", [0, 7, 11])
def test_an_error_anywhere_in_a_long_kernel_stops_all_of_it(rows):
    x, out = np.arange(100, dtype=np.int32), np.zeros((rows, 100), np.int32)
    with pytest.raises(OutOfBoundsError):
        long_body[(1,)](x, out, 100, 3, 12)
    np.testing.assert_array_equal(out, x + np.cumsum([0, *np.arange(12) % 3])[:rows, None])


def test_an_offset_whose_stride_has_a_billion_terms():
    @naiad.jit
    def put(x, a, b):
        i = tl.arange(0, 16)
        for _ in tl.static_range(30):
            i = i * a + i * b
        tl.store(x + i, i)

    x = np.zeros(16, np.int32)
    put[(1,)](x, 3, -2)
    np.testing.assert_array_equal(x, np.arange(16))


@pytest.mark.parametrize("depth", [3, 30, 1100])
def test_masks_that_select_by_each_other(depth):
    @naiad.jit
    def put(x, n, DEPTH: tl.constexpr):
        i = tl.arange(0, 16)
        mask = i < n
        for j in tl.static_range(DEPTH):
            mask = tl.where(mask, mask & (i < n + j % 4), i > n + j % 7)
        tl.store(x + i, 1, mask)

    x, i = np.zeros(16, np.int32), np.arange(16)
    put[(1,)](x, 3, depth)
    mask = i < 3
    for j in range(depth):
        mask = np.where(mask, mask & (i < 3 + j % 4), i > 3 + j % 7)
    np.testing.assert_array_equal(x, mask)


@naiad.jit
def thirds():
    return tl.arange(0, 64) * 7 // 3


@naiad.jit
def add_by_way_of_tiles(a, b):
    weights = thirds()
    return tl.sum(tl.where(weights == 0, a, 0) + tl.where(weights == 147, b, 0))


@pytest.mark.parametrize("shares_a_tile", [False, True])
def test_a_combiner_with_tiles_of_its_own(shares_a_tile):
    @naiad.jit
    def total(x, out, SHARES: tl.constexpr):
        v = thirds() if SHARES else tl.load(x + tl.arange(0, 64)) * 7 // 3
        tl.store(out, tl.reduce(v, 0, add_by_way_of_tiles))
        tl.store(x + tl.arange(0, 64), v)

    x, out = np.arange(64, dtype=np.int32), np.zeros(1, np.int32)
    expected = x * 7 // 3
    total[(1,)](x, out, shares_a_tile)
    np.testing.assert_array_equal([*x, *out], [*expected, expected.sum()])


@naiad.jit
def of_greater_key(key, pointer, other_key, other):
    return tl.maximum(key, other_key), tl.where(key > other_key, pointer, other)


@naiad.jit
def forward(pointer):
    return pointer + 1


@naiad.jit
def swapped(first, second):
    return second, first


@naiad.jit
def last_reached(pointer, n):
    for i in range(n):
        pointer += 1
        if i == n - 1:
            return pointer
    return pointer


@naiad.jit
def put_far(short, long, zero, n, WAY: tl.constexpr):
    """Lane 3 of `mixed` points into `short`, and lane 0 into `long`."""
    i = tl.arange(0, 4)
    mixed = tl.where(i == 3, short, long)
    if WAY == "reduce":
        target = tl.reduce((i, mixed), 0, of_greater_key)[1] + n
    elif WAY == "scan":
        target = tl.associative_scan((i, mixed), 0, of_greater_key)[1] + n
    elif WAY == "map":
        target = tl.map_elementwise(forward, mixed) + (n - 1)
    elif WAY == "packed map":
        target = tl.map_elementwise(swapped, mixed, pack=2) + n
    elif WAY == "beside an integer":
        target = tl.where(zero == 0, short, zero.to(tl.int64).to(short.dtype)) + n
    else:
        target = last_reached(short, n)
    tl.store(target, 1)


@pytest.mark.parametrize(
    "way", ["reduce", "scan", "map", "packed map", "beside an integer", "returned from a loop"]
)
def test_a_pointer_keeps_its_bounds(way):
    memory = bytearray(64)
    short, long = np.from_dlpack(np.frombuffer(memory, np.int32, 4)), np.zeros(16, np.int32)
    put_far[(1,)](short, long, 0, 3, way)
    with pytest.raises(OutOfBoundsError, match="short"):
        put_far[(1,)](short, long, 0, 4, way)
    np.testing.assert_array_equal(np.frombuffer(memory, np.int32), np.arange(16) == 3)
