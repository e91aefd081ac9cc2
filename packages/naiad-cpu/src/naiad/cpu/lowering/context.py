"""The state of code generation, and the loops and calls that all lowerings share."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import singledispatch
from typing import Any

from naiad.cpu import abi
from naiad.cpu.lowering.arena import Arena
from naiad.cpu.lowering.buffers import Buffer, Index, Stretch, advance, dense_strides
from naiad.cpu.planning import Plan
from naiad.cpu.reports import describe_site
from naiad.ir import Op, Region, Shape, Type, Value
from naiad.ir.addresses.views import long_axes
from naiad.ir.errors import CompilationError
from naiad.llvm.emitter import Reg, Values, const
from naiad.llvm.features import Features
from naiad.llvm.lines import LineTable
from naiad.llvm.pieces import PiecewiseEmitter

ARGUMENTS, THREAD, ARENA = (Reg("ptr", 1, name) for name in ("%arguments", "%thread", "%arena"))

_LIGHT_LOOP = 8


def granule_of(features: Features) -> int:
    """The most lanes that a loop takes in one step: four registers of 32-bit numbers."""
    return features.vector_bits // 8


class Context:
    def __init__(
        self, plan: Plan, features: Features, strict_loads: bool, lines: LineTable
    ) -> None:
        self.e = PiecewiseEmitter([ARGUMENTS, THREAD, ARENA])
        self.lines = lines
        self.plan = plan
        self.features = features
        #: Whether a load out of bounds stops the program.
        self.strict_loads = strict_loads
        self.granule = granule_of(features)
        self.register_lanes = self.granule // 4
        self.arena = Arena()
        self.scalars: dict[Value, Reg] = {}
        self.buffers: dict[Value, Buffer] = {}
        #: For each edge, the length at which rows stop.
        self.row_lengths: dict[Value, Reg] = {}
        self.sites: list[dict[str, Any]] = []
        #: The elements that the code so far computes, in the innermost loop that polls.
        self.work = 0
        self.polls = False
        self.now = 0
        self.prefetched = {access for group in plan.prefetches.values() for access in group}
        self._lasting: dict[Op, int] = {}
        #: The last time at which a ragged tile of each width is in use.
        self.ragged_until: dict[int, int] = {}
        self._applying = 0
        #: For `naiad explain`: the ops whose loops read each tile, each with its most lanes.
        self.lanes_read: dict[Value, dict[Op, int]] = defaultdict(dict)
        self._lowering: list[Op] = []

    # Regions

    def run(self, region: Region) -> None:
        for op in region.ops:
            self._advance_to(op)
            outer = self.attribute_to(op)
            self._lowering.append(op)
            lower(op, self)
            self._lowering.pop()
            self.e.may_cut()
            self.e.annotation = outer
        self._advance_to(region)

    def note_read(self, tile: Value, lanes: int) -> None:
        if self._lowering:
            readers, op = self.lanes_read[tile], self._lowering[-1]
            readers[op] = max(lanes, readers.get(op, 1))

    def attribute_to(self, op: Op | None) -> str:
        """Give what is emitted next the source line of `op`. Gives the annotation to restore."""
        outer = self.e.annotation
        if op and self.lines.subprogram:
            self.e.annotation = self.lines.annotation(op.location)
        return outer

    def _advance_to(self, moment: Op | Region) -> None:
        # A combiner runs in the middle of its op, whose operands are still in use.
        if not self._applying:
            self.now = self.plan.timeline.time[moment]
            self.arena.release_before(self.now)

    def apply(self, region: Region, arguments: Values) -> list[Reg]:
        """Emit a scalar region. If it is straight-line arithmetic, the arguments may be vectors."""
        self.scalars.update(zip(region.arguments, arguments, strict=True))
        self._applying += 1
        self.run(region)
        self._applying -= 1
        lanes = max(argument.lanes for argument in arguments)
        return [self.e.splat(self.scalars[value], lanes) for value in region.yields]

    # Memory

    def scratch(self, type: Type, until: int = 0) -> Buffer:
        """A dense part of the arena that lasts for the current op, or until a later time."""
        offset = self.arena.allocate(type.size * type.element.bytes, max(until, self.now))
        base, strides = advance(self.e, ARENA, offset), dense_strides(type.shape, type.element)
        return Buffer(type.element, base, strides, self.e.anchor())

    def allocate(self, tile: Value) -> Buffer:
        """The memory in which to compute `tile`."""
        home = self.plan.homes.get(tile)
        buffer = self.buffers[home] if home else self.scratch(tile.type, self.plan.last_read[tile])
        self.buffers[tile] = buffer
        return buffer

    def lasting_word(self, owner: Op, position: int) -> Reg:
        """The address of one of a few words that an op keeps between trips and between programs."""
        if owner not in self._lasting:
            self._lasting[owner] = self.arena.reserve()
        return advance(self.e, ARENA, self._lasting[owner] + position * abi.WORD)

    def word(self, base: Reg, position: Reg | int, scalar: str = "i64") -> Reg:
        """Read a word that does not change while the program runs."""
        offset = self.e.binary("mul", self.e.like(const(0), position), abi.WORD)
        pointer = advance(self.e, base, offset)
        return self.e.pure(scalar, 1, f"load {scalar}, {pointer}", pointer)

    # Loops

    def lanes_for(self, op: Op, *tiles: Value) -> int:
        """Wide steps hide latency, but costly formulas would run out of registers."""
        return self.granule // (1 if self.plan.cost_of_loop(op, *tiles) <= _LIGHT_LOOP else 2)

    def row_length(self, op: Op) -> Reg | None:
        """Where the rows of `op` stop, if they stop early."""
        return self.row_lengths[self.plan.stops[op]] if op in self.plan.stops else None

    def cut(self, size: int, widest: int) -> list[range]:
        """Cover a row with a few loops. Each is given by its start, its end and its lanes.

        A step takes a power of two of lanes, or less than one register. LLVM breaks any other
        vector into scalars wherever it passes from one block to the next.
        """
        narrowest = min(widest, self.register_lanes)
        whole = size - size % narrowest
        lanes = math.gcd(whole, widest)
        # Wide steps hide latency, but each further loop is another copy of the body.
        wide = whole - whole % widest if lanes * 2 < widest else 0
        parts = (
            range(0, wide, widest),
            range(wide, whole, lanes),
            range(whole, size, size - whole or 1),
        )
        return [part for part in parts if part]

    def nest(
        self, shape: Shape, axes: Sequence[int], index: Index, body: Callable[[Index], None]
    ) -> None:
        """Call `body` in a scalar loop over each of `axes`."""
        if not axes:
            return body(index)

        def trip(position: Reg, _: Values) -> None:
            self.nest(shape, axes[1:], index.moved(axes[0], position), body)

        self.e.loop(0, shape[axes[0]], 1, trip)
        return None

    def steps(
        self,
        row: Index,
        axis: int,
        size: int,
        part: range,
        row_length: Reg | None,
        body: Callable[[Index, list[Reg]], Values | None],
        inits: Values = (),
    ) -> list[Reg]:
        """Call `body` for the vectors in a part of a row of `size`. Only a whole row stops early."""
        e, lanes, stop = self.e, part.step, row_length or const(part.stop)
        if lanes == 1 or len(part) == 1 or self.ragged_until.get(size, -1) < self.now:
            return e.loop(
                part.start, stop, lanes, lambda at, c: body(row.vector(axis, at, lanes), c), inits
            )

        # Each ragged tile then chooses its memory once for a stretch, not at every step.
        def one_stretch(outer: list[Reg]) -> tuple[Reg, Values]:
            stretch = Stretch(outer[0])

            def step(values: list[Reg]) -> tuple[Reg, Values]:
                index = row.vector(axis, values[0], lanes)._replace(stretch=stretch)
                following, end = body(index, values[1:]) or (), stop
                for split in dict.fromkeys(stretch.splits):
                    ahead = e.compare("sgt", split, stretch.start)
                    end = e.select(ahead, e.intrinsic("smin", end, split), end)
                position = e.binary("add nsw", values[0], lanes)
                return e.compare("slt", position, end), [position, *following]

            reached = e.repeat(outer, step)
            return e.compare("slt", reached[0], stop), reached

        return e.repeat([const(part.start), *inits], one_stretch)[1:]

    def sweep(
        self,
        shape: Shape,
        widest: int,
        body: Callable[[Index], None],
        row_length: Reg | None = None,
        axes: Sequence[int] | None = None,
        corner: Index | None = None,
    ) -> None:
        """Cover `axes` of a tile, or all of it, with vectors along the last of them."""
        axes = long_axes(shape) if axes is None else axes
        corner = corner or Index.corner(len(shape))
        self.work += math.prod(shape)
        if not axes:
            return body(corner)
        axis, size = axes[-1], shape[axes[-1]]

        def row(index: Index) -> None:
            for part in self.cut(size, widest):
                self.steps(index, axis, size, part, row_length, lambda at, _: body(at))

        return self.nest(shape, axes[:-1], corner, row)

    # The native library

    def site(self, op: Op) -> Reg:
        """The number by which the library reports on `op`."""
        self.sites.append(describe_site(op))
        return const(len(self.sites) - 1)

    def record(self, words: Sequence[Reg | int]) -> Reg:
        """Write a structure for a service, and give its address."""
        start = advance(self.e, ARENA, self.arena.allocate(len(words) * abi.WORD, self.now))
        for position, word in enumerate(words):
            field = advance(self.e, start, position * abi.WORD)
            self.e.do(f"store {self.e.like(const(0), word)}, {field}")
        return start

    def serve(self, service: abi.ThreadWord, *arguments: Reg, may_stop: bool = True) -> None:
        function = self.word(THREAD, service, "ptr")
        listed = ", ".join(map(str, (THREAD, *arguments)))
        status = self.e.effect("i64", 1, f"call i64 {function.name}({listed})")
        if may_stop:
            self.e.leave_if(self.e.compare("ne", status, 0), lambda: self.e.do("ret i64 1"))


@singledispatch
def lower(op: Op, cx: Context) -> None:
    """Emit one op. Each module of this package registers the ops that it handles."""
    raise CompilationError(op.location, f"the CPU backend cannot run `{op.mnemonic}`")
