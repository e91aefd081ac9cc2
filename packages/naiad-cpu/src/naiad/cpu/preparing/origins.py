"""Finds which argument's bounds apply to each access.

Mostly that is known now. A pointer that may come from several arguments, or from one and an integer,
gets a shadow: an `i32` that goes wherever the pointer goes and holds the argument's position. The
shadow of a tile is a scalar for as long as all lanes are sure to agree.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

from naiad.ir import Builder, Function, Op, Region, Type, Value, ops
from naiad.ir.addresses import uniform_scalar
from naiad.ir.origins import Roots
from naiad.ir.types import i32

UNCHECKED = -1

#: An argument's position, `UNCHECKED`, or a value that holds one of those.
Origin = int | Value

_MOVES = (ops.Broadcast, ops.Reshape, ops.Transpose, ops.Slice, ops.Concat, ops.Gather, ops.Select)


def track_origins(function: Function, possible: dict[Value, Roots]) -> dict[Op, Origin]:
    """Add the shadows. Nothing in the IR uses the last of them, so no pass may follow."""
    tracker = _Tracker(function, possible)
    tracker.visit(function.body)
    return tracker.of_access


class _Tracker:
    def __init__(self, function: Function, possible: dict[Value, Roots]) -> None:
        self.positions = {value: k for k, value in enumerate(function.body.arguments)}
        self.possible = possible
        self.shadows: dict[Value, Value] = {}
        self.of_access: dict[Op, Origin] = {}

    def is_mixed(self, value: Value) -> bool:
        return len(self.possible.get(value) or ()) > 1

    def origin(self, pointer: Value) -> Origin:
        match tuple(self.possible.get(pointer) or ()):
            case (Value() as only,):
                return self.positions[only]
        return self.shadows.get(pointer, UNCHECKED)

    def shadow(self, b: Builder, pointer: Value, whole: bool) -> Value:
        origin = self.origin(pointer)
        shadow = b.constant(origin, i32) if isinstance(origin, int) else origin
        return b.broadcast(shadow, pointer.shape) if whole else shadow

    def visit(self, region: Region) -> None:
        b = Builder(region)
        pending, region.ops = region.ops, []
        for op in pending:
            b.location = op.location
            mixed = [k for k, result in enumerate(op.results) if self.is_mixed(result)]
            if isinstance(op, ops.Access):
                self.of_access[op] = self.origin(op.pointer)
            if isinstance(op, ops.If | ops.For | ops.While):
                self.visit_control(op, mixed, b)
            elif isinstance(op, ops.Combining | ops.Map):
                self.visit_lanes(op, b)
            elif mixed:
                self.follow(op, b)
            region.ops.append(op)

    def follow(self, op: Op, b: Builder) -> None:
        if isinstance(op, ops.AddPointer | ops.Bitcast):
            self.shadows[op.result] = self.shadow(b, op.operands[0], whole=False)
        elif isinstance(op, _MOVES):
            shadows = [self.shadow(b, v, whole=False) for v in op.operands if v.element.is_pointer]
            uniform = not any(shadow.shape for shadow in shadows)
            if uniform and len(shadows) == 1:
                self.shadows[op.result] = shadows[0]
            elif uniform and type(op) is ops.Select and (choice := uniform_scalar(op.condition)):
                self.shadows[op.result] = b.select(choice, *shadows)
            else:
                twin = copy.copy(op)
                twin.map_operands(lambda v: self.shadow(b, v, True) if v.element.is_pointer else v)
                self.shadows[op.result] = b.emit(twin)

    def add_shadow(self, pointer: Value) -> Value:
        shadow = self.shadows[pointer] = Value(Type(i32, pointer.shape), pointer.producer)
        return shadow

    def visit_lanes(self, op: ops.Combining | ops.Map, b: Builder) -> None:
        """Shadows become further sources and results of an op that runs a region on elements."""
        (region,) = op.regions
        pack, count, arguments = getattr(op, "pack", 1), len(op.sources), region.arguments
        taken = [k for k in range(count) if self.is_mixed(arguments[k * pack])]
        given = [k for k, result in enumerate(op.results) if self.is_mixed(result)]

        def packs(values: Sequence[Value], positions: list[int]) -> list[Value]:
            return [values[k * pack + lane] for k in positions for lane in range(pack)]

        op.sources += tuple(self.shadow(b, op.sources[k], whole=True) for k in taken)
        sides = [arguments] if isinstance(op, ops.Map) else [arguments[:count], arguments[count:]]
        region.arguments = [
            value for side in sides for value in (*side, *map(self.add_shadow, packs(side, taken)))
        ]
        self.visit(region)
        inner = Builder(region, op.location)
        region.yields += tuple(self.shadow(inner, v, True) for v in packs(region.yields, given))
        op.results += tuple(self.add_shadow(op.results[k]) for k in given)

    def visit_control(self, op: ops.If | ops.For | ops.While, mixed: list[int], b: Builder) -> None:
        if not isinstance(op, ops.If):
            for region in op.regions:
                carried = region.arguments[len(region.arguments) - len(op.inits) :]
                region.arguments += [self.add_shadow(carried[k]) for k in mixed]
            op.inits += tuple(self.shadow(b, op.inits[k], whole=True) for k in mixed)
        for region in op.regions:
            self.visit(region)
        for region in op.regions if isinstance(op, ops.If) else [op.body]:
            inner = Builder(region, op.location)
            region.yields += tuple(self.shadow(inner, region.yields[k], whole=True) for k in mixed)
        op.results += tuple(self.add_shadow(op.results[k]) for k in mixed)
