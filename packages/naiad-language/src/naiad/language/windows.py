"""A block of a strided array, as a tile of pointers and a mask.

Block pointers and tensor descriptors both reduce to this.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import Any

from naiad.ir import Shape, ops
from naiad.language import dtypes, rules, shapes
from naiad.language.constants import Tuple, as_tuple
from naiad.language.context import current
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, tensor


def require_base(base: Any) -> tensor:
    if not isinstance(base, tensor) or not base.type.is_ptr():
        raise RuleError(f"the base must be a scalar pointer, got {rules.describe(base)}")
    return base


def scalars(values: Any, rank: int, dtype: dtypes.dtype, role: str) -> Tuple:
    """One integer scalar of `dtype` for each axis."""
    given = as_tuple(values)
    if len(given) != rank:
        raise RuleError(f"{role} must have an entry for each of {rank} axes, got {len(given)}")
    for each in given:
        if not rules.dtype_of_operand(each).is_int() or (isinstance(each, tensor) and each.shape):
            raise RuleError(f"{role} must hold integer scalars, got {each}")
    return Tuple(rules.convert(each, dtype) for each in given)


def indices_from(offsets: Sequence[tensor], block: Shape) -> list[tensor]:
    """For each axis, the int64 indices of the block that starts at `offsets`."""
    return [
        rules.cast(offset, dtypes.int64) + rules.cast(shapes.arange(0, size), dtypes.int64)
        for offset, size in zip(offsets, block, strict=True)
    ]


def address(
    base: tensor,
    shape: Sequence[tensor],
    strides: Sequence[tensor],
    indices: Sequence[tensor],
    checked: Container[int],
) -> tuple[tensor, tensor | None]:
    """The pointers to every combination of `indices`, and which lie inside the `checked` axes."""
    pointers, mask = base, None
    for axis, vector in enumerate(indices):
        index = shapes.along_axis(vector, axis, len(indices))
        pointers = pointers + index * strides[axis]
        if axis in checked:
            inside = (index >= 0) & (index < shape[axis])
            mask = inside if mask is None else mask & inside
    return pointers, mask


def block_at(
    base: tensor,
    shape: Sequence[tensor],
    strides: Sequence[tensor],
    starts: Sequence[tensor],
    block: Shape,
    checked: Iterable[int],
    is_descriptor: bool = False,
) -> tuple[tensor, tensor | None]:
    """`address` for the block that begins at `starts`."""
    axes = tuple(sorted(set(checked)))
    pointers, mask = address(base, shape, strides, indices_from(starts, block), axes)
    if current().options.marks_blocks:
        numbers = (tuple(each.handle for each in group) for group in (shape, strides, starts))
        sizes, steps, corner = numbers
        source = pointers.handle
        mark = ops.Block(
            source, base.handle, sizes, steps, corner, source.shape, axes, is_descriptor
        )
        pointers = emit(mark, base.dtype)
    return pointers, mask


def pads_with_nan(padding_option: Any, pointee: dtypes.dtype) -> bool:
    nan = rules.require_choice(padding_option, ("", "zero", "nan"), "padding_option") == "nan"
    if nan and not pointee.is_floating():
        raise RuleError(f"padding with NaN needs floats, got {pointee}")
    return nan
