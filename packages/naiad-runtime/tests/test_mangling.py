import numpy as np
import pytest

from naiad.runtime.jit import mangle_type, native_specialize_impl

_BUFFER = np.zeros(32, np.float16)
ALIGNED = _BUFFER[-_BUFFER.ctypes.data % 16 // 2 :]


@pytest.mark.parametrize(
    ("value", "plain", "specialized"),
    [
        (1, "i32", ("constexpr", 1)),
        (3, "i32", ("i32", "")),
        (2**40, "i64", ("i64", "D")),
        (True, "u1", ("u1", None)),
        (1.5, "fp32", ("fp32", None)),
        (None, "constexpr", ("constexpr", None)),
        (ALIGNED, "*fp16", ("*kfp16", "D")),
        (ALIGNED[1:], "*fp16", ("*kfp16", "")),
        ((16, 2.0), ("i32", "fp32"), (("i32", "fp32"), ("D", None))),
    ],
)
def test_one_value_is_described_as_a_signature_would(value, plain, specialized):
    assert mangle_type(value) == plain
    assert native_specialize_impl(None, value, True, True, True) == specialized
