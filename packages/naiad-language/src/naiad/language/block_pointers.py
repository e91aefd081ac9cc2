"""Block pointers: a movable block of a strided array."""

from __future__ import annotations

from typing import Any

from naiad.ir import Shape
from naiad.language import dtypes, rules, windows
from naiad.language.constants import Tuple, as_tuple
from naiad.language.context import Builtin, must_use_result
from naiad.language.errors import RuleError
from naiad.language.tensors import Composite, method, tensor


class BlockPointer(Composite):
    """What `make_block_ptr` gives. `load` and `store` take it in place of a tile of pointers."""

    def __init__(
        self, base: tensor, shape: Tuple, strides: Tuple, offsets: Tuple, block_shape: Shape
    ) -> None:
        self.base, self.shape, self.strides = base, shape, strides
        self.offsets, self.block_shape = offsets, Tuple(block_shape)

    @property
    def dtype(self) -> dtypes.dtype:
        return self.base.dtype

    type = dtype

    def __repr__(self) -> str:
        return f"block {list(self.block_shape)} of {self.base}"

    def address(self, boundary_check: Any) -> tuple[tensor, tensor | None]:
        """The block's pointers, and which lie inside the array along the axes to check."""
        given = () if boundary_check is None else boundary_check
        axes = as_tuple(given)
        checked = [rules.require_axis(axis, len(self.shape)) for axis in axes]
        array = self.base, self.shape, self.strides
        return windows.block_at(*array, self.offsets, self.block_shape, checked)


@Builtin
def make_block_ptr(
    base: tensor, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
) -> BlockPointer:
    """Point at the block that starts at `offsets` in an array of `shape` and `strides`.

    `order` lists the axes from the fastest in memory to the slowest. It changes no result.
    """
    block = dtypes.check_shape(as_tuple(block_shape))
    rank = len(block)
    axes = as_tuple(order)
    if sorted(rules.require_int(axis, "order") for axis in axes) != list(range(rank)):
        raise RuleError(f"order must list each of the {rank} axes once, got {list(axes)}")
    return BlockPointer(
        windows.require_base(base),
        windows.scalars(shape, rank, dtypes.int64, "shape"),
        windows.scalars(strides, rank, dtypes.int64, "strides"),
        windows.scalars(offsets, rank, dtypes.int64, "offsets"),
        block,
    )


@method
def advance(base: BlockPointer, offsets: Any) -> BlockPointer:
    """A block pointer moved by `offsets` elements along each axis."""
    if not isinstance(base, BlockPointer):
        raise RuleError(f"advance needs a block pointer, got {rules.describe(base)}")
    steps = windows.scalars(offsets, len(base.offsets), dtypes.int64, "offsets")
    moved = Tuple(offset + step for offset, step in zip(base.offsets, steps, strict=True))
    return BlockPointer(base.base, base.shape, base.strides, moved, base.block_shape)


must_use_result(advance, "Write `pointer = tl.advance(pointer, ...)`.")
BlockPointer.advance = advance  # type: ignore[attr-defined]
