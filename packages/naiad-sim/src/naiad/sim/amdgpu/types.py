"""LLVM's types, with their sizes in memory and the engine's registers that hold them.

Each element of a vector, array or structure has a register of its own. An integer of more than 64
bits has one for each 32 of them, and a buffer resource has two: its address and its length.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from naiad.sim.code import aligned
from naiad.sim.errors import Invalid

MAX_VECTOR_LENGTH = 4096
MAX_INTEGER_BITS = 1024
LIMB_BITS = 32

_FLOATS = {"half": ("f16", 16), "bfloat": ("bf16", 16), "float": ("f32", 32), "double": ("f64", 64)}
#: For each address space, the engine's space and the bits of a pointer.
_SPACES = {0: ("generic", 64), 1: ("global", 64), 3: ("shared", 32), 5: ("local", 32)}
_SPACES[4] = _SPACES[0]  # Constant memory includes the kernel's parameters.
_RESOURCE = "ptr addrspace(8)"

_SIMPLE = re.compile(
    r"<(?P<length>\d{1,9}) x (?P<element>[^<]+)>|i(?P<bits>\d{1,9})"
    r"|ptr(?: addrspace\((?P<space>\d{1,9})\))?"
)


@dataclass(frozen=True, slots=True)
class Type:
    """Types are equal if they are spelt alike."""

    text: str
    #: "integer", "wide", "float" or "pointer", also of a vector's elements; or "resource", "array",
    #: "structure" or "void".
    kind: str = field(compare=False)
    registers: int = field(compare=False)
    #: In an array, where it includes padding.
    size: int = field(compare=False)
    alignment: int = field(compare=False)
    #: The bits in each register, and the engine's name for them.
    bits: int = field(default=0, compare=False)
    name: str = field(default="", compare=False)
    #: The bits of the whole value.
    width: int = field(default=0, compare=False)
    space: str = field(default="", compare=False)
    #: Of a vector or an array.
    element: Type | None = field(default=None, compare=False)
    #: Of a structure: each member's offset in bytes and type.
    members: tuple[tuple[int, Type], ...] = field(default=(), compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def signed(self) -> str:
        return f"s{self.bits}"

    @property
    def scalar(self) -> Type:
        return self.element or self

    @property
    def length(self) -> int:
        """Of a vector or an array."""
        return self.registers // max(self.scalar.registers, 1)

    def parts(self) -> list[tuple[int, Type]]:
        """The offset and type of each member of a structure or element of an array."""
        if self.kind != "array":
            return list(self.members)
        return [(index * self.scalar.size, self.scalar) for index in range(self.length)]

    def with_elements(self, element: str) -> Type:
        """Another scalar, or a vector of them that is as long as this one."""
        return vector_of(self.registers, element) if self.element else named(element)


VOID = Type("void", "void", 0, 0, 1)


def _power_of_two_bytes(bits: int) -> int:
    return 1 << (-(-bits // 8) - 1).bit_length()


def _scalar(text: str, kind: str, bits: int, name: str = "", space: str = "") -> Type:
    size = _power_of_two_bytes(bits)
    return Type(text, kind, 1, size, size, bits, name or f"u{bits}", bits, space)


def _integer(text: str, bits: int) -> Type:
    if not 1 <= bits <= MAX_INTEGER_BITS:
        raise Invalid(f"an integer has 1 to {MAX_INTEGER_BITS} bits")
    if bits <= 64:
        return _scalar(text, "integer", bits)
    limbs = -(-bits // LIMB_BITS)
    return Type(text, "wide", limbs, aligned(bits, 64) // 8, 8, LIMB_BITS, "u32", bits)


def _vector(text: str, length: int, element: Type | None) -> Type:
    if not element or element.registers != 1 or not 1 <= length <= MAX_VECTOR_LENGTH:
        raise Invalid(f"the simulator has no vector `{text}`")
    width = length * element.bits
    size = _power_of_two_bytes(width)
    return replace(
        element,
        text=text,
        element=element,
        registers=length,
        size=size,
        alignment=size,
        width=width,
    )


@lru_cache(maxsize=4096)
def simple_type(text: str) -> Type | None:
    """The type that one token spells, if it spells one."""
    if text == "void":
        return VOID
    if text in _FLOATS:
        name, bits = _FLOATS[text]
        return _scalar(text, "float", bits, name)
    if text == _RESOURCE:
        return Type(text, "resource", 2, 16, 16, 64, "u64")
    if not (match := _SIMPLE.fullmatch(text)):
        return None
    if match["length"]:
        return _vector(text, int(match["length"]), simple_type(match["element"]))
    if match["bits"]:
        return _integer(text, int(match["bits"]))
    if (number := int(match["space"] or 0)) not in _SPACES:
        raise Invalid(f"the simulator has no address space {number}")
    space, bits = _SPACES[number]
    return _scalar(text, "pointer", bits, space=space)


def named(text: str) -> Type:
    if not (found := simple_type(text)):
        raise Invalid(f"the simulator has no type `{text}`")
    return found


def vector_of(length: int, element: str) -> Type:
    return named(f"<{length} x {element}>")


def array_of(length: int, element: Type) -> Type:
    text, size = f"[{length} x {element}]", length * element.size
    return Type(text, "array", length * element.registers, size, element.alignment, element=element)


def structure_of(members: list[Type], packed: bool) -> Type:
    placed, end = [], 0
    for member in members:
        placed.append((end if packed else aligned(end, member.alignment), member))
        end = placed[-1][0] + member.size
    alignment = 1 if packed else max((member.alignment for member in members), default=1)
    text = f"{{ {', '.join(map(str, members))} }}"
    registers = sum(member.registers for member in members)
    text = f"<{text}>" if packed else text
    return Type(
        text, "structure", registers, aligned(end, alignment), alignment, members=tuple(placed)
    )
