"""Changes of layout that stay inside each warp."""

from __future__ import annotations

from typing import NamedTuple

from naiad.gpu.layouts.linear import bits, union
from naiad.gpu.layouts.registers import Layout
from naiad.gpu.layouts.swizzles import WORD_BYTES

#: A trip through shared memory, with its barrier, costs about this many shuffles more.
_SPARE_SHUFFLES = 16


class Shuffle(NamedTuple):
    """How a thread finds an element that the target layout gives it."""

    #: Register bits of both layouts, whose elements travel together in one word.
    packed: list[int]
    #: The bits of a thread's number that select a register of the source, each with that bit.
    choices: list[tuple[int, int]]
    #: Whether any element changes lanes.
    crosses_lanes: bool


def plan_shuffle(
    source: Layout, target: Layout, size: int, element_bytes: int, flip: int = 0
) -> Shuffle | None:
    """How to give each element `i` the source's element `i ^ flip`. None if that crosses warps."""
    if flip & union(source.warps):
        return None
    if any(had and had != wanted for had, wanted in zip(source.warps, target.warps, strict=True)):
        return None
    crosses = bool(flip & union(source.lanes)) or any(
        had and had != wanted for had, wanted in zip(source.lanes, target.lanes, strict=True)
    )
    registers = source.registers(size)
    packed = bits(registers & target.registers(size))[
        : len(bits(max(WORD_BYTES - element_bytes, 0)))
    ]
    choices = [(1 << k, base) for k, base in enumerate(target.threads) if base & registers]
    return Shuffle(packed if crosses else [], choices, crosses)


def is_cheap(shuffle: Shuffle, target: Layout, size: int) -> bool:
    """Whether the plan beats shared memory. Each choice doubles its shuffles."""
    if not shuffle.crosses_lanes:
        return True
    words = 1 << target.registers(size).bit_count() - len(shuffle.packed)
    return words << len(shuffle.choices) <= words + _SPARE_SHUFFLES
