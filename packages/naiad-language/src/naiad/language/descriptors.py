"""Tensor descriptors: blocks of a strided array, padded outside it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from naiad.language import atomics, dtypes, memory, operators, rules, windows
from naiad.language.constants import Tuple, base_type, constexpr_type, tuple_type
from naiad.language.context import Builtin
from naiad.language.errors import RuleError
from naiad.language.tensors import Composite, tensor

_LEAST_ROW_BYTES = 16
_GREATEST_RANK = 5


@dataclass(frozen=True)
class tensor_descriptor_type(base_type):
    """The type of a `tensor_descriptor`."""

    block_type: dtypes.block_type
    shape_type: tuple_type
    strides_type: tuple_type

    def mangle(self) -> str:
        return f"TD{self.block_type.mangle()}"


def _update(atomic: Builtin[tensor]) -> Builtin[None]:
    def function(self: tensor_descriptor, offsets: Any, value: tensor) -> None:
        pointers, mask = self._block(offsets)
        atomic(pointers, self._require_block(value), mask, sem="relaxed")

    function.__name__ = function.__qualname__ = atomic.__name__
    function.__doc__ = f"Apply `{atomic.__name__}` to the block that starts at `offsets`."
    return Builtin(function)


def _rounded_to_tf32(block: tensor) -> tensor:
    """To ten bits of mantissa, ties to even."""
    bits = rules.bitcast(block, dtypes.uint32)
    nearest = operators.binary("+", bits, 0xFFF + (bits >> 13 & 1), sanitize_overflow=False)
    is_finite = bits & 0x7F800000 != 0x7F800000
    return rules.bitcast(operators.select(is_finite, nearest & 0xFFFFE000, bits), dtypes.float32)


class tensor_descriptor(Composite):
    """An array in memory that is read and written a block at a time.

    Loads give padding outside the array, and stores write nothing there.
    """

    def __init__(
        self,
        base: tensor,
        shape: Tuple,
        strides: Tuple,
        block_type: dtypes.block_type,
        pads_with_nan: tensor | bool = False,
        rounds_to_tf32: bool = False,
    ) -> None:
        self.base, self.shape, self.strides = base, shape, strides
        self.block_type, self.pads_with_nan = block_type, pads_with_nan
        self.rounds_to_tf32 = rounds_to_tf32

    @property
    def block_shape(self) -> Tuple:
        return self.block_type.shape

    @property
    def dtype(self) -> dtypes.dtype:
        return self.block_type.element_ty

    @property
    def type(self) -> tensor_descriptor_type:
        return tensor_descriptor_type(self.block_type, self.shape.type, self.strides.type)

    def __repr__(self) -> str:
        return f"tensordesc<{self.block_type}>"

    def _block(self, offsets: Any) -> tuple[tensor, tensor | None]:
        starts = windows.scalars(offsets, len(self.shape), dtypes.int64, "offsets")
        array, axes = (self.base, self.shape, self.strides), range(len(starts))
        return windows.block_at(*array, starts, self.block_shape, axes, is_descriptor=True)

    def _rows(self, rows: Any, column: Any) -> tuple[tensor, tensor | None]:
        if len(self.block_shape) != 2 or self.block_shape[0] != 1:
            raise RuleError(f"gather and scatter need a block of one row, got {self}")
        if not isinstance(rows, tensor) or len(rows.shape) != 1 or not rows.dtype.is_int():
            raise RuleError(f"the rows must be a 1-D tile of integers, got {rules.describe(rows)}")
        start = windows.scalars(column, 1, dtypes.int64, "the column")
        columns = windows.indices_from(start, self.block_shape[1:])
        indices = [rules.cast(rows, dtypes.int64), *columns]
        return windows.address(self.base, self.shape, self.strides, indices, range(2))

    def _require_block(self, value: Any) -> tensor:
        if not isinstance(value, tensor) or value.shape != self.block_shape:
            raise RuleError(f"expected a block of shape {list(self.block_shape)}, got {value}")
        return value

    def _read(self, pointers: tensor, mask: tensor | None) -> tensor:
        padding = None
        if self.dtype.is_floating() and self.pads_with_nan is not False:
            padding = operators.select(self.pads_with_nan, float("nan"), 0.0)
        block = memory.load(pointers, mask, padding)
        return _rounded_to_tf32(block) if self.rounds_to_tf32 else block

    @Builtin
    def load(self, offsets: Any) -> tensor:
        """Read the block that starts at `offsets`."""
        return self._read(*self._block(offsets))

    @Builtin
    def store(self, offsets: Any, value: tensor) -> None:
        """Write the block that starts at `offsets`."""
        pointers, mask = self._block(offsets)
        memory.store(pointers, self._require_block(value), mask)

    @Builtin
    def gather(self, x_offsets: tensor, y_offset: Any) -> tensor:
        """Read a one-row block from each of the rows `x_offsets`, starting at column `y_offset`."""
        return self._read(*self._rows(x_offsets, y_offset))

    @Builtin
    def scatter(self, value: tensor, x_offsets: tensor, y_offset: Any) -> None:
        """The inverse of `gather`."""
        pointers, mask = self._rows(x_offsets, y_offset)
        memory.store(pointers, value, mask)

    atomic_add = _update(atomics.atomic_add)
    atomic_min = _update(atomics.atomic_min)
    atomic_max = _update(atomics.atomic_max)
    atomic_and = _update(atomics.atomic_and)
    atomic_or = _update(atomics.atomic_or)
    atomic_xor = _update(atomics.atomic_xor)


@Builtin
def make_tensor_descriptor(
    base: tensor, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> tensor_descriptor:
    """Describe an array of 1 to 5 axes whose last axis is contiguous.

    `padding_option` is "zero" or "nan". A row of the block must have at least 16 bytes.
    """
    pointee = memory.pointee_of(windows.require_base(base))
    block = dtypes.block_type(pointee, block_shape)
    rank = len(block.shape)
    if not 1 <= rank <= _GREATEST_RANK:
        raise RuleError(f"a descriptor has 1 to {_GREATEST_RANK} axes, got {rank}")
    row_bytes = block.shape[-1] * pointee.element.bytes
    if row_bytes < _LEAST_ROW_BYTES:
        raise RuleError(
            f"a row of a descriptor's block must have at least {_LEAST_ROW_BYTES} bytes, "
            f"got {row_bytes}"
        )
    sizes = windows.scalars(shape, rank, dtypes.int32, "shape")
    steps = windows.scalars(strides, rank, dtypes.int64, "strides")
    last = strides[-1] if isinstance(strides, tuple) else strides
    if not isinstance(last, tensor) and last != 1:
        raise RuleError(f"the last stride of a descriptor must be 1, got {last}")
    return tensor_descriptor(
        base, sizes, steps, block, windows.pads_with_nan(padding_option, pointee)
    )


def _require_descriptor(value: Any) -> tensor_descriptor:
    if not isinstance(value, tensor_descriptor):
        raise RuleError(f"expected a tensor descriptor, got {rules.describe(value)}")
    return value


@Builtin
def load_tensor_descriptor(desc: tensor_descriptor, offsets: Any) -> tensor:
    """`desc.load(offsets)`."""
    return _require_descriptor(desc).load(offsets)


@Builtin
def store_tensor_descriptor(desc: tensor_descriptor, offsets: Any, value: tensor) -> None:
    """`desc.store(offsets, value)`."""
    _require_descriptor(desc).store(offsets, value)


def str_to_ty(name: Any, c: Any = None) -> Any:
    """The type that a signature spells as `name`. `c` is the value of a "constexpr"."""
    if isinstance(name, tuple):
        return tuple_type([str_to_ty(each, c) for each in name], getattr(name, "_fields", None))
    if name.startswith("constexpr"):
        return constexpr_type(c)
    if not name.startswith("tensordesc<"):
        return dtypes.parse_dtype(name)
    element, _, sizes = name.removeprefix("tensordesc<").partition("]")[0].partition("[")
    block = dtypes.block_type(dtypes.parse_dtype(element), [int(n) for n in sizes.split(",")])
    rank = len(block.shape)
    return tensor_descriptor_type(
        block, tuple_type([dtypes.int32] * rank), tuple_type([dtypes.int64] * rank)
    )
