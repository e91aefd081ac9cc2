"""Chooses the axes of tiles to suit memory, so that loops use tensors in place.

Merging. A contiguous axis that is shorter than a cache line grows, as `merging` describes.

Splitting. A flat index that `// c` and `% c` take apart addresses a grid with rows of `c`. As one
axis that is many short runs, each to be copied. As two axes it is a single box, even where one of
them has stride zero.

Sinking. Vectors lie along a tile's last axis. If memory is contiguous along another, as in the sum
of a matrix's columns, that axis moves to the end, and no tile has to be transposed.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict

from naiad.cpu.preparing.axes import Axes, Axis, Part, rearrange
from naiad.cpu.preparing.merging import merge_programs
from naiad.ir import Builder, Function, Number, Op, Region, Value, ops
from naiad.ir.addresses import uniform_scalar
from naiad.ir.addresses.boxes import slope_along
from naiad.ir.addresses.views import long_axes
from naiad.ir.passes import eliminate_common_ops, eliminate_dead_code, hoist_invariants, simplify
from naiad.ir.passes.constants import constant_of
from naiad.ir.rewriting import rewrite

# Shorter rows leave most of a vector idle.
_SHORTEST_SPLIT_ROW, _SHORTEST_SUNK_ROW = 8, 4
_MOST_SPLITS = 3
_MERGED_ROW, _LARGEST_MERGED_TILE = 16, 1 << 15
# How many trips a loop is taken to make.
_TRIPS = 8


def arrange_axes(function: Function) -> int:
    """Gives how many programs now run as one."""
    if not any(_is_division(op) or _is_planar(op) for op in function.body.walk()):
        return 1
    axes = Axes.of(function)
    merged = _merge(function, axes) if axes else 1
    if merged > 1:
        axes = Axes.of(function)
    for _ in range(_MOST_SPLITS):
        if not (axes and _split(function, axes)):
            break
        axes = Axes.of(function)
    if axes:
        _sink(function, axes)
    return merged


def _is_division(op: Op) -> bool:
    divides = type(op) is ops.Binary and op.kind in ("div", "rem")
    return divides and op.result.element.is_integer and bool(op.result.shape)


def _is_planar(op: Op) -> bool:
    return isinstance(op, ops.Access) and len(long_axes(op.pointer.shape)) > 1


def _tidy(function: Function) -> None:
    for step in simplify, hoist_invariants, eliminate_common_ops, eliminate_dead_code:
        step(function)


# Merging


def _merge(function: Function, axes: Axes) -> int:
    loads = [op for op in function.body.walk() if type(op) is ops.Load and _is_planar(op)]
    narrow = [
        axis
        for load in loads
        for position, axis in enumerate(axes[load])
        if axis and axis.size < _MERGED_ROW
        if slope_along(load.pointer, position) == load.result.element.bytes
    ]
    for axis in dict.fromkeys(narrow):
        largest = max(load.result.type.size for load in loads)
        divisors = [constant_of(op.rhs) for op in _cuts(function, axes)[axis] if _is_division(op)]
        # A row that `%` cuts into short runs would be gathered by lane.
        short = [int(divisor) for divisor in divisors if divisor and divisor < _MERGED_ROW]
        count = min(math.gcd(_MERGED_ROW, *short) // axis.size, _LARGEST_MERGED_TILE // largest)
        if count > 1 and merge_programs(function, axes, axis, count):
            _tidy(function)
            return count
    return 1


# Splitting


def _masks(function: Function) -> set[Value]:
    """The conditions that bound an access."""
    pending = [op.mask for op in function.body.walk() if isinstance(op, ops.Access) and op.mask]
    found: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in found and value.producer:
            found.add(value)
            operands = value.producer.operands
            # A box never sees the second choice of a `select`.
            operands = operands[:2] if type(value.producer) is ops.Select else operands
            pending += [operand for operand in operands if operand.element is value.element]
    return found


def _cuts(function: Function, axes: Axes) -> dict[Axis, list[ops.Binary | ops.Compare]]:
    """For each axis, the divisions and bounds of a ramp along it."""
    cuts: dict[Axis, list[ops.Binary | ops.Compare]] = defaultdict(list)
    masks = _masks(function)
    for op in function.body.walk():
        if not isinstance(op, ops.Binary | ops.Compare):
            continue
        if _is_division(op) or (type(op) is ops.Compare and op.result in masks):
            for position, axis in enumerate(axes[op]):
                if axis and _cuts_along(op, position):
                    cuts[axis].append(op)
    return cuts


def _cuts_along(op: ops.Binary | ops.Compare, position: int) -> bool:
    slope, divisor = slope_along(op.lhs, position), constant_of(op.rhs)
    if slope and divisor and _is_division(op):
        return slope % divisor != 0  # Otherwise the quotient is a ramp too.
    return bool(slope or slope_along(op.rhs, position))


def _row_length(axis: Axis, cuts: list[ops.Binary | ops.Compare], axes: Axes) -> int | None:
    """The least divisor, if it cuts the axis evenly and every other one is a multiple of it."""
    divisors = []
    for op in cuts:
        if slope_along(op.lhs, axes[op].index(axis)) != 1:
            return None
        if isinstance(op, ops.Binary):
            divisors.append(int(constant_of(op.rhs) or 0))
        elif op.predicate not in ("lt", "ge") or not uniform_scalar(op.rhs):
            return None
    length = min(divisors, default=0)
    suits = 1 < length < axis.size and not any(n % length for n in (axis.size, *divisors))
    return length if suits else None


def _split(function: Function, axes: Axes) -> bool:
    accesses = [op for op in function.body.walk() if isinstance(op, ops.Access)]
    widest = max(map(axes.long, accesses), key=len, default=[])
    lengths: dict[Axis, int] = {}
    units: dict[Op, int] = {}
    for axis, cuts in _cuts(function, axes).items():
        length = _row_length(axis, cuts, axes)
        if length and (length >= _SHORTEST_SPLIT_ROW or axis in widest[:-1]):
            lengths[axis] = length
            units.update(dict.fromkeys(cuts, length))
    if not lengths:
        return False

    def in_rows(long: list[Axis]) -> list[Part]:
        parts = []
        for axis in long:
            if length := lengths.get(axis):
                parts.append(Part(axis, axis.size // length, length))
            parts.append(Part(axis, length or axis.size))
        return parts

    new = rearrange(function, axes, in_rows)
    units = {new[op]: unit for op, unit in units.items()}
    rewrite(function.body, lambda op, b: _by_rows(op, units[op], b) if op in units else None)
    _tidy(function)
    return True


def _by_rows(op: Op, unit: int, b: Builder) -> Value:
    """Restate a cut in terms of the quotient by `unit`, which varies only from row to row."""
    assert isinstance(op, ops.Binary | ops.Compare)
    element = op.lhs.element
    assert isinstance(element, Number)
    zero, step, highest = (b.constant(n, element, op.lhs.shape) for n in (0, unit, element.highest))
    row, rows = (b.binary("div", side, step) for side in (op.lhs, op.rhs))
    if isinstance(op, ops.Compare):
        by_row = b.compare(op.predicate, row, rows)
        if (bound := constant_of(op.rhs)) and bound > 0 and bound % unit == 0:
            return by_row
        # The bound may fall inside a row. Then only the rows before that one count as whole.
        is_whole = b.compare("eq", b.binary("rem", op.rhs, step), zero)
        is_whole = b.binary("and", is_whole, b.compare("gt", op.rhs, zero))
        is_early = b.compare("lt", row, b.select(is_whole, highest, rows))
        return b.select(is_early, by_row, b.compare(op.predicate, op.lhs, op.rhs))
    if op.kind == "div":
        return b.binary("div", row, rows)
    whole_rows = b.binary("mul", b.binary("rem", row, rows), step)
    return b.binary("add", whole_rows, b.binary("rem", op.lhs, step))


# Sinking


def _count_contiguous_bytes(region: Region, axes: Axes, trips: int, votes: Counter[Axis]) -> None:
    for op in region.ops:
        for nested in op.regions:
            repeats = _TRIPS if isinstance(op, ops.For | ops.While) else 1
            _count_contiguous_bytes(nested, axes, trips * repeats, votes)
        if isinstance(op, ops.Load | ops.Store) and _is_planar(op):
            tile, long = op.accessed_type(), long_axes(op.pointer.shape)
            # With no proof for any axis, the author's order is the best guess.
            contiguous = [
                k for k in long if slope_along(op.pointer, k) == tile.element.bytes
            ] or long
            axis = axes[op][contiguous[-1]]
            assert axis
            votes[axis] += trips * tile.size * tile.element.bytes


def _sink(function: Function, axes: Axes) -> None:
    votes: Counter[Axis] = Counter()
    _count_contiguous_bytes(function.body, axes, 1, votes)
    tiles = [axes.long(op) for op in function.body.walk() if _is_planar(op)]
    for best, count in votes.most_common(1):
        displaced = {tile[-1] for tile in tiles if best in tile[:-1]}
        if (
            displaced
            and best.size >= _SHORTEST_SUNK_ROW
            and count > sum(map(votes.__getitem__, displaced))
        ):
            _move_to_end(function, axes, best)


def _move_to_end(function: Function, axes: Axes, last: Axis) -> None:
    def reordered(long: list[Axis]) -> list[Part]:
        return [Part(axis, axis.size) for axis in sorted(long, key=lambda axis: axis is last)]

    rearrange(function, axes, reordered)
    _tidy(function)
