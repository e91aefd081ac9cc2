"""Derives the flops and bytes of a launch from the kernel's IR.

Each op has a fixed cost, and runs as often as the loops and branches around it say. Their bounds
and conditions are evaluated for many launches and programs at once, as arrays with an axis for
each. A bound that depends on an outer loop's index takes that loop's middle trip.

The bytes are those that must cross to memory at least once. So what a launch reads through an
argument, and what it writes, counts up to the size of that argument's storage.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from naiad.ir import Effect, Function, Op, Region, Value, ops
from naiad.ir.evaluator import Program, dtype_of
from naiad.ir.origins import pointer_origins
from naiad.profiler.metrics import BYTES, FLOPS

Array = NDArray[Any]

#: A larger grid is represented by this many of its programs, or fewer if there are many launches.
_MOST_PROGRAMS, _FEWEST_PROGRAMS, _MOST_POINTS = 4096, 64, 1 << 18
_EVALUATED = ops.Constant, ops.Unary, ops.Binary, ops.Compare, ops.Select, ops.Cast
_GOLDEN = (5**0.5 - 1) / 2


class _Traffic(NamedTuple):
    #: The positions of the arguments that the pointer may come from, or none if that is unknown.
    arguments: tuple[int, ...]
    writes: bool


def _flops(op: Op) -> tuple[int, int]:
    """The width of the op's operands in bits, and its flops. A function such as `exp` is one."""
    if isinstance(op, ops.Dot):
        return max(op.a.element.bits, 8), 2 * op.acc.type.size * op.a.shape[-1]
    if isinstance(op, ops.Binary | ops.Fma | ops.Math | ops.ExternCall | ops.AtomicUpdate):
        result = op.results[0].type
        if result.element.is_float:
            return result.element.bits, result.size * (2 if type(op) is ops.Fma else 1)
    return 0, 0


