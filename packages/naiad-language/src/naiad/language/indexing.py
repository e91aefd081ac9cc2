"""Reading and replacing parts of a tile: `x[2]`, `x[:, 16:32]`, `x[i]` and `x[i] = row`.

Every entry of an index picks evenly spaced positions along one axis, or those in a tile. Compile-time
positions become slices and reshapes where they can, which a GPU does by renaming registers. The
rest become gathers. A replacement spreads the new values over the whole tile and selects.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from naiad.ir import ops
from naiad.ir.ops.shapes import replace_axis
from naiad.language import dtypes, operators, program, rules, shapes
from naiad.language.context import current
from naiad.language.distances import distance
from naiad.language.dtypes import int32
from naiad.language.errors import RuleError
from naiad.language.tensors import emit, tensor

#: Beyond every axis, and far enough from the ends of int32 that no position wraps back inside.
_FAR = 1 << 30


class _Run(NamedTuple):
    """`length` positions along an axis. `start` is a compile-time integer or an int32 scalar."""

    start: Any
    length: int = 1
    step: int = 1


def subscript(source: tensor, index: Any) -> tensor:
    """`source[index]`."""
    entries = index if isinstance(index, tuple) else (index,)
    if not source.shape and all(entry is None or _is_whole(entry) for entry in entries):
        # Published kernels index scalars as they do tiles, as in `pid[:, None]`.
        return rules.reshape(source, (1,) * sum(entry is None for entry in entries))
    picks, shape = _resolve(source, entries)
    for axis, pick in picks.items():
        source = _take(source, axis, pick)
    return rules.reshape(source, shape)


def replaced(source: tensor, indices: Sequence[Any], value: Any) -> tensor:
    """What `source` is after `source[indices[0]][indices[1]]... = value`."""
    index, *inner = indices
    if inner:
        value = replaced(subscript(source, index), inner, value)
    picks, shape = _resolve(source, index if isinstance(index, tuple) else (index,))
    runs = {axis: pick for axis, pick in picks.items() if isinstance(pick, _Run)}
    if len(runs) < len(picks):
        raise RuleError("cannot assign through a tile of indices", "choose with tl.where")
    full = source.handle.shape
    part = tuple(runs[axis].length if axis in runs else size for axis, size in enumerate(full))
    spread, mask = _new_part(value, source.dtype, shape, part), None
    for axis, run in runs.items():
        spread = _spread(spread, axis, run, full[axis])
        covered = shapes.along_axis(_covered(run, full[axis]), axis, len(full))
        mask = covered if mask is None else mask & covered
    spread = rules.broadcast_to(spread, full)
    if mask is None:
        return spread
    chosen = rules.broadcast_to(mask, full).handle
    return emit(ops.Select(chosen, spread.handle, source.handle), source.dtype)


# From an index to positions


def _is_whole(entry: Any) -> bool:
    if isinstance(entry, slice):
        return entry.start is None and entry.stop is None and entry.step is None
    return entry is ...


def _resolve(
    source: tensor, entries: tuple[Any, ...]
) -> tuple[dict[int, _Run | tensor], tuple[int, ...]]:
    """What is picked along each axis that is not kept whole, and the shape of the result."""
    if sum(entry is ... for entry in entries) > 1:
        raise RuleError("an index may hold only one `...`")
    sizes = source.handle.shape
    spare = len(sizes) - sum(entry is not None and entry is not ... for entry in entries)
    if spare < 0 and not sizes:
        raise RuleError(
            f"unsupported tensor index: {source} is a scalar",
            "to reach memory, write tl.load(p + i) or tl.store(p + i, value)"
            * source.dtype.is_ptr(),
        )
    if spare < 0:
        raise RuleError(f"too many indices for a tensor of {len(sizes)} dimensions")
    picks: dict[int, _Run | tensor] = {}
    shape: list[int] = []
    axis = 0
    for entry in entries:
        if entry is None:
            shape.append(1)
        elif entry is ...:
            shape += sizes[axis : axis + spare]
            axis, spare = axis + spare, 0
        else:
            pick, kept = _pick(entry, axis, sizes[axis])
            if kept != (sizes[axis],) or not _is_all(pick):
                picks[axis] = pick
            shape += kept
            axis += 1
    if sum(isinstance(pick, tensor) for pick in picks.values()) > 1:
        raise RuleError("an index may hold only one tile", "index one axis at a time")
    return picks, dtypes.check_shape((*shape, *sizes[axis:]))


def _is_all(pick: _Run | tensor) -> bool:
    return isinstance(pick, _Run) and isinstance(pick.start, int) and pick.step == 1


def _pick(entry: Any, axis: int, size: int) -> tuple[_Run | tensor, tuple[int, ...]]:
    """An entry's positions, and the axes that it gives the result."""
    if isinstance(entry, slice):
        run = _sliced(entry, axis, size)
        return run, (run.length,)
    if isinstance(_integer(entry), int):
        if not -size <= entry < size:
            raise RuleError(f"index {entry} is outside axis {axis}, which has size {size}")
        return _Run(entry % size), ()
    position = _position(entry, size)
    _assert_inside(position, axis, size)
    return (position, position.handle.shape) if position.shape else (_Run(position), ())


