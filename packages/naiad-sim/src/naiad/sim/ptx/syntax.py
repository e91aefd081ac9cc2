"""The syntax tree of a PTX module."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from naiad.ir.location import Location
from naiad.sim.errors import DecodeError, Invalid

#: Bits of each type that a variable or a register can have.
TYPE_BITS = {f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)}
TYPE_BITS |= {"f16": 16, "bf16": 16, "f16x2": 32, "bf16x2": 32, "f32": 32, "f64": 64, "pred": 1}


@dataclass(frozen=True, slots=True)
class Float:
    """A literal, as the bits of an f32 or an f64."""

    bits: int
    width: int

    def as_width(self, width: int) -> int:
        if width == self.width:
            return self.bits
        layouts = {16: "<e", 32: "<f", 64: "<d"}
        if width not in layouts:
            raise Invalid("an integer is needed here")
        (value,) = struct.unpack(layouts[self.width], self.bits.to_bytes(self.width // 8, "little"))
        try:
            return int.from_bytes(struct.pack(layouts[width], value), "little")
        except OverflowError:
            raise Invalid(f"{value} does not fit {width} bits") from None


@dataclass(frozen=True, slots=True)
class Offset:
    """`name+offset`."""

    name: str
    offset: int


@dataclass(frozen=True, slots=True)
class Address:
    """`[name+offset]`. An absolute address has no name."""

    name: str | None
    offset: int


@dataclass(frozen=True, slots=True)
class Negated:
    """`!name`."""

    name: str


@dataclass(frozen=True, slots=True)
class Pair:
    """`first|second`."""

    first: str
    second: str


@dataclass(frozen=True, slots=True)
class Group:
    """`{a, b}`, or `(a, b)` in a call."""

    items: tuple[Operand, ...]


@dataclass(frozen=True, slots=True)
class Tile:
    """`[map, {x, y}]`."""

    map: Address
    coordinates: Group


Operand: TypeAlias = str | int | Float | Offset | Address | Negated | Pair | Group | Tile


class Position(NamedTuple):
    """What a `.loc` says."""

    file: int
    line: int
    column: int
    inlined_at: Position | None


@dataclass(slots=True)
class Instruction:
    line: int
    position: Position | None
    guard: str | Negated | None
    opcode: str
    operands: list[Operand]


@dataclass(slots=True)
class Variable:
    """A declaration in any state space, registers included."""

    line: int
    space: str
    name: str
    type: str
    alignment: int
    #: None for an array of unstated size.
    elements: int | None
    #: For `%r<count>`.
    count: int | None = None
    initial: list[Operand] = field(default_factory=list)

    @property
    def size(self) -> int:
        return (self.elements or 0) * TYPE_BITS[self.type] // 8


@dataclass(slots=True)
class Label:
    line: int
    name: str
    #: For a `.branchtargets` list.
    targets: list[str] | None = None


@dataclass(slots=True)
class Block:
    line: int
    statements: list[Instruction | Variable | Label | Block]


@dataclass
class Function:
    line: int
    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    #: Such as `reqntid`, with their numbers.
    directives: dict[str, list[int]]
    body: Block | None


@dataclass
class Source:
    name: str
    lines: list[str]
    target: str = ""
    files: dict[int, str] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)

    def error(self, line: int, message: str) -> DecodeError:
        text = self.lines[line - 1]
        start = len(text) - len(text.lstrip())
        return DecodeError(Location(self.name, line, start, len(text.rstrip())), message, text)
