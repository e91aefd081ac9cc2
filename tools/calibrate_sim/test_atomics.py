# mypy: ignore-errors
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from naiad import sim


@pytest.mark.parametrize(
    ("name", "ufunc", "dtype", "arch"),
    [
        *[
            ("add", np.add, each, 80)
            for each in ("int32", "int64", "float16", "float32", "float64")
        ],
        ("add", np.add, ml_dtypes.bfloat16, 80),
        ("add", np.add, ml_dtypes.bfloat16, 90),
        *[("max", np.maximum, each, 80) for each in ("int32", "uint64", "float32")],
        ("min", np.minimum, "float64", 80),
        ("xor", np.bitwise_xor, "int64", 80),
        ("or", np.bitwise_or, "int32", 80),
    ],
)
def test_scatter(triton, random, name, ufunc, dtype, arch):
    x, indices = random.integers(-9, 9, 512).astype(dtype), random.integers(0, 48, 512, np.int32)
    out, expected = np.zeros((2, 48), dtype)
    triton.run("atomics.scatter", 2, x, indices, out, NAME=f"atomic_{name}", BLOCK=256, arch=arch)
    ufunc.at(expected, indices, x)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("block", [1, 16, 256])
def test_tickets_are_unique(triton, block):
    counter, out = np.zeros(1, np.int32), np.zeros(3 * block, np.int32)
    triton.run("atomics.take_tickets", 3, counter, out, BLOCK=block)
    assert_array_equal(np.sort(out), np.arange(3 * block))


@pytest.mark.parametrize("block", [8, 512])
def test_lock(triton, random, block):
    x, total = random.integers(0, 99, (9, block), np.int32), np.zeros(block, np.int32)
    triton.run("atomics.locked_sum", 9, x, np.zeros(1, np.int32), total, BLOCK=block)
    assert_array_equal(total, x.sum(0))


def test_lock_that_is_never_free(triton):
    x, total = np.zeros((2, 128), np.int32)
    with pytest.raises(sim.DeadlockError):
        triton.run("atomics.locked_sum", 1, x, np.ones(1, np.int32), total, BLOCK=128)


def test_chained_scan(triton, random):
    x, out = random.integers(0, 99, (2, 12 * 256), np.int32)
    triton.run("atomics.chained_scan", 12, x, out, *np.zeros((2, 12), np.int32), BLOCK=256)
    assert_array_equal(out, x.cumsum())


def test_cooperative_grid(triton, random):
    x, middle, out = random.integers(0, 99, (3, 140 * 128), np.int32)
    arguments = x, middle, out, np.zeros(1, np.int32)
    options = {"BLOCK": 128, "launch_cooperative_grid": True}
    triton.run("atomics.reverse_across_grid", 140, *arguments, **options)
    assert_array_equal(out, x[::-1])


@pytest.mark.parametrize("block", [1, 8, 64, 512])
def test_update_that_threads_replicate(triton, block):
    x = np.arange(3 * block, dtype=np.int32)
    triton.run("atomics.double_in_place", 3, x, BLOCK=block)
    assert_array_equal(x, 2 * np.arange(3 * block))