def _integer(entry: Any) -> Any:
    is_number = isinstance(entry, int | tensor)
    if is_number and rules.dtype_of_operand(entry).is_bool():
        raise RuleError(
            f"unsupported tensor index: {entry} is boolean",
            "the result would have no static shape; choose with tl.where",
        )
    if not is_number or not rules.dtype_of_operand(entry).is_int():
        raise RuleError(
            f"unsupported tensor index: {rules.describe(entry)}",
            "an index holds integers, slices, `None` and `...`",
        )
    return entry


def _position(index: tensor, size: int) -> tensor:
    """A run-time index as int32, counted from the front."""
    signed = index.dtype.is_int_signed()
    if index.dtype.primitive_bitwidth + (not signed) > 32:
        index = operators.select(index > _FAR, _FAR, index)
        index = operators.select(index < -_FAR, -_FAR, index) if signed else index
    index = rules.cast(index, int32)
    return operators.select(index < 0, _plus(index, size), index) if signed else index


def _plus(lhs: Any, rhs: Any) -> tensor:
    return operators.binary("+", lhs, rhs, sanitize_overflow=False)


def _assert_inside(position: tensor, axis: int, size: int) -> None:
    if current().options.debug:
        message = f"an index is outside axis {axis}, which has size {size}"
        program.device_assert((position >= 0) & (position < size), message)


def _sliced(entry: slice, axis: int, size: int) -> _Run:
    step = 1 if entry.step is None else rules.require_int(entry.step, "the step of a slice")
    if step == 0:
        raise RuleError("the step of a slice must not be zero")
    bounds: list[Any] = [
        each if each is None else _integer(each) for each in (entry.start, entry.stop)
    ]
    is_late = any(isinstance(bound, tensor) for bound in bounds)
    if not is_late:
        start, stop, _ = entry.indices(size)
        length = len(range(start, stop, step))
    else:
        if any(isinstance(bound, tensor) and bound.shape for bound in bounds):
            raise RuleError(f"the bounds of a slice must be scalars, got {bounds[0]}:{bounds[1]}")
        span = None if any(bound is None for bound in bounds) else distance(*bounds)
        if span is None:
            raise RuleError(
                f"the size of this slice of axis {axis} is known only at run time",
                "make the stop the start plus a tl.constexpr, as in `x[i : i + 16]`",
            )
        start, length = bounds[0], len(range(0, span, step))
        if length and abs(step) * (length - 1) >= size:
            raise RuleError(f"a slice that spans {span} cannot fit axis {axis}, of size {size}")
    if length == 0:
        raise RuleError(f"this slice of axis {axis}, which has size {size}, is empty")
    step = step if length > 1 else 1
    if not is_late:
        return _Run(start, length, step)
    first = _position(rules.to_tensor(start), size)
    _assert_inside(first, axis, size)
    if current().options.debug:
        _assert_inside(_plus(first, (length - 1) * step), axis, size)
    return _Run(first, length, step)


