"""Finds the main loop in a listing of SASS."""

import re
from dataclasses import dataclass

_INSTRUCTION = re.compile(r"/\*([0-9a-f]{4,})\*/\s+(?:@!?U?P\w+\s+)?([A-Z0-9_]+)(.*?);")
_GROUP_SHAPE = re.compile(r"\.64x(\d+)x")


@dataclass(frozen=True)
class MainLoop:
    instructions: int
    #: Tensor-core instructions. They tell how much work one trip does.
    products: int
    #: The same, with each `wgmma` counted by its columns.
    work: int
    opcodes: frozenset[str]


def main_loop(sass: str) -> MainLoop:
    """The loop with the fewest instructions for each product, which is the one with no mask.

    A kernel with no loop of products counts whole, less the padding at its end.
    """
    code = [(int(at, 16), opcode, rest) for at, opcode, rest in _INSTRUCTION.findall(sass)]

    def measure(start: int, end: int) -> MainLoop:
        opcodes = [opcode for at, opcode, _ in code if start <= at <= end]
        shapes = [rest for at, op, rest in code if start <= at <= end and op.endswith("MMA")]
        work = sum(int(found[1]) // 8 if (found := _GROUP_SHAPE.match(x)) else 1 for x in shapes)
        return MainLoop(len(opcodes), len(shapes), work, frozenset(opcodes))

    jumps = [(int(rest.split()[-1], 16), at) for at, opcode, rest in code if opcode == "BRA"]
    loops = [loop for start, end in jumps if start < end and (loop := measure(start, end)).products]
    if loops:
        return min(loops, key=lambda loop: loop.instructions / loop.work)
    # The last instruction is followed by a branch to itself.
    return measure(0, max(end for start, end in jumps if start == end) - 1)
