"""What a launch did, in total and line by line. Counts are not timings."""

from __future__ import annotations

import linecache
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from naiad.sim.code import Origin

Key = TypeVar("Key", bound=Hashable)


class Counts(NamedTuple):
    #: Each counts once for every warp, or part of a diverged warp, that reaches it.
    instructions: int = 0
    #: The 32-byte sectors of global memory that each instruction of each warp touches.
    global_sectors: int = 0
    #: Turns of shared memory beyond the fewest that an access of its width needs.
    bank_conflicts: int = 0
    #: Each counts once for a program. Barriers within a warp are not counted.
    barriers: int = 0


def _add_up(rows: Iterable[tuple[Key, Counts]]) -> dict[Key, Counts]:
    sums: dict[Key, Counts] = {}
    for key, counts in rows:
        sums[key] = Counts(*map(operator.add, sums[key], counts)) if key in sums else counts
    return sums


class Report:
    """The counts of one launch."""

    def __init__(self, name: str, origins: Sequence[Origin], raw_counts: bytes) -> None:
        self.name = name
        self._origins = origins
        self._raw_counts = raw_counts

    @cached_property
    def by_instruction(self) -> dict[Origin, Counts]:
        """For each instruction that ran."""
        table = np.frombuffer(self._raw_counts, np.uint64).reshape(-1, len(Counts._fields))
        starts = [
            index
            for index, origin in enumerate(self._origins)
            if index == 0 or origin is not self._origins[index - 1]
        ]
        sums = np.add.reduceat(table, starts)
        # An instruction may become several of the engine's. It has run when its last one has.
        sums[:, 0] = table[np.array([*starts[1:], len(table)]) - 1, 0]
        rows = zip(starts, sums.tolist(), strict=True)
        return _add_up((self._origins[start], Counts(*row)) for start, row in rows if any(row))

    @cached_property
    def total(self) -> Counts:
        return Counts(*map(sum, zip(*self.by_instruction.values(), strict=True)))

    @cached_property
    def by_line(self) -> dict[tuple[str, int], Counts]:
        """By file and line. What was inlined counts at the line of the kernel that called it."""

        def outermost(origin: Origin) -> tuple[str, int]:
            *_, frame = origin.location.frames()
            return frame.file, frame.line

        lines = _add_up((outermost(origin), row) for origin, row in self.by_instruction.items())
        return dict(sorted(lines.items()))

    def __str__(self) -> str:
        def row(cells: Sequence[object], text: str) -> str:
            return f"{cells[0]:>12} {cells[1]:>10} {cells[2]:>10} {cells[3]:>9}  {text}".rstrip()

        lines = [row(["instructions", "sectors", "conflicts", "barriers"], self.name)]
        for (file, line), counts in self.by_line.items():
            source = linecache.getline(file, line).strip() or file
            lines.append(row(counts, f"{line:4} | {source}"))
        return "\n".join([*lines, row(self.total, "total")])


_recordings: ContextVar[tuple[list[Report], ...]] = ContextVar("recordings", default=())


@contextmanager
def record() -> Iterator[list[Report]]:
    """Collect the report of each simulated launch that this thread makes inside the block."""
    reports: list[Report] = []
    token = _recordings.set((*_recordings.get(), reports))
    try:
        yield reports
    finally:
        _recordings.reset(token)


def publish(report: Report) -> Report:
    for reports in _recordings.get():
        reports.append(report)
    return report
