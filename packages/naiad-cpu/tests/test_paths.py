"""Paths that only particular sizes and addresses reach, each against NumPy."""

import itertools

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.errors import OutOfBoundsError

RANDOM = np.random.default_rng(0)


@naiad.jit
def row_statistics(x, out, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    v = tl.load(x + i, i < n, other=3) * 2 + 1
    tl.store(out, tl.sum(v))
    tl.store(out + 1, tl.max(v))
    tl.store(out + 2, tl.min(v))
    tl.store(out + 3 + i, v, i < n)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_padding_that_is_skipped_still_counts_in_reductions(dtype):
    for n in (-5, 0, 1, 31, 32, 33, 63, 64, 65, 447, 448, 479, 480, 511, 512):
        x, out = RANDOM.integers(-9, 0, max(n, 0)).astype(dtype), np.full(515, 99, dtype)
        row_statistics[(1,)](x, out, n, BLOCK=512)
        v = np.concatenate([x, np.full(512 - len(x), 3)]) * 2 + 1
        expected = [v.sum(), v.max(), v.min(), *v[: len(x)], *[99] * (512 - len(x))]
        np.testing.assert_array_equal(out, expected)


@naiad.jit
def chunked(x, out, n, MASKED: tl.constexpr):
    rows = tl.arange(0, 2)[:, None] * n
    sums, squares = tl.zeros((2, 128), tl.float32), tl.zeros((2, 128), tl.float32)
    peaks = tl.full((2, 128), -4.0, tl.float32)
    for start in range(0, n, 128):
        i = start + tl.arange(0, 128)[None, :]
        v = tl.load(x + rows + i, i < n, other=7.0)
        sums = tl.where(i < n, sums + v, sums) if MASKED else sums + v
        squares += v * v
        peaks = tl.where(i < n, tl.maximum(peaks, v), peaks) if MASKED else tl.maximum(v, peaks)
    tl.store(out + tl.arange(0, 2), tl.sum(sums, 1))
    tl.store(out + 2 + tl.arange(0, 2), tl.sum(squares, 1))
    tl.store(out + 4 + tl.arange(0, 2), tl.max(peaks, 1))


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("n", [0, 5, 128, 300])
def test_a_reduction_that_moves_into_its_loop(masked, n):
    x, out = RANDOM.integers(-9, 3, (2, n)).astype(np.float32), np.empty(6, np.float32)
    chunked[(1,)](x, out, n, masked)
    padded = np.pad(x, ((0, 0), (0, -n % 128)), constant_values=7)
    seen = x if masked else padded
    np.testing.assert_array_equal(
        out, [*seen.sum(1), *(padded**2).sum(1), *seen.max(1, initial=-4)]
    )


@naiad.jit
def regroup(x, out, width, pitch, shift, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    j = i + shift
    place = j // width * pitch + j % width
    tl.store(out + place, tl.load(x + place, i < n) + i, i < n)


@pytest.mark.parametrize("width", [1, 3, 15, 16, 17, 100, 256, 700, -20])
@pytest.mark.parametrize("shift", [0, 9, -300])
def test_a_ramp_that_division_cuts_into_runs(width, shift):
    n, pitch, middle = 600, abs(width) + 5, 4000
    x = RANDOM.integers(0, 1000, 2 * middle).astype(np.int32)
    out, expected = np.zeros_like(x), np.zeros_like(x)
    regroup[(3,)](x[middle:], out[middle:], width, pitch * np.sign(width).item(), shift, n, 256)
    j = np.arange(n) + shift
    place = middle + np.trunc(j / abs(width)).astype(int) * pitch + np.fmod(j, width)
    expected[place] = x[place] + np.arange(n)
    np.testing.assert_array_equal(out, expected)


@naiad.jit
def double(x, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) * 2, i < n)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("misalignment", [0, 8])
def test_a_result_too_large_for_the_caches(dtype, misalignment):
    size = np.dtype(dtype).itemsize
    n = (128 << 20) // size + 77
    memory = np.zeros(n * size + 192, np.uint8)
    start = -memory.ctypes.data % 64 + misalignment
    out, x = (
        memory[start : start + n * size].view(dtype),
        np.tile(np.arange(61, dtype=dtype), n // 60)[:n],
    )
    double[(naiad.cdiv(n, 2048),)](x, out, n, 2048)
    assert np.array_equal(out, x * 2)
    assert not memory[start + n * size :].any()


@naiad.jit
def transposed(x, out, rows, columns, pitch, R: tl.constexpr, C: tl.constexpr):
    r, c = tl.arange(0, R)[:, None], tl.arange(0, C)[None, :]
    live = (r < rows) & (c < columns)
    tile = tl.load(x + r + c * pitch, live, other=1)
    tl.store(out + r * C + c, tile)
    tl.store(out + R * C + r + c * R, tile, live)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("rows,columns", [(32, 64), (17, 35), (3, 64), (32, 5)])
def test_tiles_that_are_contiguous_down_their_columns(dtype, rows, columns):
    x, out = RANDOM.integers(2, 99, (columns, rows)).astype(dtype), np.zeros(2 * 32 * 64, dtype)
    transposed[(1,)](x, out, rows, columns, rows, 32, 64)
    padding = ((0, 32 - rows), (0, 64 - columns))
    np.testing.assert_array_equal(
        out[:2048].reshape(32, 64), np.pad(x.T, padding, constant_values=1)
    )
    np.testing.assert_array_equal(out[2048:].reshape(64, 32).T, np.pad(x.T, padding))


def test_a_ragged_store_one_element_too_long_is_refused():
    with pytest.raises(OutOfBoundsError):
        double[(1,)](np.ones(256, np.float32), np.zeros(200, np.float32), 201, 256)


@naiad.jit
def add_rows(x, totals, before, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.program_id(0) * n + i
    tl.store(before + row, tl.atomic_add(totals + i, tl.load(x + row, i < n), i < n), i < n)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_neighbouring_atomics_lose_nothing_at_any_alignment(dtype):
    for start, n in itertools.product(range(8), (3, 61, 64)):
        x, memory = np.ones((2000, n), dtype), np.zeros(80, dtype)
        before = np.empty_like(x)
        add_rows[(len(x),)](x, memory[start:], before, n, BLOCK=64)
        np.testing.assert_array_equal(memory, [0] * start + [2000] * n + [0] * (80 - start - n))
        np.testing.assert_array_equal(np.sort(before, axis=0), np.cumsum(x, axis=0) - 1)


def test_neighbouring_atomics_stop_at_the_end_of_the_storage():
    x, totals = np.ones(64, np.float32), np.zeros(62, np.float32)
    with pytest.raises(OutOfBoundsError):
        add_rows[(1,)](x, totals, np.empty_like(x), 64, BLOCK=64)
    np.testing.assert_array_equal(totals, 1)


@naiad.jit
def byte_products(a, b, c, M: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 32)
    total = tl.zeros((M, 128), tl.int32)
    for start in range(0, 96, 32):
        left, right = tl.load(a + m * 96 + start + k), tl.load(b + (start + k)[:, None] * 128 + n)
        total = tl.dot(left, right, total, out_dtype=tl.int32)
    tl.store(c + m * 128 + n, total)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("height", [1, 16])
def test_products_of_bytes_over_their_whole_range(dtype, height):
    a, b = (RANDOM.integers(0, 256, shape).astype(dtype) for shape in ((height, 96), (96, 128)))
    c = np.empty((height, 128), np.int32)
    byte_products[(1,)](a, b, c, height)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b.astype(np.int32))


@naiad.jit
def best(x, out, K: tl.constexpr, WHOLE: tl.constexpr):
    rows = tl.arange(0, 4)[:, None] * 64
    v = tl.load(x + rows + tl.arange(0, 64))
    tl.store(out + rows + tl.arange(0, K), tl.topk(v, K))
    if WHOLE:
        tl.store(out + rows + tl.arange(0, 64), tl.sort(v, descending=True))


@pytest.mark.parametrize("k,whole", [(1, False), (8, False), (32, False), (8, True)])
def test_a_sort_is_complete_as_far_as_it_is_read(k, whole):
    x, out = RANDOM.integers(-30, 30, (4, 64)).astype(np.float32), np.zeros((4, 64), np.float32)
    best[(1,)](x, out, k, whole)
    read = 64 if whole else k
    np.testing.assert_array_equal(out[:, :read], -np.sort(-x)[:, :read])


@naiad.jit
def cycle(table, out, first, period, end, FORM: tl.constexpr):
    i = first + tl.arange(0, 256)
    place, live = 300 + 2 * (i % period), i < end
    if FORM == "masked by the remainder":
        live &= i % period >= 2
    elif FORM == "plus the quotient":
        place += (i - first) // period
    elif FORM == "plus the ramp":
        place += i - first
    elif FORM == "masked by the quotient":
        place, live = tl.full((256,), 300, tl.int32), (i - first) // period < 2
    tl.store(out + tl.arange(0, 256), tl.load(table + place, live, other=-1))


@pytest.mark.parametrize(
    "form",
    ["plain", "plus the quotient", "plus the ramp"]
    + ["masked by the remainder", "masked by the quotient"],
)
def test_addresses_that_repeat(form):
    table, out, lanes = np.arange(2000, dtype=np.int16), np.empty(256, np.int16), np.arange(256)
    firsts, periods = (0, 5, 1000, -100, 2**31 - 100), (1, 3, 24, 100, 255, 256, 300, -7)
    for first, period, count in itertools.product(firsts, periods, (0, 70, 256)):
        i, end = (first + lanes).astype(np.int32), min(first + count, 2**31 - 1)
        if i.min() < 0 and period > 100:
            continue  # The places would be negative.
        cycle[(1,)](table, out, first, period, end, form)
        quotient, remainder = np.trunc(lanes / period), np.fmod(i, period)
        place, live = {
            "plain": (2 * remainder, i < end),
            "plus the quotient": (2 * remainder + quotient, i < end),
            "plus the ramp": (2 * remainder + lanes, i < end),
            "masked by the remainder": (2 * remainder, (i < end) & (remainder >= 2)),
            "masked by the quotient": (0, quotient < 2),
        }[form]
        np.testing.assert_array_equal(out, np.where(live, 300 + place, -1))


@naiad.jit
def scaled_product(a, b, c):
    m, k = tl.arange(0, 16), tl.arange(0, 32)
    left, right = tl.load(a + m[:, None] * 32 + k), tl.load(b + k[:, None] * 16 + m)
    tl.store(c + m[:, None] * 16 + m, tl.dot_scaled(left, None, "fp16", right, None, "fp16"))


def test_small_terms_of_a_scaled_product_survive_large_ones_that_cancel():
    a, b = np.full((16, 32), 2.0**-10, np.float16), np.ones((32, 16), np.float16)
    a[:, 0], a[:, -1], b[[0, -1]] = 1024, -1024, 1024
    c = np.empty((16, 16), np.float32)
    scaled_product[(1,)](a, b, c)
    np.testing.assert_array_equal(c, 30 * 2.0**-10)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_short_rows_that_a_mask_cuts_at_any_length(dtype):
    @naiad.jit(do_not_specialize=["low", "high"])
    def window(x, padded, cut, low, high):
        rows, columns = tl.arange(0, 4)[:, None], tl.arange(0, 160)
        live = (rows >= 1) & (rows < 3) & (columns >= low) & (columns < high)
        values = tl.load(x + rows * 160 + columns, live, other=-7)
        tl.store(padded + rows * 160 + columns, values)
        tl.store(cut + rows * 160 + columns, values, live)

    x = np.random.default_rng(0).integers(1, 100, (4, 160)).astype(dtype)
    for high in range(161):
        low, padded, cut = high // 7, np.zeros_like(x), np.zeros_like(x)
        window[(1,)](x, padded, cut, low, high)
        live = np.zeros(x.shape, bool)
        live[1:3, low:high] = True
        np.testing.assert_array_equal(padded, np.where(live, x, -7))
        np.testing.assert_array_equal(cut, np.where(live, x, 0))
