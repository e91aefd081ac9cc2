"""Reads the log of a launch as intervals."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from naiad.profiler.instrumentation.layout import TAG_SHIFT, Header, Layout

Array = NDArray[Any]


class Intervals(NamedTuple):
    """Each array has an element for each run of a scope, ordered by unit and then by start."""

    #: The row of its unit's header.
    unit: Array
    scope: Array
    #: Cycles since the header's `CLOCK`, and its own.
    start: Array
    cycles: Array


def decode(layout: Layout, headers: Array, records: Array) -> tuple[Intervals, int]:
    """The intervals, and how many records were dropped. `records` has a row for each unit."""
    made = headers[:, Header.COUNT]
    kept = np.minimum(made, records.shape[1])
    unit = np.repeat(np.arange(len(made)), kept)
    firsts = np.cumsum(kept) - kept
    position = np.arange(len(unit)) - firsts[unit]
    # A circular buffer has the last records, and one that is flushed has the first.
    serial = position if layout.flushes else position + (made - kept)[unit]
    words = records[unit, serial % max(records.shape[1], 1)]

    # The clock wraps, so only the steps between neighbours mean anything.
    previous = np.where(position == 0, headers[unit, Header.CLOCK], np.roll(words, 1))
    mask = (1 << layout.clock_bits) - 1
    steps = (words - previous) & mask
    if layout.shifts_time and len(unit):
        costs = (headers[:, Header.NEXT_CLOCK] - headers[:, Header.CLOCK])[made > 0]
        steps = np.maximum(steps - (costs & mask).min(), 0)
    elapsed = np.cumsum(steps)
    times = elapsed - (elapsed - steps)[firsts[unit]]

    tags = words >> TAG_SHIFT
    order = np.lexsort((tags >> 1, unit))
    starts, ends = order[:-1], order[1:]
    is_pair = (
        (unit[starts] == unit[ends]) & (tags[starts] & 1 == 0) & (tags[ends] == tags[starts] + 1)
    )
    starts, ends = starts[is_pair], ends[is_pair]
    starts, ends = np.sort(starts), ends[np.argsort(starts)]
    intervals = Intervals(
        unit[starts], tags[starts] >> 1, times[starts], times[ends] - times[starts]
    )
    return intervals, int((made - kept).sum())
