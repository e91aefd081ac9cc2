"""Finds the main loop in AMDGCN assembly."""

import math
import re
from dataclasses import dataclass

_LINE = re.compile(r"^(?:(\.LBB\w+):|\t([a-z]\w+) *([^\s;]*))", re.MULTILINE)
_PRODUCT = re.compile(r"v_(?:mfma|wmma)\w*?_(\d+)x(\d+)x(\d+)")


@dataclass(frozen=True)
class MainLoop:
    instructions: int
    #: Matrix instructions, and their multiplications, which tell how much work one trip does.
    products: int
    work: int


def main_loop(assembly: str) -> MainLoop:
    """The innermost loop with the fewest instructions for its work, which is the one with no mask.

    A kernel with no loop of products counts whole.
    """
    opcodes: list[str] = []
    places: dict[str, int] = {}
    loops: list[range] = []
    for label, opcode, operand in _LINE.findall(assembly):
        if label:
            places[label] = len(opcodes)
            continue
        opcodes.append(opcode)
        if "branch" in opcode and operand in places:
            loops.append(range(places[operand], len(opcodes)))

    def measure(span: range) -> MainLoop:
        shapes = [found.groups() for at in span if (found := _PRODUCT.match(opcodes[at]))]
        return MainLoop(len(span), len(shapes), sum(math.prod(map(int, each)) for each in shapes))

    innermost = [a for a in loops if not any(a.start < b.start and b.stop < a.stop for b in loops)]
    candidates = [loop for loop in map(measure, innermost) if loop.products]
    whole = measure(range(len(opcodes)))
    return min(candidates, key=lambda loop: loop.instructions / loop.work, default=whole)
