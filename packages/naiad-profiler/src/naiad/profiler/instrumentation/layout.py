"""The log that an instrumented kernel writes, and what a mode asks of a target.

A *unit* is a group of warps, whose first warp records for it. The memory of a launch has a header
for each recording unit of each program, and after all headers `room` records for each.

A record is one word. Its top 16 bits are twice the number of its scope, plus one at the scope's
end. The rest is the clock.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from naiad.backends import GPUTarget
from naiad.profiler.errors import ProfilerError
from naiad.profiler.mode import InstrumentationMode, Optimize

WORD = 8
TAG_SHIFT = 48
MOST_SCOPES = 1 << 14
_RDNA3_CLOCK_BITS = 20

_WARPS = {"warp": 1, "warp_2": 2, "warp_4": 4, "warp_8": 8, "warp_group": 4}
_WARPS |= {"warp_group_2": 8, "warp_group_4": 16, "warp_group_8": 32}
#: The records of a unit whose scopes are in loops, unless the mode gives a size.
_RECORDS, _SHARED_RECORDS, _SHARED_BYTES = 2048, 256, 16 << 10


class Header(IntEnum):
    """The words of a header."""

    #: How many records the unit made.
    COUNT = 0
    #: Two readings of the clock, with the writing of a record between them.
    CLOCK = 1
    NEXT_CLOCK = 2
    #: A clock that all processors share, and which of them ran the program.
    TIME = 3
    PROCESSOR = 4


class Layout(NamedTuple):
    #: The warps in a unit, and the units that record.
    warps: int
    units: list[int]
    #: The records that the buffer of a unit holds.
    capacity: int
    flushes: bool
    #: Whether the unit has no more records than `capacity`, as none is in a loop.
    is_bounded: bool
    clock_bits: int
    shifts_time: bool


def plan(mode: InstrumentationMode, target: GPUTarget, num_warps: int, most: int | None) -> Layout:
    """`most` bounds the records of a unit, if the kernel does."""
    is_cpu = target.backend == "cpu"
    total = 1 if is_cpu else num_warps
    program = "a program on the CPU is one warp" if is_cpu else f"the kernel has {total} warps"
    warps = _WARPS.get(mode.granularity, total)
    if warps > total:
        raise ProfilerError(
            f"the granularity {mode.granularity} needs {warps} warps, but {program}"
        )
    units = mode.units or list(range(total // warps))
    if units[-1] >= total // warps:
        raise ProfilerError(
            f"sampling_options chooses the {mode.granularity} {units[-1]}, but {program}"
        )
    if Optimize.SCHED_BARRIERS in mode.optimizations and target.backend == "cuda":
        raise ProfilerError("NVIDIA's GPUs have no instruction for the optimization sched_barriers")

    if mode.buffer_size:
        capacity = mode.buffer_size // WORD // len(units)
        if capacity < 2:
            least = 2 * WORD * len(units)
            raise ProfilerError(f"{len(units)} units need a buffer_size of at least {least}")
    elif mode.buffer_type == "shared" and not is_cpu:
        capacity = min(_SHARED_RECORDS, _SHARED_BYTES // WORD // len(units))
    else:
        capacity = _RECORDS
    clock_bits = 32 if Optimize.CLOCK32 in mode.optimizations else TAG_SHIFT
    if str(target.arch).startswith("gfx11"):
        clock_bits = _RDNA3_CLOCK_BITS
    is_bounded = most is not None and most <= capacity
    return Layout(
        warps,
        units,
        most if most and is_bounded else capacity,
        mode.buffer_strategy == "flush",
        is_bounded,
        clock_bits,
        Optimize.TIMESHIFT in mode.optimizations,
    )
