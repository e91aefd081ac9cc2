"""Builds code in the engine's instruction set, which `native/code.hpp` describes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from naiad.ir.location import Location
from naiad.sim import _engine

Register: TypeAlias = int
Dimensions: TypeAlias = tuple[int, int, int]
#: A lane, the index of a register among an instruction's operands, and a bit position.
Place: TypeAlias = tuple[int, int, int]

#: Holds zero, and stands for "none" as a guard or as a mask of members.
ZERO: Register = 0
WORD = 2**64 - 1

#: Bits of a comparison's `relation`.
LESS, EQUAL, GREATER, UNORDERED = 1, 2, 4, 8


def aligned(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


@cache
def form(operation: str, type: str = "u64", **options: object) -> _engine.Form:
    return _engine.Form(operation, type, **options)


class Origin(NamedTuple):
    """The vendor's instruction that one or more of the engine's stand for."""

    location: Location
    line: int
    text: str


@dataclass(frozen=True)
class HostCall:
    """One thread's call of a function that the device's runtime provides."""

    arguments: list[int]
    program: Dimensions
    location: Location
    #: Reads 1 to 8 aligned bytes at a generic address, as the thread sees them.
    read: Callable[[int, int], bytes]


HostFunction: TypeAlias = Callable[[HostCall], int]


@dataclass(frozen=True)
class Executable:
    code: _engine.Code
    #: What the vendor's code is called in messages, such as "PTX".
    language: str
    #: For each of the engine's instructions.
    origins: Sequence[Origin]
    host_functions: Sequence[HostFunction]
    static_shared_bytes: int


@dataclass
class Label:
    """The place of an instruction, known once it is emitted."""

    position: int = -1


class CodeBuilder:
    """Collects instructions. Each takes the `origin` and the guard that are current."""

    def __init__(self, warp_size: int) -> None:
        self.warp_size = warp_size
        self.origin = Origin(Location("", 0), 0, "")
        self.guard, self.guard_negated = ZERO, False
        self._registers = 1
        self._constants = {0: ZERO}
        self._late_constants: list[tuple[Register, Label]] = []
        self._presets: dict[str, Register] = {}
        self._temporaries: list[Register] = []
        self._temporaries_in_use = 0
        self._instructions: list[
            tuple[_engine.Form, Sequence[int], Sequence[int], int, bool, int, int | Label]
        ] = []
        self._origins: list[Origin] = []
        self._host_functions: list[HostFunction] = []

    @property
    def position(self) -> int:
        return len(self._instructions)

    def begin(self, origin: Origin) -> None:
        """Start on the next of the vendor's instructions."""
        self.origin = origin
        self.guard, self.guard_negated = ZERO, False
        self._temporaries_in_use = 0

    def new_register(self) -> Register:
        self._registers += 1
        return self._registers - 1

    def temporary(self) -> Register:
        """A register that is free until the next `begin`."""
        if self._temporaries_in_use == len(self._temporaries):
            self._temporaries.append(self.new_register())
        self._temporaries_in_use += 1
        return self._temporaries[self._temporaries_in_use - 1]

    def constant(self, value: int) -> Register:
        value &= WORD
        if value not in self._constants:
            self._constants[value] = self.new_register()
        return self._constants[value]

    def position_of(self, label: Label) -> Register:
        self._late_constants.append((self.new_register(), label))
        return self._late_constants[-1][0]

    def preset(self, name: str) -> Register:
        if name not in self._presets:
            self._presets[name] = self.new_register()
        return self._presets[name]

    def emit(
        self,
        form: _engine.Form,
        results: Sequence[Register] = (),
        sources: Sequence[Register] = (),
        immediate: int | Label = 0,
        members: Register = ZERO,
    ) -> None:
        self._instructions.append(
            (form, results, sources, self.guard, self.guard_negated, members, immediate)
        )
        self._origins.append(self.origin)

    def compute(
        self,
        operation: str,
        type: str,
        *sources: Register,
        into: Register = ZERO,
        **options: object,
    ) -> Register:
        """Emit an operation of each lane, into a temporary register by default."""
        result = into or self.temporary()
        self.emit(form(operation, type, **options), (result,), sources)
        return result

    def call_host(self, function: HostFunction, arguments: Sequence[Register]) -> Register:
        result = self.temporary()
        self.emit(form("host_call"), (result,), arguments, len(self._host_functions))
        self._host_functions.append(function)
        return result

    def finish(self, language: str, entry: int, shared_bytes: int, local_bytes: int) -> Executable:
        sites: dict[Location, int] = {}
        instructions = [
            (
                *fields[:6],
                fields[6].position if isinstance(fields[6], Label) else fields[6],
                sites.setdefault(origin.location, len(sites)),
            )
            for fields, origin in zip(self._instructions, self._origins, strict=True)
        ]
        constants = [(register, value) for value, register in self._constants.items()]
        constants += [(register, label.position) for register, label in self._late_constants]
        code = _engine.Code(
            self.warp_size,
            self._registers,
            entry,
            shared_bytes,
            local_bytes,
            instructions,
            constants,
            self._presets,
        )
        return Executable(code, language, self._origins, self._host_functions, shared_bytes)
