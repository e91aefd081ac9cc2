"""Which source lines the instructions of a cubin come from."""

from __future__ import annotations

import re

from naiad.nvidia import disassembly
from naiad.tools.listing import unquote

_PLACE = re.compile(r'\s*//## File (".*?"), line (\d+)')
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]+)\*/")


def lines_by_offset(cubin: bytes) -> dict[int, list[tuple[str, int]]]:
    """For each instruction: the kernel's file and line, then those of each helper inlined there."""
    found: dict[int, list[tuple[str, int]]] = {}
    chain: list[tuple[str, int]] = []
    following: list[tuple[str, int]] = []
    for line in disassembly.sass_with_call_chains(cubin).splitlines():
        if place := _PLACE.match(line):
            following.insert(0, (unquote(place[1]), int(place[2])))
        elif instruction := _INSTRUCTION.match(line):
            chain, following = following or chain, []
            found.setdefault(int(instruction[1], 16), chain)
    return found
