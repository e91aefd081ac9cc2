# mypy: ignore-errors
"""The tests of NVIDIA's code that hold for AMD's too, on each chip."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from calibrate_sim import test_atomics, test_dots, test_elementwise, test_reductions

#: Its libdevice for AMD lacks these.
NOT_IN_TRITON = {"cbrt", "tgamma"}

for module, names in {
    test_atomics: [
        "test_tickets_are_unique",
        "test_lock",
        "test_lock_that_is_never_free",
        "test_chained_scan",
        "test_cooperative_grid",
        "test_update_that_threads_replicate",
    ],
    test_reductions: [name for name in vars(test_reductions) if name.startswith("test_")],
    test_dots: [
        "test_pipelines",
        "test_more_warps_than_tiles",
        "test_sizes_that_nothing_divides",
        "test_persistent_split_matmul",
        "test_batched",
        "test_dequantised",
        "test_attention",
        "test_attention_backward",
    ],
    test_elementwise: [
        "test_add",
        "test_integer_operations",
        "test_float_operations",
        "test_casts_of_any_bits",
        "test_cast_towards_zero",
        "test_casts_to_integers_truncate",
        "test_philox",
        "test_device_function",
        "test_pointers_from_memory",
    ],
}.items():
    globals().update({name: getattr(module, name) for name in names})


@pytest.mark.parametrize(
    ("name", "ufunc", "dtype", "lowest"),
    [
        *[
            ("add", np.add, each, -9)
            for each in ("int32", "int64", "float16", "float32", "float64")
        ],
        ("add", np.add, ml_dtypes.bfloat16, -9),
        # On gfx942 and gfx950, Triton first combines a wave's signed values with `umax` or `umin`.
        ("max", np.maximum, "int32", 0),
        ("min", np.minimum, "int64", 0),
        ("max", np.maximum, "uint64", -9),
        ("min", np.minimum, "float64", -9),
        ("xor", np.bitwise_xor, "int64", -9),
        ("or", np.bitwise_or, "int32", -9),
    ],
)
def test_scatter(triton, random, name, ufunc, dtype, lowest):
    x = random.integers(lowest, 9, 512).astype(dtype)
    indices, (out, expected) = random.integers(0, 48, 512, np.int32), np.full((2, 48), 3, dtype)
    triton.run("atomics.scatter", 2, x, indices, out, NAME=f"atomic_{name}", BLOCK=256)
    ufunc.at(expected, indices, x)
    assert_array_equal(out, expected)


@pytest.mark.parametrize("chip", ["gfx942"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(test_elementwise.LIBRARY.keys() - NOT_IN_TRITON))
def test_ocml(triton, random, name, dtype):
    test_elementwise.test_libdevice(triton, random, name, np.dtype(dtype).name)
