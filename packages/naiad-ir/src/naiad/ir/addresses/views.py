"""A tile as an access sees it, through broadcasts, transposes and added unit axes."""

from __future__ import annotations

from typing import NamedTuple

from naiad.ir import ops
from naiad.ir.core import Value
from naiad.ir.types import Shape

#: For each axis of a tile, the axis of another that indexes it. None means index zero.
AxisMap = tuple[int | None, ...]


class View(NamedTuple):
    """`value`, indexed by the axes of an access."""

    value: Value
    axes: AxisMap

    @classmethod
    def of(cls, value: Value) -> View:
        """The tile as it is."""
        return cls(value, tuple(k if size > 1 else None for k, size in enumerate(value.shape)))

    def beside(self, operand: Value) -> View:
        """An operand of the elementwise op that computes this tile."""
        return View(operand, self.axes)

    def underlying(self) -> View:
        """The same elements, seen in the tile that they were rearranged from."""
        view = self
        while (axes := source_axes(view.value)) is not None:
            assert view.value.producer
            source = view.value.producer.operands[0]
            view = View(source, tuple(None if k is None else view.axes[k] for k in axes))
        return view


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size > 1]


def source_axes(value: Value) -> AxisMap | None:
    """If `value` only rearranges whole axes of its source, which of its axes index that source."""
    op = value.producer
    if type(op) is ops.Broadcast or type(op) is ops.Hint:
        return View.of(op.source).axes
    if type(op) is ops.Transpose:
        shape = op.source.shape
        return tuple(op.order.index(k) if size > 1 else None for k, size in enumerate(shape))
    if type(op) is ops.Reshape:
        old, new = long_axes(op.source.shape), long_axes(op.shape)
        if [op.source.shape[k] for k in old] == [op.shape[k] for k in new]:
            moved = dict(zip(old, new, strict=True))
            return tuple(moved.get(k) for k in range(len(op.source.shape)))
    return None


def uniform_scalar(value: Value) -> Value | None:
    """The scalar that every element of `value` repeats, if there is one."""
    source = View.of(value).underlying().value
    return None if source.shape else source
