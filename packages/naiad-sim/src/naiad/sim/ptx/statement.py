"""One instruction as its decoder sees it, and the table of decoders.

A decoder takes the modifiers that it knows. Any that are left over make the instruction an error.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container
from typing import TYPE_CHECKING, TypeAlias

from naiad.sim.errors import Invalid
from naiad.sim.ptx.syntax import Operand

if TYPE_CHECKING:
    from naiad.sim.ptx.translator import Translator

BITS = ("b16", "b32", "b64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = (*SIGNED, "u16", "u32", "u64")
HALVES = ("f16", "f16x2", "bf16", "bf16x2")
FLOATS = ("f32", "f64", "f32x2", *HALVES)
SCALARS = (*BITS, *INTEGERS, "f32", "f64")

ROUNDINGS = {"rn": "nearest_even", "rz": "zero", "rm": "down", "rp": "up"}


class Statement:
    def __init__(self, opcode: str, operands: list[Operand]) -> None:
        self.name, *self.modifiers = opcode.split(".")
        self.operands = operands

    def take(self, choices: Collection[str]) -> str | None:
        """Remove and return the first modifier that is among `choices`."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def flag(self, modifier: str) -> bool:
        return self.take((modifier,)) is not None

    def need(self, choices: Collection[str]) -> str:
        if (modifier := self.take(choices)) is None:
            raise Invalid(f"`{self.name}` needs one of {', '.join(f'.{c}' for c in choices)}")
        return modifier

    def type(self, choices: Collection[str]) -> str:
        """The next type, as the engine names it."""
        name = self.need(choices)
        if name == "pred":
            return "u1"
        return f"u{name[1:]}" if name[0] == "b" and name[1:].isdigit() else name

    def expect(self, *counts: int) -> list[Operand]:
        if len(self.operands) not in counts:
            wanted = " or ".join(map(str, counts))
            raise Invalid(f"this `{self.name}` takes {wanted} operands, got {len(self.operands)}")
        return self.operands


def constant(operand: Operand, choices: Container[int], what: str) -> int:
    if not isinstance(operand, int):
        raise Invalid(f"{what} must be a constant")
    if operand not in choices:
        raise Invalid(f"{what} cannot be {operand}")
    return operand


def width(type: str) -> int:
    """The bits of one element of an engine type."""
    return 8 if type[0] == "e" else int(type.partition("x")[0].lstrip("bfstu"))


def size(type: str) -> int:
    return width(type) * int(type.partition("x")[2] or 1) // 8


Decoder: TypeAlias = Callable[["Translator", Statement], None]

_DECODERS: dict[tuple[str, bool], Decoder] = {}


def decodes(*names: str, floats: bool = False) -> Callable[[Decoder], Decoder]:
    """Register a decoder. With `floats`, it takes only the spellings with a float type."""

    def register(decoder: Decoder) -> Decoder:
        _DECODERS.update({(name, floats): decoder for name in names})
        return decoder

    return register


def decode(translator: Translator, statement: Statement) -> None:
    name = statement.name
    decoder, for_floats = _DECODERS.get((name, False)), _DECODERS.get((name, True))
    if for_floats and (not decoder or any(word in FLOATS for word in statement.modifiers)):
        decoder = for_floats
    if decoder is None:
        raise Invalid(f"unknown instruction `{name}`")
    decoder(translator, statement)
    if statement.modifiers:
        raise Invalid(f"unknown or misplaced modifier `.{statement.modifiers[0]}` of `{name}`")