class CostModel:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._steering = _steering_values(function.body)
        arguments = function.body.arguments
        origins = pointer_origins(function)
        self._traffic: dict[Op, _Traffic] = {}
        for op in function.body.walk():
            if isinstance(op, ops.Access):
                positions = sorted(map(arguments.index, origins.get(op.pointer) or ()))
                self._traffic[op] = _Traffic(tuple(positions), Effect.WRITE in op.effects)
        #: A launch's shape is its grid, the bits of these arguments and the sizes of these storages.
        self.numbers = [i for i, argument in enumerate(arguments) if argument in self._steering]
        self.pointers = sorted({i for each in self._traffic.values() for i in each.arguments})

    def evaluate(self, shapes: Array) -> tuple[dict[str, Array], bool]:
        """The metrics of a launch of each shape, and whether the shapes decide all control flow."""
        grid = shapes[:, :3, None]
        steers_by_program = any(type(v.producer) is ops.ProgramId for v in self._steering)
        most = max(min(_MOST_PROGRAMS, _MOST_POINTS // len(shapes)), _FEWEST_PROGRAMS)
        programs, weights = _sample_programs(grid, most if steers_by_program else 1)
        run = _Run(self._steering, self._traffic, grid, programs)
        for column, position in enumerate(self.numbers, start=3):
            argument = self._function.body.arguments[position]
            run.values[argument] = shapes[:, column, None].astype(dtype_of(argument.element))
        run.visit(self._function.body, weights)

        storages = dict(zip(self.pointers, shapes[:, 3 + len(self.numbers) :].T, strict=True))
        metrics = {f"{FLOPS}{width}": flops for width, flops in sorted(run.flops.items())}
        metrics[FLOPS] = sum(run.flops.values(), np.zeros(len(shapes)))
        metrics[BYTES] = np.zeros(len(shapes))
        for traffic, moved in run.moved.items():
            sizes = [np.where(storages[i] < 0, np.inf, storages[i]) for i in traffic.arguments]
            metrics[BYTES] += np.minimum(moved, sum(sizes) if sizes else np.inf)
        return metrics, run.is_exact


def _steering_values(body: Region) -> set[Value]:
    """The integer scalars on which loops and branches depend."""
    pending: list[Value] = []
    for op in body.walk():
        if type(op) is ops.For:
            pending += op.start, op.stop, op.step
        elif type(op) is ops.If:
            pending.append(op.condition)
    found: set[Value] = set()
    while pending:
        value = pending.pop()
        if value in found or value.shape or not value.element.is_integer:
            continue
        found.add(value)
        if isinstance(value.producer, (*_EVALUATED, ops.Hint)):
            pending += value.producer.operands
        elif type(branch := value.producer) is ops.If:
            pending += (region.yields[branch.results.index(value)] for region in branch.regions)
    return found


def _sample_programs(grid: Array, most: int) -> tuple[list[Array], Array]:
    """The ids of some programs of each launch, and how many programs each stands for."""
    sizes = grid.astype(np.float64)
    total = sizes.prod(axis=1)
    points = np.arange(int(min(total.max(), most)))
    taken = np.minimum(total, len(points))
    # One from each equal part of the grid, at a varying place so that no axis is always the same.
    linear = np.floor((points + np.where(total > taken, points * _GOLDEN % 1, 0)) * (total / taken))
    ids = []
    for axis in range(3):
        linear, position = np.divmod(linear, sizes[:, axis])
        ids.append(position.astype(np.int32))
    return ids, np.where(points < taken, total / taken, 0)


class _Run:
    """A value that is missing from `values` depends on data."""

    def __init__(
        self, wanted: set[Value], traffic: dict[Op, _Traffic], grid: Array, programs: list[Array]
    ) -> None:
        self.wanted, self.traffic, self.grid, self.programs = wanted, traffic, grid, programs
        self.values: dict[Value, Array] = {}
        self.flops: dict[int, Any] = defaultdict(float)
        self.moved: dict[_Traffic, Any] = defaultdict(float)
        self.is_exact = True

    def visit(self, region: Region, runs: Array) -> None:
        total = runs.sum(axis=1)
        for op in region.ops:
            width, flops = _flops(op)
            if flops:
                self.flops[width] += flops * total
            if isinstance(op, ops.Access):
                element = op.results[0].element if op.results else op.operands[1].element
                self.moved[self.traffic[op]] += op.pointer.type.size * element.bytes * total
            if op.regions:
                self.enter(op, runs)
            elif op.results and op.results[0] in self.wanted:
                self.compute(op)

    def compute(self, op: Op) -> None:
        operands = [self.values.get(operand) for operand in op.operands]
        known = [operand for operand in operands if operand is not None]
        if isinstance(op, ops.ProgramId):
            self.values[op.result] = self.programs[op.axis]
        elif isinstance(op, ops.NumPrograms):
            self.values[op.result] = self.grid[:, op.axis].astype(np.int32)
        elif len(known) == len(operands) and isinstance(op, (*_EVALUATED, ops.Hint)):
            (self.values[op.result],) = Program().evaluate(op, np.broadcast_arrays(*known))

    def enter(self, op: Op, runs: Array) -> None:
        if type(op) is ops.For:
            self.visit(op.body, runs * self.count_trips(op))
        elif type(op) is ops.If:
            self.branch(op, runs)
        elif isinstance(op, ops.Combining):
            self.visit(op.combiner, runs * op.sources[0].type.size)
        elif type(op) is ops.Map:
            self.visit(op.body, runs * (op.sources[0].type.size / op.pack))
        else:
            self.is_exact = False
            for region in op.regions:
                self.visit(region, runs)

    def count_trips(self, op: ops.For) -> Array | int:
        if not {op.start, op.stop, op.step} <= self.values.keys():
            self.is_exact = False
            return 1
        start, stop, step = (self.values[v].astype(np.float64) for v in op.operands[:3])
        trips: Array = np.ceil((stop - start) / np.where(step == 0, np.inf, step)).clip(min=0)
        self.values[op.index] = (start + trips // 2 * step).astype(dtype_of(op.index.element))
        return trips

    def branch(self, op: ops.If, runs: Array) -> None:
        taken = self.values.get(op.condition)
        self.is_exact &= taken is not None
        self.visit(op.then, runs if taken is None else runs * taken)
        self.visit(op.otherwise, runs if taken is None else runs * ~taken)
        for result, a, b in zip(op.results, op.then.yields, op.otherwise.yields, strict=True):
            if taken is not None and {a, b} <= self.values.keys():
                self.values[result] = np.where(taken, self.values[a], self.values[b])
