"""Host tensors in the OCP microscaling formats, for making and checking `dot_scaled` operands.

Using them needs PyTorch.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self

__all__ = ["MXFP4Tensor", "MXScaleTensor", "fp8e8m0_to_float32"]

#: The value of each E2M1 code without its sign, which is the bit above.
_FP4_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
_FP4_SIGN = len(_FP4_MAGNITUDES)

_SCALE_BIAS = 127
_SCALE_NAN = 255


class _Codes:
    """A tensor of one code a byte, `data`: encoded from numbers, or of a size to fill in later."""

    def __init__(
        self, data: Any = None, size: int | Sequence[int] | None = None, device: Any = None
    ) -> None:
        self.device = device
        if data is not None:
            self.device = data.device
            self.size = tuple(data.shape)
            self.data = self._encode(data.double())
        elif size is not None:
            self.size = (size,) if isinstance(size, int) else tuple(size)
        else:
            raise ValueError(f"{type(self).__name__} needs data or a size")

    @staticmethod
    def _encode(values: Any) -> Any:
        raise NotImplementedError

    def _draw(self, first: int, last: int) -> Self:
        import torch

        self.data = torch.randint(first, last + 1, self.size, dtype=torch.uint8, device=self.device)
        return self


class MXFP4Tensor(_Codes):
    """Four-bit E2M1 floats. Numbers round to nearest, ties to even, and saturate at 6."""

    @staticmethod
    def _encode(values: Any) -> Any:
        import torch

        grid = values.new_tensor(_FP4_MAGNITUDES)
        midpoints = (grid[:-1] + grid[1:]) / 2
        magnitudes = values.abs().nan_to_num(nan=math.inf).contiguous()
        down = torch.bucketize(magnitudes, midpoints)
        up = torch.bucketize(magnitudes, midpoints, right=True)
        return (torch.where(down % 2 == 0, down, up) + _FP4_SIGN * values.signbit()).byte()

    def random(self) -> Self:
        """Fill the tensor with codes, all equally likely."""
        return self._draw(0, 2 * _FP4_SIGN - 1)

    def to(self, dtype: Any) -> Any:
        """The values, as a tensor of a float type."""
        values = [*_FP4_MAGNITUDES, *(-value for value in _FP4_MAGNITUDES)]
        return self.data.new_tensor(values, dtype=dtype)[self.data.long()]

    def to_packed_tensor(self, dim: int) -> Any:
        """Two codes a byte along `dim`, the first in the low half. An odd size gains a zero."""
        import torch

        if not 0 <= dim < self.data.ndim:
            raise AssertionError(f"cannot pack axis {dim} of a tensor of rank {self.data.ndim}")
        codes = self.data.movedim(dim, -1)
        codes = torch.nn.functional.pad(codes, (0, codes.shape[-1] % 2))
        return (codes[..., ::2] | codes[..., 1::2] << 4).movedim(-1, dim).contiguous()

    def unpack_packed_tensor(
        self, packed_tensor: Any, dim: int, original_shape: Sequence[int]
    ) -> Any:
        """The codes that `to_packed_tensor(dim)` was made from."""
        import torch

        packed = packed_tensor.movedim(dim, -1)
        codes = torch.stack([packed & 0xF, packed >> 4], dim=-1).flatten(-2)
        return codes[..., : original_shape[dim]].movedim(-1, dim).contiguous()


class MXScaleTensor(_Codes):
    """Eight-bit E8M0 powers of two. Numbers round down, and any not positive and finite is NaN."""

    @staticmethod
    def _encode(values: Any) -> Any:
        codes = (values.frexp().exponent - 1 + _SCALE_BIAS).clamp(0, _SCALE_NAN - 1)
        return codes.where(values.isfinite() & (values > 0), _SCALE_NAN).byte()

    def random(self, low: float | None = None, high: float | None = None) -> Self:
        """Fill the tensor with powers of two from `low` to `high`, each rounded down to one."""
        first = 0 if low is None else _scale_code(low)
        last = _SCALE_NAN - 1 if high is None else _scale_code(high)
        if first > last:
            raise ValueError(f"low must not exceed high, got {low} and {high}")
        return self._draw(first, last)

    def to(self, dtype: Any) -> Any:
        """The values, as a tensor of a float type."""
        return fp8e8m0_to_float32(self.data).to(dtype)


def _scale_code(value: float) -> int:
    if not 0 < value < math.inf:
        raise ValueError(f"a scale must be positive and finite, got {value}")
    return min(max(math.frexp(value)[1] - 1 + _SCALE_BIAS, 0), _SCALE_NAN - 1)


def fp8e8m0_to_float32(scale: Any) -> Any:
    """The values of a tensor of E8M0 bytes."""
    import torch

    powers = [2.0 ** (code - _SCALE_BIAS) for code in range(_SCALE_NAN)]
    values = torch.tensor([*powers, math.nan], dtype=torch.float32, device=scale.device)
    return values[scale.view(torch.uint8).long()]
