"""Orders a function's blocks so that lanes which branch apart meet again, as they do in a wave.

The engine runs the lanes at the lowest address first. So each block comes after all that lead to
it, and the blocks of a loop come together, before whatever follows the loop.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Order(NamedTuple):
    #: Those that can be reached.
    blocks: list[str]
    #: For the header of each loop, its last block. Inner loops come first.
    loop_ends: dict[str, str]


def order_blocks(entry: str, successors: Mapping[str, Sequence[str]]) -> Order:
    forwards = _reverse_postorder(entry, successors)
    rank = {block: index for index, block in enumerate(forwards)}
    predecessors: dict[str, list[str]] = {block: [] for block in forwards}
    for block in forwards:
        for successor in successors[block]:
            predecessors[successor].append(block)

    # The ranks of the headers of the loops around each block, from the outermost.
    nests: dict[str, list[int]] = {block: [] for block in forwards}
    bodies = {}
    for header in forwards:
        if pending := [each for each in predecessors[header] if rank[each] >= rank[header]]:
            body = bodies[header] = {header}
            while pending:
                if (block := pending.pop()) not in body and rank[block] > rank[header]:
                    body.add(block)
                    pending += predecessors[block]
            for block in body:
                nests[block].append(rank[header])
    keys = {block: [*nests[block], rank[block]] for block in forwards}
    ends = {header: max(bodies[header], key=keys.__getitem__) for header in reversed(bodies)}
    return Order(sorted(forwards, key=keys.__getitem__), ends)


def _reverse_postorder(entry: str, successors: Mapping[str, Sequence[str]]) -> list[str]:
    finished, seen = [], {entry}
    path = [(entry, reversed(successors[entry]))]
    while path:
        block, remaining = path[-1]
        if following := next((each for each in remaining if each not in seen), None):
            seen.add(following)
            path.append((following, reversed(successors[following])))
        else:
            finished.append(block)
            path.pop()
    return finished[::-1]
