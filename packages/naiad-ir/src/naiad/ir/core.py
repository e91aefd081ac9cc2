"""Values, ops, regions and functions.

The IR is SSA with structured regions of one exit each. There are no use lists: a pass walks
forwards and substitutes operands as it goes.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import Any, ClassVar, TypeVar, dataclass_transform

from naiad.ir.location import UNKNOWN_LOCATION, Location
from naiad.ir.types import Element, Shape, Type


class IRError(Exception):
    """The IR breaks one of its own rules."""


class Effect(Flag):
    """What an op does besides giving results."""

    NONE = 0
    READ = auto()
    WRITE = auto()
    ORDER = auto()  # No memory access may move across the op.
    VISIBLE = auto()  # The op must run even if nothing uses its results.


class Value:
    """The result of an op, or an argument of a region if `producer` is None."""

    __slots__ = ("name", "producer", "type")

    def __init__(self, type: Type, producer: Op | None = None, name: str = "") -> None:
        self.type = type
        self.producer = producer
        self.name = name

    def __repr__(self) -> str:
        return f"<%{self.name}: {self.type}>"

    @property
    def element(self) -> Element:
        return self.type.element

    @property
    def shape(self) -> Shape:
        return self.type.shape


@dataclass(eq=False)
class Region:
    """Ops that run in order, see the enclosing regions' values, and hand `yields` to their owner."""

    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    yields: tuple[Value, ...] = ()

    def walk(self) -> Iterator[Op]:
        """Every op, nested ones included, each before those of its regions."""
        for member in self.ops:
            yield member
            for region in member.regions:
                yield from region.walk()


class Role(Enum):
    """What a field of an op holds. Its annotation decides."""

    OPERAND = "Value"
    OPTIONAL = "Value | None"
    VARIADIC = "tuple[Value, ...]"
    REGION = "Region"
    ATTRIBUTE = None


class Op:
    """Base of all ops. A subclass declares its fields under `@op` and its result types in `infer`."""

    mnemonic: ClassVar[str]
    roles: ClassVar[dict[str, Role]]
    own_effects: ClassVar[Effect]
    _operand_fields: ClassVar[tuple[str, ...]]
    _region_fields: ClassVar[tuple[str, ...]]

    results: tuple[Value, ...] = ()
    location: Location = UNKNOWN_LOCATION

    def infer(self) -> Type | Sequence[Type] | None:
        """The result types. Raises `IRError` if the operands do not suit the op."""
        raise NotImplementedError

    def require(self, condition: object, expectation: str) -> None:
        if not condition:
            given = ", ".join(str(operand.type) for operand in self.operands) or "no operands"
            raise IRError(f"{self.mnemonic} needs {expectation}, got {given}")

    def result_types(self) -> tuple[Type, ...]:
        types = self.infer()
        return (types,) if isinstance(types, Type) else tuple(types or ())

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def operands(self) -> list[Value]:
        found: list[Value] = []
        for name in self._operand_fields:
            held = getattr(self, name)
            if type(held) is tuple:
                found += held
            elif held is not None:
                found.append(held)
        return found

    @property
    def regions(self) -> list[Region]:
        return [getattr(self, name) for name in self._region_fields]

    @property
    def attributes(self) -> dict[str, Any]:
        roles = self.roles.items()
        return {name: getattr(self, name) for name, role in roles if role is Role.ATTRIBUTE}

    @property
    def effects(self) -> Effect:
        """The op's own effects and those of everything inside it."""
        total = self.own_effects
        for region in self.regions:
            for member in region.ops:
                total |= member.effects
        return total

    def map_operands(self, replace: Callable[[Value], Value]) -> None:
        """Replace each operand in place. Regions are left alone."""
        for name in self._operand_fields:
            held = getattr(self, name)
            if type(held) is tuple:
                setattr(self, name, tuple(map(replace, held)))
            elif held is not None:
                setattr(self, name, replace(held))


OPS: dict[str, type[Op]] = {}
OpClass = TypeVar("OpClass", bound=type[Op])


def _unqualified(annotation: object) -> str:
    """The same text for `Value`, "Value" and "ir.Value"."""
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"\w+\.", "", text)


@dataclass_transform(eq_default=False)
def op(mnemonic: str, effects: Effect = Effect.NONE) -> Callable[[OpClass], OpClass]:
    """Declare an op. Its fields give the constructor, the printed form and the parser."""
    by_annotation: dict[object, Role] = {role.value: role for role in Role}

    def declare(cls: OpClass) -> OpClass:
        declared: Any = dataclass(eq=False, repr=False)(cls)
        roles = {
            member.name: by_annotation.get(_unqualified(member.type), Role.ATTRIBUTE)
            for member in dataclasses.fields(declared)
        }
        cls.mnemonic, cls.own_effects, cls.roles = mnemonic, effects, roles
        cls._region_fields = tuple(name for name in roles if roles[name] is Role.REGION)
        cls._operand_fields = tuple(
            name for name in roles if roles[name] not in (Role.REGION, Role.ATTRIBUTE)
        )
        OPS[mnemonic] = cls
        return cls

    return declare


@dataclass(frozen=True)
class Facts:
    """What the launch promises about one argument of a function."""

    #: A power of two that divides the integer, or the address in bytes.
    divisibility: int = 1
    #: Pointers of different groups share no memory that is written. None may overlap anything.
    alias_group: int | None = None
    #: 32 if the storage is smaller than 2^31 bytes, and at most 2^31 - 2^24 of them lie below.
    pointer_range: int = 64


@dataclass(eq=False)
class Function:
    """A kernel, with every call inlined. Its arguments are scalars and it returns nothing."""

    name: str
    body: Region = field(default_factory=Region)
    facts: dict[Value, Facts] = field(default_factory=dict)
    location: Location = UNKNOWN_LOCATION

    def facts_of(self, argument: Value) -> Facts:
        return self.facts.get(argument, Facts())
