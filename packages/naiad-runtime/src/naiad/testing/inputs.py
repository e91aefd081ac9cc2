"""Seeded test data, and its way between NumPy and PyTorch. Types are given by name."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from naiad import language as tl
from naiad.runtime.tensors import TensorWrapper, reinterpret

__all__ = [
    "default_alloc_fn",
    "dtypes",
    "dtypes_with_bfloat16",
    "float_dtypes",
    "float_dtypes_with_bfloat16",
    "int_dtypes",
    "integral_dtypes",
    "numpy_random",
    "tma_dtypes",
    "to_numpy",
    "to_triton",
    "torch_dtype_name",
    "torch_dtypes",
    "torch_float8_dtypes",
    "uint_dtypes",
    "unwrap_tensor",
]

int_dtypes = [f"int{bits}" for bits in (8, 16, 32, 64)]
uint_dtypes = [f"u{name}" for name in int_dtypes]
integral_dtypes = [*int_dtypes, *uint_dtypes]
float_dtypes = [f"float{bits}" for bits in (16, 32, 64)]
float_dtypes_with_bfloat16 = [*float_dtypes, "bfloat16"]
dtypes = [*integral_dtypes, *float_dtypes]
dtypes_with_bfloat16 = [*dtypes, "bfloat16"]
torch_float8_dtypes = ["float8_e4m3fn", "float8_e5m2"]
torch_dtypes = ["bool", *int_dtypes, "uint8", *float_dtypes_with_bfloat16]
tma_dtypes = sorted(name for name in dtypes_with_bfloat16 if not name.endswith("64"))


def numpy_random(
    shape: int | Sequence[int],
    dtype_str: str,
    rs: np.random.RandomState | None = None,
    low: int | None = None,
    high: int | None = None,
) -> NDArray[Any]:
    """Draw an array from `rs`, or from a new generator with seed 17.

    Integers lie in [low, high), except that a zero becomes 1 so that any can be a divisor. Floats
    are standard normal. bfloat16 values come as float32, and 8-bit floats as int8 bit patterns
    that are small and positive in every format.
    """
    generator = rs or np.random.RandomState(17)
    if dtype_str in integral_dtypes:
        dtype: Any = np.dtype(dtype_str)
        limits = np.iinfo(dtype)
        start = limits.min if low is None else max(low, limits.min)
        stop = limits.max if high is None else min(high, limits.max)
        integers: NDArray[Any] = generator.randint(start, stop, shape, dtype=dtype)
        return np.where(integers == 0, np.ones_like(integers), integers)
    if dtype_str.startswith("float8"):
        return generator.randint(20, 40, shape, dtype=np.int8)
    if dtype_str not in (*float_dtypes_with_bfloat16, "bool", "int1", "bool_"):
        raise ValueError(f"cannot draw values of type {dtype_str!r}")

    normal = generator.standard_normal(shape)
    if dtype_str in float_dtypes:
        return normal.astype(dtype_str)
    if dtype_str != "bfloat16":
        return np.asarray(normal > 0)
    singles = normal.astype(np.float32)
    singles.view(np.uint32)[...] &= 0xFFFF0000
    return singles


def to_triton(x: NDArray[Any], device: Any, dst_type: str | None = None) -> Any:
    """Copy an array to `device` as a kernel argument, undoing `numpy_random`'s stand-in types."""
    import torch

    if x.dtype.name in uint_dtypes:
        # PyTorch has few operators on unsigned tensors, so the bits travel in a signed one.
        signed = torch.tensor(x.astype(x.dtype.name.removeprefix("u")), device=device)
        return reinterpret(signed, getattr(tl, x.dtype.name))
    tensor = torch.tensor(x, device=device)
    if dst_type is not None and dst_type.startswith("float8"):
        return reinterpret(tensor, getattr(tl, dst_type))
    return tensor.bfloat16() if (x.dtype.name, dst_type) == ("float32", "bfloat16") else tensor


def to_numpy(x: Any) -> NDArray[Any]:
    """The inverse of `to_triton`."""
    import torch

    tensor = unwrap_tensor(x).cpu()
    array: NDArray[Any] = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    name = torch_dtype_name(x.dtype)
    return array.astype(name) if name in integral_dtypes and name != array.dtype.name else array


def unwrap_tensor(t: Any) -> Any:
    return t.base if isinstance(t, TensorWrapper) else t


def torch_dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def default_alloc_fn(size: int, align: int, stream: int | None) -> Any:
    """An allocator for `naiad.set_allocator` that takes memory from PyTorch."""
    import torch

    from naiad.runtime.driver import driver

    device = driver.active.get_active_torch_device()
    block = torch.empty(size + align, dtype=torch.int8, device=device)
    start = -block.data_ptr() % align
    return block[start : start + size]
