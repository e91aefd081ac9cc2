"""Tiles whose axes are split or reordered, and conditions that are removed, against NumPy."""

import itertools

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad.cpu.preparing import prepare
from naiad.ir import ops, parse_function, verify
from naiad.ir.addresses import find_box
from naiad.llvm.targets import host_target

RANDOM = np.random.default_rng(0)


def prepared(compiled):
    function = parse_function(compiled.asm["ttir"])
    prepare(function, host_target().features, True)
    verify(function)
    return list(function.body.walk())


def loaded_shapes(compiled):
    return [op.result.shape for op in prepared(compiled) if type(op) is ops.Load]


def numbers(*shape):
    return RANDOM.integers(-99, 99, shape).astype(np.int32)


@naiad.jit
def digits(x, out, shift, A: tl.constexpr, B: tl.constexpr, N: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    j = i + shift
    place = 5000 + j % A + j // A % B * 100 + j // (A * B) * 3
    tl.store(out + i, tl.load(x + place, j < N, other=7) + j % (A * B), i < 1536)


@pytest.mark.parametrize(
    ("a", "b", "n", "shape"),
    [
        (16, 4, 1024, (4, 4, 16)),
        (8, 3, 1200, (32, 8)),
        (64, 12, 1344, (4, 64)),
        (16, 4, 1001, (4, 4, 16)),
        (24, 2, 1200, (256,)),
        (2, 2, 1200, (256,)),
    ],
)
def test_a_divided_index_becomes_several_axes(a, b, n, shape):
    x = numbers(10000)
    for shift in (0, 64, 5, -16, -700):
        out, j = np.zeros(1536, np.int32), np.arange(1536) + shift
        compiled = digits[(7,)](x, out, shift, a, b, n)
        rows = np.trunc(j / a).astype(int)
        place = 5000 + np.fmod(j, a) + np.fmod(rows, b) * 100 + np.trunc(rows / b).astype(int) * 3
        np.testing.assert_array_equal(out, np.where(j < n, x[place], 7) + np.fmod(j, a * b))
    assert loaded_shapes(compiled) == [shape]


@naiad.jit(do_not_specialize=["n"])
def look_up(table, rows, out, shift, n, WIDTH: tl.constexpr):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    j = i + shift
    row = tl.load(rows + 50 + j // WIDTH, j < n, other=1)
    row = tl.where(row < 0, row + 9, row)
    tl.store(out + i, tl.load(table + (row + 1) * WIDTH + j % WIDTH, j < n + 16, other=7))


@pytest.mark.parametrize("width", [16, 48, 512])
def test_rows_that_a_divided_index_looks_up_are_boxes_under_any_bound(width):
    table, rows = numbers(10 * width), RANDOM.integers(-9, 9, 200)
    for shift, n in itertools.product((0, 3, -256), (-48, -5, 0, 1, 96, 401, 512, 999)):
        out, j = np.zeros(768, np.int32), np.arange(768) + shift
        compiled = look_up[(3,)](table, rows, out, shift, n, width)
        row = np.where(j < n, rows[50 + np.trunc(j / width).astype(int)], 1) % 9
        expected = np.where(j < n + 16, table[(row + 1) * width + np.fmod(j, width)], 7)
        np.testing.assert_array_equal(out, expected)
    for load in (op for op in prepared(compiled) if type(op) is ops.Load):
        assert len(load.result.shape) == (2 if width == 16 else 1)
        assert find_box(load.pointer, load.mask, (len(load.result.shape) - 1,))


@naiad.jit
def moments(x, out, rows, WIDTH: tl.constexpr, X: tl.constexpr, R: tl.constexpr):
    """For each of 3 matrices, each column's sum and its greatest element."""
    column = tl.program_id(0) * X + tl.arange(0, X)[:, None]
    total, peak = tl.zeros((X, R), tl.int32), tl.full((X, R), -999, tl.int32)
    for start in range(0, rows, R):
        row = start + tl.arange(0, R)[None, :]
        live = (row < rows) & (column < 3 * WIDTH)
        v = tl.load(x + column % WIDTH + WIDTH * (row + column // WIDTH * rows), live)
        if start == 0:
            total = v
        else:
            total += v
        peak = tl.where(live, tl.maximum(peak, v), peak)
    live = column < 3 * WIDTH
    tl.store(out + column, tl.sum(total, 1)[:, None], live)
    tl.store(out + 3 * WIDTH + column, tl.max(peak, 1)[:, None], live)


@pytest.mark.parametrize(
    ("width", "block", "shape"),
    [
        (64, (64, 4), (4, 64)),
        (16, (64, 8), (4, 8, 16)),
        (50, (32, 32), (32, 32)),
        (16, (2, 64), (64, 16)),
        (50, (4, 8), (8, 16)),
        (6, (2, 64), (2, 64)),
    ],
)
def test_the_contiguous_axis_moves_to_the_end(width, block, shape):
    for rows in (64, 77):
        x, out = numbers(3, rows, width), np.zeros((2, 3, width), np.int32)
        compiled = moments[(naiad.cdiv(3 * width, block[0]),)](x, out, rows, width, *block)
        np.testing.assert_array_equal(out, [x.sum(1), x.max(1)])
    assert loaded_shapes(compiled) == [shape]
    assert not any(type(op) is ops.If and op.results for op in prepared(compiled))


@naiad.jit
def channel_peaks(x, out, N: tl.constexpr):
    peak, where = tl.full((128,), -999, tl.int32), tl.zeros((128,), tl.int32)
    for start in range(0, N, 128):
        i = start + tl.arange(0, 128)
        v = tl.load(x + i // 32 * 40 + i % 32, i < N, other=-999)
        where, peak = tl.where(v > peak, i, where), tl.maximum(peak, v)
    best, lane = tl.max(peak, 0, return_indices=True)
    tl.store(out, best)
    tl.store(out + 1, tl.sum(tl.where(tl.arange(0, 128) == lane, where, 0)))


@pytest.mark.parametrize(("n", "is_masked"), [(512, False), (480, True)])
def test_a_split_axis_is_reduced_and_a_bound_that_always_holds_is_dropped(n, is_masked):
    x, out = RANDOM.permutation(640).astype(np.int32).reshape(16, 40), np.zeros(2, np.int32)
    compiled = channel_peaks[(1,)](x, out, n)
    seen = x[: n // 32, :32]
    assert list(out) == [seen.max(), seen.argmax()]
    (load,) = (op for op in prepared(compiled) if type(op) is ops.Load)
    assert (load.result.shape, load.mask is not None) == ((4, 32), is_masked)


@naiad.jit
def column_scan(x, out):
    places = tl.arange(0, 16)[:, None] + tl.arange(0, 8)[None, :] * 16
    tl.store(out + places, tl.cumsum(tl.load(x + places), 1))


@naiad.jit
def symmetric(x, out):
    places = tl.arange(0, 16)[:, None] + tl.arange(0, 16)[None, :] * 16
    v = tl.load(x + places)
    tl.store(out + places, v + v.T)


def test_axes_stay_where_an_op_depends_on_them():
    x, out = numbers(16, 16), np.zeros((16, 16), np.int32)
    assert loaded_shapes(column_scan[(1,)](x, out)) == [(16, 8)]
    np.testing.assert_array_equal(out[:8], x[:8].cumsum(0))
    symmetric[(1,)](x, out)
    np.testing.assert_array_equal(out, x + x.T)


@naiad.jit
def copy_block(x, out, strides, sizes, SHAPE: tl.constexpr):
    i, j = tl.arange(0, SHAPE[0])[:, None, None], tl.arange(0, SHAPE[1])[None, :, None]
    k = tl.arange(0, SHAPE[2])[None, None, :]
    live = (i < sizes[0]) & (j < sizes[1]) & (k < sizes[2])
    strided = x + i * strides[0] + j * strides[1] + k * strides[2]
    v = tl.load(strided, live, other=5)
    tl.store(out + (i * SHAPE[1] + j) * SHAPE[2] + k, v)
    tl.store(strided + strides[3], v, live)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("sizes", [(32, 4, 32), (21, 3, 19), (2, 4, 32), (32, 1, 5)])
def test_the_library_copies_boxes_of_any_strides(dtype, sizes):
    for strides in (1, 32, 128), (128, 1, 4), (4, 1, 0), (2, 64, 256):
        x, out = np.zeros((2, 8192), dtype), np.zeros((32, 4, 32), dtype)
        x[0] = numbers(8192)
        copy_block[(1,)](x, out, (*strides, 8192), sizes, out.shape)
        places = np.tensordot(strides, np.indices(sizes), 1)
        expected, written = np.full_like(out, 5), np.zeros_like(x[1])
        expected[tuple(map(slice, sizes))] = written[places] = x[0][places]
        np.testing.assert_array_equal(out, expected)
        np.testing.assert_array_equal(x[1], written)


@naiad.jit
def column_sums(x, out, HOW: tl.constexpr):
    lane = tl.arange(0, 2)
    column = tl.program_id(0) * (4 if HOW == "gaps" else 2) + lane
    total = tl.sum(tl.load(x + column[:, None] + tl.arange(0, 32)[None, :] * 64), 1)
    if HOW == "position":
        total += tl.program_id(0)
    if HOW == "lane":
        total += lane
    if HOW == "pair":
        total += tl.sum(total)
    if HOW == "atomic":
        tl.atomic_add(out + column, total)
    else:
        tl.store(out + column, total)


@pytest.mark.parametrize("how", ["plain", "gaps", "position", "lane", "pair", "atomic"])
def test_narrow_programs_merge_only_if_nothing_can_tell(how):
    x = numbers(32, 64)
    for programs in (1, 8, 11):
        out, expected = np.zeros((2, 64), np.int32)
        compiled = column_sums[(programs,)](x, out, how)
        for position in range(programs):
            columns = position * (4 if how == "gaps" else 2) + np.arange(2)
            total = x[:, columns].sum(0)
            extra = {"position": position, "lane": np.arange(2), "pair": total.sum()}
            expected[columns] = total + extra.get(how, 0)
        np.testing.assert_array_equal(out, expected)
    assert loaded_shapes(compiled) == [(32, 16) if how == "plain" else (2, 32)]


def test_a_report_from_merged_programs_says_so():
    with pytest.raises(naiad.errors.OutOfBoundsError, match=r"(?s)\(8, 0, 0\).*the next 7"):
        column_sums[(11,)](numbers(32, 64), np.zeros(21, np.int32), "plain")


@naiad.jit
def doubled(x, out):
    i = tl.arange(0, 256)
    tl.store(out + i, tl.load(x + i) * 2)


@pytest.mark.parametrize("shift", [0, 1, 40, 256])
def test_a_kernel_compiled_without_facts_reads_its_tile_before_overwriting_it(shift):
    source = naiad.compiler.ASTSource(doubled, {"x": "*i32", "out": "*i32"})
    x = numbers(512)
    expected = x[:256] * 2
    naiad.compile(source)[(1,)](x, x[shift:])
    np.testing.assert_array_equal(x[shift : shift + 256], expected)
