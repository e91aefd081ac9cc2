"""Constants that no compiler can see through."""

from __future__ import annotations

from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Isa
from naiad.gpu.shaping.listing import Instruction
from naiad.llvm.emitter import bits_of


class Disguises:
    def __init__(self, e: WordEmitter, isa: Isa) -> None:
        self.e, self.isa, self._count = e, isa, 0

    def instruction(self, text: str) -> Instruction:
        return Instruction.of(f"  {self.e.fresh('%v')} = {text}")

    def never(self) -> list[Instruction]:
        """The last gives a false condition."""
        type, number = self._number()
        return [number, self.instruction(f"icmp eq {type} {number.name}, {-self._count}")]

    def zero(self) -> tuple[str, list[Instruction]]:
        """A type, and instructions of which the last gives 0 or, for all a compiler knows, 1."""
        type, number = self._number()
        larger = self.instruction(f"add {type} {number.name}, {self._count}")
        sign = self.instruction(f"lshr {type} {larger.name}, {bits_of(type) - 1}")
        return type, [number, larger, sign]

    def _number(self) -> tuple[str, Instruction]:
        """The count makes each disguise differ, so that none tells anything about the next."""
        self._count += 1
        type, text = self.isa.opaque_number(self.e)
        return type, self.instruction(text)
