"""The emitter's lines as blocks of instructions, with what each one defines and uses."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from naiad.gpu.emitter import cost_of

#: A string, which may be a user's assembly, is matched only to be passed over.
_VALUE = re.compile(r'"[^"]*"|%v\d+\b')
_PHI = re.compile(r"  (%\w+) = phi (.+?) \[")
_EDGE = re.compile(r"\[(.+?), %(\w+)\]")
_TARGET = re.compile(r"label %(\w+)")


class Instruction(NamedTuple):
    text: str
    #: Empty if there is no result.
    name: str
    operands: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Instruction:
        values = [value for value in _VALUE.findall(text) if value[0] == "%"]
        name = values.pop(0) if text.startswith("  %v") else ""
        return cls(text, name, tuple(values))

    def renamed(self, names: dict[str, str]) -> Instruction:
        return self.of(_VALUE.sub(lambda value: names.get(value[0], value[0]), self.text))


@dataclass
class Phi:
    name: str
    type: str
    #: The value that comes from the end of each block.
    incoming: dict[str, str]

    def __str__(self) -> str:
        edges = ", ".join(f"[{value}, %{label}]" for label, value in self.incoming.items())
        return f"  {self.name} = phi {self.type} {edges}"


@dataclass
class Block:
    label: str
    phis: list[Phi] = field(default_factory=list)
    #: The last one leaves the block.
    body: list[Instruction] = field(default_factory=list)

    @property
    def cost(self) -> int:
        return cost_of("\n".join(instruction.text for instruction in self.body))

    @property
    def successors(self) -> list[str]:
        return _TARGET.findall(self.body[-1].text)


def read_blocks(lines: list[str], pure: Container[str]) -> list[Block]:
    """Leaves out the `pure` instructions that nothing uses."""
    phis = {line: found for line in lines if " = phi " in line and (found := _PHI.match(line))}
    used = {value for line in phis for value in _VALUE.findall(line)}
    blocks, block = list[Block](), Block("entry")
    for line in reversed(lines):
        if line[0] != " ":
            blocks.append(Block(line[:-1], block.phis[::-1], block.body[::-1]))
            block = Block("entry")
        elif phi := phis.get(line):
            incoming = {label: value for value, label in _EDGE.findall(line)}
            block.phis.append(Phi(phi[1], phi[2], incoming))
        elif (name := line[2 : line.find(" ", 2)]) in used or name not in pure:
            block.body.append(instruction := Instruction.of(line))
            used.update(instruction.operands)
    return [Block("entry", [], block.body[::-1]), *reversed(blocks)]


def write_blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if block.label != "entry":
            yield f"{block.label}:"
        yield from map(str, block.phis)
        yield from (instruction.text for instruction in block.body)
