"""Builds ops that have layouts, and among them the cheapest change from one layout to another."""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.layouts.linear import bits
from naiad.gpu.layouts.moves import without
from naiad.gpu.layouts.registers import Layout, Threads, laid_out
from naiad.gpu.layouts.shuffles import is_cheap, plan_shuffle
from naiad.ir import Builder, Location, Op, Region, Shape, Type, Value, ops

#: A larger tile is converted in parts, so that conversions never decide a kernel's occupancy.
_SCRATCH_BYTES = 32 << 10
#: A tile that takes this many loads in each thread leaves its registers before the next is loaded.
_MANY_LOADS = 32


class LayoutBuilder(Builder):
    def __init__(self, region: Region, location: Location, threads: Threads) -> None:
        super().__init__(region, location)
        self.threads = threads

    def place(self, op: Op, layout: Layout | None) -> tuple[Value, ...]:
        """Add an op whose results have `layout`, or are views."""
        for result in self.append(op):
            bare = Type(result.element, result.shape)
            result.type = bare if layout is None else laid_out(bare, layout)
        return op.results

    def reshaped(self, value: Value, shape: Shape) -> Value:
        if value.shape == shape:
            return value
        return self.place(ops.Reshape(value, shape), self.threads.layout_of(value))[0]

    def stage(self, value: Value) -> Value:
        """Write `value` to shared memory, before any reads just added, to share their barrier."""
        members, source = self.region.ops, value.producer
        place = len(members)
        if (
            type(source) is gpu.Load
            and self.instructions(source) >= _MANY_LOADS
            and source in members
        ):
            place = members.index(source) + 1
        while place and type(members[place - 1]) is gpu.Read and members[place - 1] is not source:
            place -= 1
        later, members[place:] = members[place:], []
        (view,) = self.place(gpu.Allocate(1, value.element, value.shape), None)
        self.append(gpu.Write(view, value))
        members += later
        return view

    def instructions(self, load: gpu.Load) -> int:
        registers = self.threads.layout_of(load.result).registers(load.result.type.size)
        return (1 << registers.bit_count()) // load.vector

    def read(self, view: Value, layout: Layout, flip: int = 0) -> Value:
        return self.place(gpu.Read(view, flip), layout)[0]

    def stays_in_warps(self, type: Type, source: Layout, target: Layout, flip: int = 0) -> bool:
        plan = plan_shuffle(source, target, type.size, type.element.bytes, flip)
        return plan is not None and is_cheap(plan, target, type.size)

    def convert(self, value: Value, layout: Layout, flip: int = 0) -> Value:
        """Element `i ^ flip` of `value` at each index `i`, in `layout`."""
        source, size = self.threads.layout_of(value), value.type.size
        if source == layout and not flip:
            return value
        if self.stays_in_warps(value.type, source, layout, flip):
            return self.place(gpu.Exchange(value, flip), layout)[0]
        common = source.registers(size) & layout.registers(size)
        is_large = size * value.element.bytes > _SCRATCH_BYTES
        if is_large and not common and not flip and (between := _halfway(source, layout, size)):
            return self.convert(self.convert(value, between), layout)
        if not is_large or not common:
            return self.read(self.stage(value), layout, flip)
        return self._convert_halves(value, layout, flip, bits(common & ~flip or common)[-1])

    def _convert_halves(self, value: Value, layout: Layout, flip: int, bit: int) -> Value:
        size, source = value.type.size, self.threads.layout_of(value)
        whole = self.reshaped(value, (size // (2 * bit), 2, bit))
        starts = (1, 0) if flip & bit else (0, 1)
        flip = flip % bit + flip // (2 * bit) * bit
        halves = []
        for start in starts:
            (half,) = self.place(ops.Slice(whole, 1, start, 1), without(source, bit, size))
            converted = self.convert(half, without(layout, bit, size), flip)
            # Keeps the next half's write after this read, so that they can share their memory.
            halves.append(self.reshaped(converted, (half.type.size,)))
        first, second = (self.reshaped(half, (size // (2 * bit), 1, bit)) for half in halves)
        (joined,) = self.place(ops.Concat(first, second, 1), layout)
        return self.reshaped(joined, value.shape)


def _halfway(source: Layout, target: Layout, size: int) -> Layout | None:
    """A layout that has register bits in common with both, which have none with each other."""
    own, wanted = bits(source.registers(size)), bits(target.registers(size))
    count = min(len(own), len(wanted)) // 2
    swaps = dict(zip(own[::-1][:count], wanted[::-1], strict=False))
    return target.mapped([swaps.get(bit, bit) for bit in bits(size - 1)]) if swaps else None
