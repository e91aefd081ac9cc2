"""Keeps values in a thread's own memory where far more are live than it has registers.

A register allocator would put them there too, but in time that grows with the square of their
number or faster. A parked value is stored where it is made, and loaded in each block that uses it.
The memory's address is opaque, so that no compiler takes the values back into registers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator

from naiad.gpu.shaping.disguises import Disguises
from naiad.gpu.shaping.listing import Block, Instruction, Phi
from naiad.gpu.shaping.liveness import bytes_of, lives_of

_ALIGNMENT = 16


class Lot:
    """The parked values' memory. Each has a slot, which instructions name as they do a value."""

    def __init__(self, types: dict[str, str], disguises: Disguises) -> None:
        self.types, self.disguises = types, disguises
        self.e, self.pointer = disguises.e, disguises.isa.private_pointer
        self._sizes: dict[str, int] = {}

    @property
    def is_used(self) -> bool:
        return bool(self._sizes)

    def _new_slot(self, type: str) -> str:
        self._sizes[slot := self.e.fresh("%v")] = bytes_of(type)
        return slot

    def _store(self, type: str, value: str, slot: str) -> Instruction:
        return Instruction.of(f"  store {type} {value}, {self._place(slot)}")

    def _load(self, name: str, type: str, slot: str) -> Instruction:
        return Instruction.of(f"  {name} = load {type}, {self._place(slot)}")

    def _place(self, slot: str) -> str:
        size = self._sizes[slot]
        return f"{self.pointer} {slot}, align {min(size & -size, _ALIGNMENT)}"

    def pass_through_memory(self, blocks: list[Block], most: int) -> None:
        """Replace the phis of each block that has more than `most` words of them."""
        by_label = {block.label: block for block in blocks}
        for block in blocks:
            if sum(bytes_of(phi.type) for phi in block.phis) <= 4 * most:
                continue
            phis, loads = list[Phi](), []
            for phi in block.phis:
                if phi.name not in self.types or not bytes_of(phi.type):
                    phis.append(phi)
                    continue
                slot = self._new_slot(phi.type)
                loads.append(self._load(phi.name, phi.type, slot))
                for label, value in phi.incoming.items():
                    by_label[label].body.insert(-1, self._store(phi.type, value, slot))
            block.phis, block.body[:0] = phis, loads

    def park(self, blocks: list[Block], values: Container[str]) -> None:
        slots = {name: self._new_slot(type) for name, type in self.types.items() if name in values}
        edges: dict[str, list[Phi]] = defaultdict(list)
        for block in blocks:
            for phi in block.phis:
                for label in phi.incoming:
                    edges[label].append(phi)
        for block in blocks:
            self._park_in(block, slots, edges[block.label])

    def _park_in(self, block: Block, slots: dict[str, str], following: list[Phi]) -> None:
        body: list[Instruction] = []
        #: The name that each parked value has in this block.
        here: dict[str, str] = {}

        def define(name: str) -> None:
            if name in slots:
                here[name] = name
                body.append(self._store(self.types[name], name, slots[name]))

        def use(name: str) -> str:
            if name in slots and name not in here:
                here[name] = self.e.fresh("%v")
                body.append(self._load(here[name], self.types[name], slots[name]))
            return here.get(name, name)

        for phi in block.phis:
            define(phi.name)
        for instruction in block.body:
            if instruction is block.body[-1]:
                for phi in following:
                    phi.incoming[block.label] = use(phi.incoming[block.label])
            names = {name: use(name) for name in instruction.operands if name in slots}
            body.append(instruction.renamed(names) if names else instruction)
            define(instruction.name)
        block.body = body

    def lay_out(self, blocks: list[Block]) -> str:
        """Place the slots, and give the `alloca`. Those that are never live together share."""
        lives = lives_of(blocks)
        starting, ending = defaultdict(list), defaultdict(list)
        for slot in self._sizes:
            starting[lives[slot][0]].append(slot)
            ending[lives[slot][1]].append(slot)
        offsets: dict[str, int] = {}
        free: dict[int, list[int]] = defaultdict(list)
        total = 0
        for number, block in enumerate(blocks):
            for slot in starting[number]:
                size = self._sizes[slot]
                if not free[size]:
                    free[size].append(total + -total % min(size & -size, _ALIGNMENT))
                    total = free[size][0] + size
                offsets[slot] = free[size].pop()
            for slot in ending[number]:
                free[self._sizes[slot]].append(offsets[slot])
            block.body = list(self._addressed(block.body, offsets))
        space = self.pointer.removeprefix("ptr").strip()
        kept = f"[{total + _ALIGNMENT} x i8], align {_ALIGNMENT}" + f", {space}" * bool(space)
        return f"  %lot = alloca {kept}"

    def _addressed(self, body: list[Instruction], offsets: dict[str, int]) -> Iterator[Instruction]:
        """Each block finds the memory anew, which hides that it loads what another has stored."""
        new, start = self.disguises.instruction, None
        for instruction in body:
            if instruction.operands and (slot := instruction.operands[-1]) in offsets:
                if not start:
                    type, zero = self.disguises.zero()
                    step = f"[{_ALIGNMENT} x i8], {self.pointer} %lot, {type} {zero[-1].name}"
                    yield from (*zero, start := new(f"getelementptr inbounds {step}"))
                place = f"{self.pointer} {start.name}, i32 {offsets[slot]}"
                yield (address := new(f"getelementptr inbounds i8, {place}"))
                instruction = instruction.renamed({slot: address.name})
            yield instruction
