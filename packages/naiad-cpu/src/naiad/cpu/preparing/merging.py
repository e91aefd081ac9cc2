"""Lets one program do the work of its next few neighbours.

A block of two or four columns suits a GPU, where neighbours run together and share cache lines.
Here it would fill a fraction of each vector and use a fraction of each line. If the program's
position reaches the kernel only as `position * size + iota`, a longer `iota` covers the neighbours
too. The first program of each group then runs with the longer axis, and the others do nothing.
"""

from __future__ import annotations

from naiad.cpu.preparing.axes import Axes, Axis, Part, rearrange
from naiad.ir import Builder, Effect, Function, Op, Region, Value, ops
from naiad.ir.addresses import source_axes
from naiad.ir.idioms import along, both
from naiad.ir.passes.constants import constant_of
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32


def merge_programs(function: Function, axes: Axes, axis: Axis, count: int) -> bool:
    """Make `axis` `count` times as long, if that changes no result."""
    every_op = list(function.body.walk())
    if not all(_is_independent(op, axes, axis) for op in every_op):
        return False
    grid_axes = [k for k in range(3) if _is_only_a_ramp(every_op, axes, axis, k)]
    if not grid_axes:
        return False

    def lengthened(long: list[Axis]) -> list[Part]:
        return [Part(each, each.size * (count if each is axis else 1)) for each in long]

    places = {op: axes.long(op).index(axis) for op in every_op if axis in axes[op]}
    rebuilt = rearrange(function, axes, lengthened)
    places = {rebuilt[op]: place for op, place in places.items() if isinstance(op, ops.Access)}

    work, function.body = Region([], function.body.ops), Region(function.body.arguments)
    b = Builder(function.body, function.location)
    position, group = b.emit(ops.ProgramId(grid_axes[0])), b.constant(count, i32)
    # The last group may be short of programs.
    members = b.binary(
        "min", b.binary("sub", b.emit(ops.NumPrograms(grid_axes[0])), position), group
    )
    lanes = b.emit(ops.Iota(axis.size * count))
    length = b.binary("mul", members, b.constant(axis.size, i32))
    exists = b.compare("lt", lanes, b.broadcast(length, lanes.shape))

    def mask(op: Op, b: Builder) -> None:
        if isinstance(op, ops.Access) and op in places:
            op.mask = both(b, op.mask, along(b, exists, op.pointer.shape, places[op]))

    rewrite(work, mask)
    leads = b.compare("eq", b.binary("rem", position, group), b.constant(0, i32))
    b.append(ops.If(leads, work, Region()))
    return True


def _is_independent(op: Op, axes: Axes, axis: Axis) -> bool:
    """Whether the op treats each position along `axis` by itself, and has no effect but that."""
    if type(op) is ops.Reduce:
        return axes[op][op.axis] is not axis
    if type(op) is ops.Store:
        return axis in axes[op]
    if isinstance(op, ops.Map | ops.Foreign):
        return False  # Lanes that no program has could make these loop or trap.
    return bool(op.regions) or op.effects in (Effect.NONE, Effect.READ)


def _is_only_a_ramp(every_op: list[Op], axes: Axes, axis: Axis, grid_axis: int) -> bool:
    """Whether the position and the index along `axis` are only read as `position * size + index`."""
    roles: dict[Value, str] = {}
    found = False
    for op in every_op:
        indexes = axis in axes[op]
        read = [
            "index" if indexes and type(value.producer) is ops.Iota else roles.get(value, "")
            for value in op.operands
        ]
        if type(op) is ops.ProgramId and op.axis == grid_axis:
            roles[op.result] = "position"
        elif not any(read):
            continue
        elif len(op.results) == 1 and source_axes(op.result) is not None:
            roles[op.result] = read[0]
        elif type(op) is not ops.Binary:
            return False
        elif op.kind == "mul" and "position" in read and axis.size in map(constant_of, op.operands):
            roles[op.result] = "start"
        elif op.kind == "add" and sorted(read) == ["index", "start"]:
            found = True
        else:
            return False
    passed = [value for op in every_op for r in op.regions for value in (*op.operands, *r.yields)]
    return found and not any(v in roles or type(v.producer) is ops.Iota for v in passed)