# Reading


def _slice(source: tensor, axis: int, start: int, length: int) -> tensor:
    if length == source.shape[axis]:
        return source
    return emit(ops.Slice(source.handle, axis, start, length), source.dtype)


def _gather(source: tensor, axis: int, positions: tensor) -> tensor:
    """The same positions in every row. Those outside the axis give zero."""
    shape = source.handle.shape
    upright = shapes.along_axis(shapes.ravel(positions), axis, len(shape))
    indices = rules.broadcast_to(upright, replace_axis(shape, axis, int(positions.numel)))
    return emit(ops.Gather(source.handle, indices.handle, axis), source.dtype)


def _take(source: tensor, axis: int, pick: _Run | tensor) -> tensor:
    if isinstance(pick, tensor):
        return _gather(source, axis, pick)
    start, length, step = pick
    shape = source.handle.shape
    if isinstance(start, int) and step == 1:
        return _slice(source, axis, start, length)
    if isinstance(start, int) and step > 1 and shape[axis] % step == 0:
        rows = rules.reshape(source, replace_axis(shape, axis, shape[axis] // step, step))
        column = _slice(_slice(rows, axis + 1, start % step, 1), axis, start // step, length)
        return rules.reshape(column, replace_axis(shape, axis, length))
    return _gather(
        source, axis, start if length == 1 else _plus(start, shapes.arange(0, length) * step)
    )


# Replacing


def _new_part(
    value: Any, dtype: dtypes.dtype, shape: tuple[int, ...], part: tuple[int, ...]
) -> tensor:
    """`value`, which broadcasts to `shape`, with the axes of `part`. It is not yet repeated."""
    given = rules.dtype_of_operand(value)
    if (given.is_ptr() or dtype.is_ptr()) and given != dtype:
        raise RuleError(f"cannot assign {given} to a part of a tile of {dtype}")
    new = rules.cast(value, dtype) if isinstance(value, tensor) else rules.constant(value, dtype)
    own = new.handle.shape
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    padded = (1,) * (len(shape) - len(own)) + own
    if len(own) > len(shape) or any(a not in (1, b) for a, b in zip(padded, shape, strict=True)):
        raise RuleError(f"cannot assign {new} to a part of shape {list(shape)}")
    long = iter([size for size, wanted in zip(padded, shape, strict=True) if wanted > 1])
    return rules.reshape(new, tuple(next(long) if size > 1 else 1 for size in part))


def _from_start(run: _Run, size: int) -> tensor:
    """How far each position of the axis lies from the start of `run`, in its direction."""
    ends = shapes.arange(0, size), run.start
    later, earlier = ends if run.step > 0 else ends[::-1]
    return operators.binary("-", later, earlier, sanitize_overflow=False)


def _covered(run: _Run, size: int) -> tensor:
    """Which positions of the axis belong to `run`."""
    if run.length == 1:
        equal: tensor = shapes.arange(0, size) == run.start
        return equal
    offsets, stride = _from_start(run, size), abs(run.step)
    between = (offsets >= 0) & (offsets < run.length * stride)
    return between if stride == 1 else between & (offsets % stride == 0)


def _spread(values: tensor, axis: int, run: _Run, size: int) -> tensor:
    """A tile that has `values` at the positions of `run`, and anything elsewhere."""
    shape = values.handle.shape
    start, length, step = run
    if shape[axis] == 1:
        return values
    if isinstance(start, int) and step == 1 and start % length == size % length == 0:
        single, repeated = (1, length), (size // length, length)
    elif isinstance(start, int) and length * step == size:
        single, repeated = (length, 1), (length, step)
    else:
        offsets = _from_start(run, size)
        return _gather(values, axis, offsets if abs(step) == 1 else offsets // abs(step))
    split = rules.reshape(values, replace_axis(shape, axis, *single))
    copies = rules.broadcast_to(split, replace_axis(shape, axis, *repeated))
    return rules.reshape(copies, replace_axis(shape, axis, size))
