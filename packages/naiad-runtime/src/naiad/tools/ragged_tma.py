"""Descriptors whose bounds along one axis a kernel chooses for each access.

A batch of sequences of unequal length is one tensor, and a block must not spill from one sequence
into the next. A descriptor has fixed bounds, so the ragged axis is declared to be `_SPAN` long and
a slice is moved to its end, where the ordinary bounds check cuts it off. Two more axes in front
move the address back to where the slice really lies: one adds its end, and one takes `_SPAN` away.
"""

# In a kernel a `constexpr` is its value, which mypy cannot know.
# mypy: disable-error-code="assignment, operator"

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import naiad.language as tl
from naiad.runtime.jit import jit
from naiad.tools.tensor_descriptor import TensorDescriptor

_SPAN = tl.constexpr(2**30)


def create_ragged_descriptor(
    T: Any, block_shape: Sequence[int], ragged_dim: int = 0
) -> TensorDescriptor:
    """Describe a tensor of 2 or 3 axes that is cut into slices along any but the last."""
    plain = TensorDescriptor.from_tensor(T, block_shape)
    shape, rank, span = list(plain.shape), len(plain.shape), _SPAN.value
    if rank not in (2, 3):
        raise ValueError(f"a ragged tensor has 2 or 3 axes, got the shape {shape}")
    if not -rank <= ragged_dim < rank or ragged_dim % rank == rank - 1:
        raise ValueError(f"ragged_dim must be an axis before the last of {rank}, got {ragged_dim}")
    if shape[ragged_dim] > span:
        raise ValueError(f"the ragged axis may have 2**30 elements, and has {shape[ragged_dim]}")
    shape[ragged_dim], stride = span, plain.strides[ragged_dim]
    # Copy engines take no negative stride. Addresses wrap, so `span` of these steps subtract.
    backwards = 2**64 // span - stride
    return TensorDescriptor(
        T, [span + 1, span + 1, *shape], [backwards, stride, *plain.strides], [1, 1, *block_shape]
    )


@jit
def to_ragged_indices(slice_off: Any, slice_size: Any, row: Any) -> Any:
    """The offsets on the two added axes and the ragged one, for `row` of a slice."""
    tl.device_assert(row >= 0, "a ragged offset must not be negative")
    return _SPAN, slice_off + slice_size, _SPAN - slice_size + row


@jit
def _offsets(slice_off: Any, slice_size: Any, coords: Any, ragged_dim: tl.constexpr) -> Any:
    axis: tl.constexpr = ragged_dim + len(coords) if ragged_dim < 0 else ragged_dim
    back, end, row = to_ragged_indices(slice_off, slice_size, coords[axis])
    return [back, end] + coords[:axis] + [row] + coords[axis + 1 :]


@jit
def load_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, ragged_dim: tl.constexpr = 0
) -> Any:
    """Read the block at `coords` of `T[slice_off : slice_off + slice_size]`, with zeros past it."""
    block = TMA.load(_offsets(slice_off, slice_size, coords, ragged_dim))
    return block.reshape(block.shape[2:])


@jit
def store_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = 0
) -> None:
    """Write the part of a block that lies in the slice."""
    TMA.store(_offsets(slice_off, slice_size, coords, ragged_dim), data[None, None])


@jit
def atomic_add_ragged(
    TMA: Any, slice_off: Any, slice_size: Any, coords: Any, data: Any, ragged_dim: tl.constexpr = 0
) -> None:
    """Add the part of a block that lies in the slice."""
    TMA.atomic_add(_offsets(slice_off, slice_size, coords, ragged_dim), data[None, None])
