"""In which blocks each value is live, and where too many are."""

from __future__ import annotations

import functools
import re
from itertools import accumulate

from naiad.gpu.shaping.listing import Block
from naiad.llvm.emitter import bits_of

#: The first and the last block in which a value is live.
Life = tuple[int, int]
_PLAIN = re.compile(r"(?:<(\d+) x )?(i\d+|half|bfloat|float|double)>?")


@functools.cache
def bytes_of(type: str) -> int:
    """Zero for what cannot be parked, such as a pointer or a structure."""
    plain = _PLAIN.fullmatch(type)
    return int(plain[1] or 1) * max(bits_of(plain[2]) // 8, 1) if plain else 0


def _mentions(blocks: list[Block]) -> list[list[str]]:
    """The values that each block defines or uses. A phi reads at the end of a predecessor."""
    names: dict[str, list[str]] = {block.label: [] for block in blocks}
    for block in blocks:
        here = names[block.label]
        for phi in block.phis:
            here.append(phi.name)
            for label, value in phi.incoming.items():
                names[label].append(value)
        for _, name, operands in block.body:
            here += name, *operands
    return list(names.values())


def lives_of(blocks: list[Block]) -> dict[str, Life]:
    """A value that a loop uses from outside lives to the end of that loop."""
    numbers = {block.label: number for number, block in enumerate(blocks)}
    loops: list[list[Life]] = [[] for _ in blocks]
    for last, block in enumerate(blocks):
        for head in (numbers[label] for label in block.successors):
            for inside in loops[head : last + 1]:
                inside.append((head, last))
    mentions = list(enumerate(_mentions(blocks)))
    firsts = {name: number for number, names in reversed(mentions) for name in names}
    lasts = {name: number for number, names in mentions for name in names}
    lives = {name: (first, lasts[name]) for name, first in firsts.items()}
    for name, (first, last) in lives.items():
        if first < last and loops[last]:
            lives[name] = first, max([last, *(end for head, end in loops[last] if head > first)])
    return lives


def crowding(blocks: list[Block], types: dict[str, str], most: int) -> set[str]:
    """The values that are live where a block ends with more than `most` words live."""
    lives = {
        name: life for name, life in lives_of(blocks).items() if life[0] < life[1] and name in types
    }
    changes = [0] * (len(blocks) + 1)
    for name, (first, last) in lives.items():
        words = -(-bytes_of(types[name]) // 4)
        changes[first] += words
        changes[last] -= words
    crowded_before = [0, *accumulate(live > most for live in accumulate(changes))]
    return {
        name
        for name, (first, last) in lives.items()
        if crowded_before[last] > crowded_before[first] and bytes_of(types[name])
    }
