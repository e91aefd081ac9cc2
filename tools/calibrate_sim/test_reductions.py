# mypy: ignore-errors
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special


@pytest.mark.parametrize(("width", "block", "warps"), [(781, 1024, 4), (20, 32, 8), (256, 256, 1)])
def test_softmax(triton, random, width, block, warps):
    x, out = random.standard_normal((2, 5, width), np.float32)
    triton.run("reductions.softmax", 5, x, out, width, BLOCK=block, num_warps=warps)
    assert_allclose(out, special.softmax(x.astype(float), 1), rtol=2e-6)


@pytest.mark.parametrize("block", [32, 256])
def test_layer_norm(triton, random, block):
    x, out = random.standard_normal((2, 3, 1200), np.float32)
    scale = random.standard_normal(1200, np.float32)
    triton.run("reductions.layer_norm", 3, x, scale, out, 1200, BLOCK=block, uses=["cp.async"])
    expected = (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * scale
    assert_allclose(out, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("dtype", "shape", "warps"),
    [
        ("int32", (4, 512), 4),
        ("float16", (32, 32), 8),
        ("int64", (64, 4), 4),
        ("float64", (2, 8), 2),
    ],
)
def test_statistics(triton, random, dtype, shape, warps, axis):
    x = random.integers(-50, 50, shape).astype(dtype)
    out = np.zeros((4, shape[1 - axis]), dtype)
    constants = {"ROWS": shape[0], "COLUMNS": shape[1], "AXIS": axis, "num_warps": warps}
    triton.run("reductions.statistics", 1, x, out, **constants)
    assert_array_equal(out, [x.sum(axis), x.min(axis), x.max(axis), x.argmax(axis)])


@pytest.mark.parametrize("back", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((2, 1024), 1), ((32, 32), 0), ((4, 8), 1)])
def test_running_sum(triton, random, shape, axis, back):
    x, out = random.integers(-99, 99, (2, *shape), np.int32)
    constants = {"ROWS": shape[0], "COLUMNS": shape[1], "AXIS": axis, "BACK": back}
    triton.run("reductions.running_sum", 1, x, out, **constants, uses=["shfl.sync"])
    flipped = axis if back else ()
    assert_array_equal(out, np.flip(np.flip(x, flipped).cumsum(axis), flipped))


def test_recurrence(triton, random):
    gains, biases, out = random.random((3, 512))
    triton.run("reductions.recurrence", 1, gains, biases, out, BLOCK=512)
    assert_allclose(out, gains * np.append(0, out[:-1]) + biases, rtol=1e-14)


def test_sort(triton, random):
    x, out = random.standard_normal((2, 2, 256), np.float32)
    triton.run("reductions.sort_rows", 1, x, out, ROWS=2, COLUMNS=256)
    assert_array_equal(out, np.sort(x)[:, ::-1])


@pytest.mark.parametrize(("block", "bins"), [(1024, 64), (16, 8)])
def test_histogram(triton, random, block, bins):
    x, out = random.integers(0, bins, block, np.int32), np.zeros(bins, np.int32)
    triton.run("reductions.histogram", 1, x, out, BLOCK=block, BINS=bins)
    assert_array_equal(out, np.bincount(x, minlength=bins))


@pytest.mark.parametrize(
    ("dtype", "shape", "warps", "arch", "uses"),
    [
        ("int8", (64, 128), 4, 80, []),
        ("int16", (64, 64), 4, 80, []),
        ("int16", (64, 64), 4, 90, []),
        ("int32", (32, 64), 8, 90, []),
        ("int32", (32, 32), 1, 80, ["bar.warp.sync"]),
        ("int64", (16, 32), 4, 80, []),
        ("int32", (4, 8), 4, 80, []),
    ],
)
def test_transpose(triton, random, dtype, shape, warps, arch, uses):
    x = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    out = np.zeros(shape[::-1], dtype)
    options = {"num_warps": warps, "arch": arch, "uses": uses}
    triton.run("reductions.transpose", 1, x, out, ROWS=shape[0], COLUMNS=shape[1], **options)
    assert_array_equal(out, x.T)


def test_rotate_axes(triton, random):
    x, out = random.standard_normal((8, 4, 32)).astype(np.float16), np.zeros((32, 8, 4), np.float16)
    triton.run("reductions.rotate_axes", 1, x, out, A=8, B=4, C=32)
    assert_array_equal(out, x.transpose(2, 0, 1))


@pytest.mark.parametrize("axis", [0, 1])
def test_gather(triton, random, axis):
    x, out = random.standard_normal((2, 16, 64), np.float32)
    indices = random.integers(0, x.shape[axis], x.shape, np.int32)
    triton.run("reductions.gather", 1, x, indices, out, ROWS=16, COLUMNS=64, AXIS=axis)
    assert_array_equal(out, np.take_along_axis(x, indices, axis))
