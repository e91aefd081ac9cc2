"""Numbers the ops of a function in the order of its text."""

from __future__ import annotations

from naiad.ir import Op, Region, Value, ops


class Timeline:
    """Each op has a time, and so has the end of each region, where its yields are read."""

    def __init__(self, body: Region) -> None:
        self.time: dict[Op | Region, int] = {}
        #: When an op and all its regions are over.
        self.finish: dict[Op, int] = {}
        self.defined: dict[Value, int] = {}
        #: For each time, the region that it lies in.
        self.regions: list[Region] = []
        #: For each time, the ops around it that run their regions repeatedly, outermost first.
        self.loops: list[tuple[Op, ...]] = []
        self._visit(body, ())

    def _tick(self, region: Region, loops: tuple[Op, ...]) -> int:
        self.regions.append(region)
        self.loops.append(loops)
        return len(self.loops) - 1

    def _visit(self, region: Region, loops: tuple[Op, ...]) -> None:
        self.defined.update(dict.fromkeys(region.arguments, self._tick(region, loops)))
        for op in region.ops:
            now = self.time[op] = self._tick(region, loops)
            for result in op.results:
                self.defined[result] = now
            for nested in op.regions:
                self._visit(nested, loops if type(op) is ops.If else (*loops, op))
            self.finish[op] = len(self.loops) - 1
        self.time[region] = self._tick(region, loops)

    def repeats(self, value: Value, read_at: int) -> bool:
        """Whether a read of `value` lies in a loop that its definition is outside of."""
        return len(self.loops[read_at]) > len(self.loops[self.defined[value]])

    def needed_until(self, value: Value, read_at: int) -> int:
        """How long a read keeps `value` alive: to the end of a loop that repeats it."""
        entered = self.loops[read_at][len(self.loops[self.defined[value]]) :]
        return self.finish[entered[0]] if entered else read_at
