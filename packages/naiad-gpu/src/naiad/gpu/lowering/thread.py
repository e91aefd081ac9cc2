"""What one thread knows while its code is emitted, and the table of rules for each op."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa, Regs
from naiad.gpu.layouts.linear import bits, log2, span, union
from naiad.gpu.layouts.registers import Layout, Threads
from naiad.gpu.lowering.checks import check_length
from naiad.gpu.lowering.demand import Demand
from naiad.gpu.recipes import Recipe
from naiad.ir import Function, Op, Region, Value, ops
from naiad.ir.errors import CompilationError
from naiad.llvm.emitter import Reg, const
from naiad.llvm.lines import LineTable

#: A thread's part of a value. Each key is the part of an element's index that names a register.
Tile = dict[int, Reg]

#: The code is measured whenever it has gained this many values.
_MEASURING_PERIOD = 1 << 16
#: An assembler that unrolls loops takes quadratic time in their number.
_MOST_UNROLLED_LOOPS = 32

Rule = TypeVar("Rule", bound=Callable[["Thread", Any], Tile | Sequence[Tile] | None])
_RULES: dict[type[Op], Callable[[Thread, Any], Tile | Sequence[Tile] | None]] = {}


def lowers(*op_classes: type[Op]) -> Callable[[Rule], Rule]:
    """Register the rule that emits an op and gives the tiles of its results."""

    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(op_classes, rule))
        return rule

    return register


class View(NamedTuple):
    """A tile in shared memory."""

    start: Reg
    swizzle: tuple[int, ...]
    #: The bytes that are added, over GF(2), to every offset, and the bits that they may have.
    shift: Reg = const(0, "i32")
    shift_bits: int = 0


class Thread:
    def __init__(self, function: Function, isa: Isa, warps: int, line_info: bool) -> None:
        self.e, self.isa = isa.emitter(), isa
        self.threads = Threads(log2(isa.warp_size), log2(warps))
        self.lines = LineTable(function, line_info, isa.has_line_tables)
        self.e.annotation = self.lines.annotation(function.location)
        self.number = isa.thread_id(self.e)
        self.tiles: dict[Value, Tile] = {}
        self.views: dict[Value, View] = {}
        self.demand = Demand(function, self.threads)
        #: Whether this is inside a map or a combiner, where each thread has scalars of its own.
        self.is_alone = False
        self.function = function
        #: The warp's number. For the engines' operands, the assembler must know it to be uniform.
        self.warp = self.e.binary("lshr", self.number, self.threads.lane_bits)
        if any(isinstance(op, async_ops.GroupDot | async_ops.Map) for op in function.body.walk()):
            self.warp = isa.uniform(self.e, self.warp)
        loops = sum(type(op) is ops.For for op in function.body.walk())
        self.has_many_loops = loops > _MOST_UNROLLED_LOOPS
        #: The results of the instructions that only read global memory, in any order.
        self.plain_loads: set[str] = set()
        #: The variables that hold each channel's cursor.
        self.cursors: dict[Value, list[Reg]] = {}
        #: The maps that the launch passes, and those that the kernel makes.
        self.recipes: list[Recipe] = []
        self.made_maps: list[Op] = []
        #: What the innermost loop's trip has put off until its end, each with whether it is needed.
        self.rare_work: list[tuple[Reg, Callable[[], Regs]]] = []
        #: The warps of the producers, if there are roles, and whether this is their code.
        self.extra_warps, self.produces = 0, False
        #: The group dots since a block was last ended for their sake.
        self.group_dots = 0
        self._measured = 0

    def barrier(self) -> None:
        if self.extra_warps and self.isa.roles:
            self.isa.roles.barrier(self.e, self.threads.count)
        else:
            self.isa.barrier(self.e)

    def run(self, region: Region) -> None:
        e, outer = self.e, self.e.annotation
        for op in region.ops:
            rule = _RULES.get(type(op))
            if rule is None:
                raise CompilationError(op.location, f"a GPU cannot run `{op.mnemonic}`")
            e.annotation = self.lines.annotation(op.location)
            outcome = rule(self, op)
            if e.value_count > self._measured + _MEASURING_PERIOD:
                self._measured = e.value_count
                check_length(e.cost(), op.location)
            if isinstance(outcome, dict):
                self.tiles[op.result] = outcome
            elif outcome:
                self.tiles.update(zip(op.results, outcome, strict=True))
        e.annotation = outer

    def call(self, region: Region, arguments: Regs) -> list[Reg]:
        """Emit a region of scalars."""
        self.tiles.update(zip(region.arguments, ({0: reg} for reg in arguments), strict=True))
        outer, self.is_alone = self.is_alone, True
        self.run(region)
        self.is_alone = outer
        return [self.scalar(value) for value in region.yields]

    def scalar(self, value: Value) -> Reg:
        return self.tiles[value][0]

    def layout(self, value: Value) -> Layout:
        return self.threads.layout_of(value)

    def registers(self, value: Value, among: int = -1) -> list[int]:
        """The keys of a value's tile, rising, that have no bits outside `among`."""
        if not value.type.shape:
            return [0]
        return span(bits(self.layout(value).registers(value.type.size) & among))

    def demanded(self, value: Value) -> list[int]:
        return self.registers(value, self.demand.bits[value])

    def linear(self, bases: Sequence[int], vector: Reg | None = None) -> Reg:
        """Apply a linear map to an `i32`, by default the thread's number."""
        e, source = self.e, vector or self.number
        # Bits that move by the same distance take one mask and one shift.
        moves: dict[int, int] = defaultdict(int)
        for k, base in enumerate(bases):
            for bit in bits(base):
                moves[log2(bit) - k] |= 1 << k
        total, reached = const(0, "i32"), 0
        for distance, mask in moves.items():
            everything = vector is None and mask == self.threads.count - 1
            term = source if everything else e.binary("and", source, mask)
            term = e.binary("shl" if distance >= 0 else "lshr", term, abs(distance))
            image = union(
                bit << distance if distance >= 0 else bit >> -distance for bit in bits(mask)
            )
            total = e.binary("xor" if image & reached else "or", total, term)
            reached |= image
        return total

    def has_bit(self, bit: int) -> Reg:
        """Whether the thread's number has `bit`."""
        return self.e.compare("ne", self.e.binary("and", self.number, bit), 0)

    def owns(self, layout: Layout) -> Reg | None:
        """Whether this thread is the owner of its elements. None if all are."""
        if self.is_alone or not layout.copies:
            return None
        return self.e.compare("eq", self.e.binary("and", self.number, layout.copies), 0)

    def both(self, first: Reg | None, second: Reg | None) -> Reg | None:
        return self.e.binary("and", first, second) if first and second else first or second


@lowers(gpu.Program)
def _program(t: Thread, op: gpu.Program) -> None:
    """It only describes the launch."""
