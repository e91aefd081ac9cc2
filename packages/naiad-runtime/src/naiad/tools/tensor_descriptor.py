"""Tensor descriptors that are made on the host and passed to a kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self


@dataclass
class TensorDescriptor:
    """A strided tensor that a kernel loads and stores in blocks. Strides count elements."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    #: What a load gives outside `shape`: "zero" or "nan".
    padding: str = "zero"
    #: Whether loads round fp32 to TF32's ten bits of mantissa, where `dot` would truncate.
    round_f32_to_tf32: bool = False

    def __post_init__(self) -> None:
        if not 0 < len(self.shape) == len(self.strides) == len(self.block_shape):
            raise ValueError(
                "shape, strides and block_shape need the same positive length, got "
                f"{list(self.shape)}, {list(self.strides)} and {list(self.block_shape)}"
            )
        if self.strides[-1] != 1:
            raise ValueError(f"the last stride must be 1, got {self.strides[-1]}")
        if self.padding not in ("zero", "nan"):
            raise ValueError(f"padding must be 'zero' or 'nan', got {self.padding!r}")
        if self.round_f32_to_tf32 and not str(self.base.dtype).endswith(("float32", "fp32")):
            raise ValueError(f"round_f32_to_tf32 needs float32, got {self.base.dtype}")

    def spelling(self, element: str) -> str:
        """The descriptor's type in a signature, given how that spells its elements."""
        rounding = ",tf32" if self.round_f32_to_tf32 else ""
        return f"tensordesc<{element}{[int(size) for size in self.block_shape]}{rounding}>"

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        block_shape: Sequence[int],
        padding: str = "zero",
        round_f32_to_tf32: bool = False,
    ) -> Self:
        if hasattr(tensor, "stride"):
            strides = tensor.stride()
        else:
            strides = [stride // tensor.itemsize for stride in tensor.strides]
        return cls(tensor, tensor.shape, strides, block_shape, padding, round_f32_to_tf32)
