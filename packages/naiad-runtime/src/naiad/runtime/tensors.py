"""Stand-ins for tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from naiad.runtime.signatures import NUMBERS, element_name


class MockTensor:
    """Stands for a tensor in `warmup`: aligned, and overlapping no other."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype = dtype
        self.shape = [1] if shape is None else shape

    @staticmethod
    def wrap_dtype(arg: Any) -> Any:
        """A mock of that dtype if `arg` is one of PyTorch's, and otherwise `arg`."""
        is_dtype = (type(arg).__module__, type(arg).__name__) == ("torch", "dtype")
        return MockTensor(arg) if is_dtype else arg

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))

    @staticmethod
    def data_ptr() -> int:
        return 0

    @staticmethod
    def ptr_range() -> int:
        """The bytes that it spans."""
        return 0


class TensorWrapper:
    """A tensor or array whose bytes a kernel reads as another element type."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base: Any = base.base if isinstance(base, TensorWrapper) else base
        self.dtype = dtype

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"

    @property
    def data(self) -> Any:
        return self.base.data

    @data.setter
    def data(self, data: Any) -> None:
        self.base.data = data

    @property
    def device(self) -> Any:
        return self.base.device

    @property
    def shape(self) -> Any:
        return self.base.shape

    def data_ptr(self) -> Any:
        return self.base.data_ptr()

    def stride(self, *axis: int) -> Any:
        return self.base.stride(*axis)

    def element_size(self) -> Any:
        return self.base.element_size()

    def copy_(self, other: TensorWrapper) -> TensorWrapper:
        self.base.copy_(other.base)
        return self

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: Any) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """`tensor` with its bytes read as `dtype`. Nothing is copied."""
    if element_name(dtype) not in NUMBERS:
        raise TypeError(f"cannot reinterpret a tensor as {dtype}, which kernels do not support")
    if isinstance(tensor, TensorWrapper) and element_name(tensor.base.dtype) == element_name(dtype):
        return tensor.base
    protocols = ("data_ptr", "__dlpack__", "__cuda_array_interface__")
    if not any(hasattr(tensor, protocol) for protocol in protocols):
        raise TypeError(f"cannot reinterpret a {type(tensor).__name__}, which is no tensor")
    return TensorWrapper(tensor, dtype)
