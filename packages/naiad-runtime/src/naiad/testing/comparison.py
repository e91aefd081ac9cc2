"""Comparing results."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Tolerance = float | Callable[[Any], float] | None


def _as_array(value: Any) -> Any:
    import numpy as np

    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        # NumPy takes neither bf16 nor fp8 from PyTorch.
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
        return (tensor.float() if is_narrow else tensor).numpy()
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype.type.__module__ == "ml_dtypes" else array


def assert_close(
    x: Any, y: Any, atol: Tolerance = None, rtol: Tolerance = None, err_msg: str = ""
) -> None:
    """Raise `AssertionError` unless `|x - y| <= atol + rtol * |y|` throughout. NaN equals NaN.

    `x` and `y` are numbers, lists, arrays or tensors. The defaults are `atol=1e-2` and `rtol=0`,
    and either may be a function of `x`'s dtype.
    """
    import numpy as np

    actual, expected = _as_array(x), _as_array(y)
    dtype = getattr(x, "dtype", actual.dtype)
    absolute, relative = (limit(dtype) if callable(limit) else limit for limit in (atol, rtol))
    np.testing.assert_allclose(
        actual,
        expected,
        rtol=relative or 0,
        atol=1e-2 if absolute is None else absolute,
        err_msg=err_msg,
    )
