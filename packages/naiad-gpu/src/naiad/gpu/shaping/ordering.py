"""Orders a block so that few values are live at once.

Lowering finishes an op for all of a thread's elements before it starts the next, so each temporary
is a whole tile. Here effects keep their order, and any other instruction waits until it is needed:
each element then goes through a whole expression in turn. A plain load never waits past an effect.
Nor does what combines several loads or effects, or a long sum would keep all its terms waiting.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container

from naiad.gpu.shaping.listing import Instruction

_SEVERAL = "several"


def ordered(
    body: list[Instruction], pure: Container[str], loads: Container[str]
) -> list[Instruction]:
    order = _Order(body)
    #: For each value, the load or the effect that it derives from.
    sources: dict[str, str] = {}
    combining: list[str] = []
    loading: list[str] = []
    for instruction in body[:-1]:
        name = instruction.name
        if name in pure:
            order.put_off(instruction)
            if origins := {sources[each] for each in instruction.operands if each in sources}:
                sources[name] = origins.pop() if len(origins) == 1 else _SEVERAL
                if sources[name] == _SEVERAL:
                    combining.append(name)
            continue
        sources[name] = name
        if name in loads:
            order.put_off(instruction)
            loading.append(name)
        else:
            order.place([*order.outermost(combining), *loading, *instruction.operands])
            order.append(instruction)
            combining, loading = [], []
    order.place(order.outermost(list(order.waiting)))
    return [*order.placed, body[-1]]


class _Order:
    def __init__(self, body: list[Instruction]) -> None:
        self.placed: list[Instruction] = []
        self.waiting: dict[str, Instruction] = {}
        #: The longest chain of instructions that ends in each value.
        self._heights: dict[str, int] = defaultdict(int)
        #: A structure cannot be parked, so it is taken apart as soon as it is made.
        self._parts: dict[str, list[Instruction]] = defaultdict(list)
        self._done: set[str] = set()
        for instruction in body:
            if instruction.text.startswith(f"  {instruction.name} = extractvalue "):
                self._parts[instruction.operands[0]].append(instruction)

    def put_off(self, instruction: Instruction) -> None:
        if instruction.name not in self._done:
            self.waiting[instruction.name] = instruction
        heights = (self._heights[operand] for operand in instruction.operands)
        self._heights[instruction.name] = 1 + max(heights, default=0)

    def outermost(self, names: list[str]) -> list[str]:
        """Those that are waiting, and that none of the others uses."""
        waiting = [self.waiting[name] for name in names if name in self.waiting]
        inner = {operand for instruction in waiting for operand in instruction.operands}
        return [instruction.name for instruction in waiting if instruction.name not in inner]

    def place(self, names: list[str]) -> None:
        """Depth first, and the longest chain before the terms that join it."""
        stack: list[str | Instruction] = [*reversed(names)]
        while stack:
            top = stack.pop()
            if isinstance(top, Instruction):
                self.append(top)
            elif needed := self.waiting.pop(top, None):
                operands = sorted(needed.operands, key=self._heights.__getitem__, reverse=True)
                stack += needed, *reversed(operands)

    def append(self, instruction: Instruction) -> None:
        for each in (instruction, *self._parts.pop(instruction.name, ())):
            if not each.name or each.name not in self._done:
                self.placed.append(each)
                self._done.add(each.name)
                self.waiting.pop(each.name, None)
