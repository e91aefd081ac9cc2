"""Making tiles, and moving their elements."""

from __future__ import annotations

import math
from typing import Any

from naiad.ir import Shape, ops
from naiad.ir.ops.shapes import replace_axis
from naiad.language import dtypes, operators, rules
from naiad.language.constants import Tuple, as_tuple
from naiad.language.context import Builtin
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, method, tensor


def listed(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """The items of a call that takes either one sequence or its items."""
    return values[0] if len(values) == 1 and isinstance(values[0], tuple) else values


def _shape(sizes: Any) -> Shape:
    return dtypes.check_shape(as_tuple(sizes))


@Builtin
def arange(start: int, end: int) -> tensor:
    """The int32 tile `start`, `start + 1`, ..., `end - 1`."""
    first = rules.require_int(start, "the start of arange")
    size = rules.require_int(end, "the end of arange") - first
    if size < 1:
        raise RuleError(f"the end of arange must be greater than its start, got {start} and {end}")
    if not rules.fits(first, dtypes.int32) or not rules.fits(end - 1, dtypes.int32):
        raise RuleError(f"arange must fit in int32, got {start} and {end}")
    ramp = emit(ops.Iota(*dtypes.check_shape((size,))))
    return operators.binary("+", ramp, first, sanitize_overflow=False) if first else ramp


@Builtin
def full(shape: Any, value: Any, dtype: dtypes.dtype) -> tensor:
    """A tile of `shape` filled with a scalar."""
    to = dtypes.require_dtype(dtype)
    if isinstance(value, tensor):
        if value.numel != 1:
            raise RuleError(f"full needs a scalar to fill with, got {value}")
        scalar = rules.cast(rules.reshape(value, ()), to)
    elif to.is_ptr() or not isinstance(value, int | float):
        scalar = rules.cast(value, to)
    else:
        scalar = rules.constant(value, to)
    return rules.broadcast_to(scalar, _shape(shape))


@Builtin
def zeros(shape: Any, dtype: dtypes.dtype) -> tensor:
    """A tile of zeros."""
    return full(shape, 0, dtype)


@Builtin
def zeros_like(input: Any) -> tensor:
    """Zeros with the shape and type of `input`."""
    model = rules.to_tensor(input)
    return full(model.shape, 0, model.dtype)


@Builtin
def broadcast(input: Any, other: Any) -> Tuple:
    """Both tensors, repeated to their common shape."""
    return Tuple(rules.broadcast(rules.to_tensor(input), rules.to_tensor(other)))


@method
def broadcast_to(input: Any, *shape: Any) -> tensor:
    """Repeat along axes of size 1, and along new leading axes, to reach `shape`."""
    return rules.broadcast_to(rules.to_tensor(input), _shape(listed(shape)))


@method
def reshape(input: Any, *shape: Any, can_reorder: bool = False) -> tensor:
    """The same elements in another shape. They keep their order, even with `can_reorder`."""
    source, sizes = rules.to_tensor(input), _shape(listed(shape))
    if math.prod(sizes) != source.numel:
        raise RuleError(
            f"cannot reshape {source}, with {source.numel} elements, "
            f"to {list(sizes)}, with {math.prod(sizes)}"
        )
    return rules.reshape(source, sizes)


@method
def view(input: Any, *shape: Any) -> tensor:
    """An older name of `reshape`."""
    return reshape(input, *shape)


@method
def ravel(x: Any, can_reorder: bool = False) -> tensor:
    """The elements along one axis, in row-major order."""
    return reshape(x, rules.to_tensor(x).numel)


@method
def item(input: Any) -> tensor:
    """The only element of a tile, as a scalar."""
    return reshape(input, ())


@method
def expand_dims(input: Any, axis: Any) -> tensor:
    """Insert axes of size 1. `axis`, one or several, counts in the result."""
    source = rules.to_tensor(input)
    given = as_tuple(axis)
    rank = len(source.shape) + len(given)
    axes = [rules.require_axis(each, rank) for each in given]
    if len(set(axes)) < len(axes):
        raise RuleError(f"expand_dims got duplicate axes: {axes}")
    sizes = iter(source.handle.shape)
    return rules.reshape(source, tuple(1 if n in axes else next(sizes) for n in range(rank)))


@Builtin
def unsqueeze(x: Any, dim: int) -> tensor:
    """Insert an axis of size 1."""
    return expand_dims(x, dim)


@Builtin
def squeeze(x: Any, dim: int) -> tensor:
    """Remove an axis of size 1."""
    source = rules.to_tensor(x)
    axis = rules.require_axis(dim, len(source.shape))
    if source.shape[axis] != 1:
        raise RuleError(f"squeeze needs an axis of size 1, got axis {axis} of {source}")
    return rules.reshape(source, replace_axis(source.handle.shape, axis))


@method
def permute(input: Any, *dims: Any) -> tensor:
    """Reorder the axes: axis `i` of the result is axis `dims[i]` of `input`."""
    source = rules.to_tensor(input)
    rank = len(source.shape)
    order = tuple(rules.require_axis(axis, rank) for axis in listed(dims))
    if sorted(order) != list(range(rank)):
        raise RuleError(f"{list(order)} is not an order of the {rank} axes of {source}")
    if order == tuple(range(rank)):
        return source
    return emit(ops.Transpose(source.handle, order), source.dtype)


@method
def trans(input: Any, *dims: Any) -> tensor:
    """`permute`, which without `dims` swaps the last two axes."""
    if listed(dims):
        return permute(input, *dims)
    rank = len(rules.to_tensor(input).shape)
    if rank < 2:
        raise RuleError(f"trans needs at least two dimensions, got {input}")
    return permute(input, *range(rank - 2), rank - 1, rank - 2)


@Builtin
def cat(input: Any, other: Any, can_reorder: bool = False, dim: int = 0) -> tensor:
    """`other` after `input` along `dim`. They keep their order, even with `can_reorder`."""
    common = rules.result_dtype((input, other))
    first, second = rules.convert(input, common), rules.convert(other, common)
    axis = rules.require_axis(dim, len(first.shape))
    shapes = first.handle.shape, second.handle.shape
    if len(shapes[0]) != len(shapes[1]) or len({replace_axis(s, axis) for s in shapes}) > 1:
        raise RuleError(
            f"cat needs shapes that differ only along axis {axis}, got {first} and {second}"
        )
    return emit(ops.Concat(first.handle, second.handle, axis), common)


@Builtin
def join(a: Any, b: Any) -> tensor:
    """Pair the elements of two tensors along a new last axis of size 2."""
    first, second = (expand_dims(each, -1) for each in rules.unify(a, b))
    return cat(first, second, dim=-1)


@method
def split(a: Any) -> Tuple:
    """The inverse of `join`: the two halves of a last axis of size 2, without that axis."""
    source = rules.to_tensor(a)
    shape = source.handle.shape
    if shape[-1:] != (2,):
        raise RuleError(f"split needs a last axis of size 2, got {source}")
    halves = (emit(ops.Slice(source.handle, len(shape) - 1, n, 1), source.dtype) for n in (0, 1))
    return Tuple(rules.reshape(half, shape[:-1]) for half in halves)


@Builtin
def interleave(a: Any, b: Any) -> tensor:
    """Alternate the elements of two tensors along the last axis."""
    pairs = join(a, b)
    shape = pairs.handle.shape
    return rules.reshape(pairs, (*shape[:-2], math.prod(shape[-2:])))


@method
def gather(src: Any, index: Any, axis: int) -> tensor:
    """Pick elements along `axis`, as `numpy.take_along_axis`. An index outside it gives zero."""
    source = rules.require_tensor(src, "the source of gather")
    indices = rules.require_tensor(index, "the index of gather")
    along = rules.require_axis(axis, len(source.shape))
    if not indices.dtype.is_int():
        raise RuleError(f"gather needs integer indices, got {indices.dtype}")
    shapes = source.handle.shape, indices.handle.shape
    if len(shapes[0]) != len(shapes[1]) or len({replace_axis(s, along) for s in shapes}) > 1:
        raise RuleError(
            f"gather needs shapes that differ only along axis {along}, got {source} and {indices}"
        )
    return emit(ops.Gather(source.handle, indices.handle, along), source.dtype)


def along_axis(vector: tensor, axis: int, rank: int) -> tensor:
    """A 1-D tile as one of `rank` dimensions that varies along `axis`."""
    return rules.reshape(vector, replace_axis((1,) * rank, axis, *vector.handle.shape))


def positions(shape: Shape, axis: int) -> tensor:
    """Each element's index along `axis`."""
    return rules.broadcast_to(along_axis(arange(0, shape[axis]), axis, len(shape)), shape)


@method
def flip(x: Any, dim: int | None = None) -> tensor:
    """Reverse along `dim`, by default the last axis."""
    source = rules.to_tensor(x)
    axis = rules.require_axis(-1 if dim is None else dim, len(source.shape))
    return gather(source, source.shape[axis] - 1 - positions(source.handle.shape, axis), axis)
