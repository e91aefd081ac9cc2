"""The text form of the IR, which `parse_function` reads back.

An op's first field, if it is a required attribute, and its required operands print without their
names. The other fields follow as `name=value`. A field that has its default, or that the result
type states, is left out.
"""

from __future__ import annotations

import dataclasses
import json
import math
import re
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from naiad.ir.core import OPS, Facts, Function, Op, Region, Role, Value
from naiad.ir.location import UNKNOWN_LOCATION, Location
from naiad.ir.types import Number

#: The words that stand for something other than a string.
KEYWORDS: dict[str, object] = {
    "true": True,
    "false": False,
    "none": None,
    "inf": math.inf,
    "nan": math.nan,
    **Number.__members__,
}

#: The attributes that the type of an op's only result states, and the part of it that does.
STATED_BY_TYPE = {"shape": "shape", "element": "element", "to": "element"}


class Field(NamedTuple):
    name: str
    role: Role
    default: object
    positional: bool


@cache
def fields_of(mnemonic: str) -> tuple[Field, ...]:
    """The fields of an op other than its regions, in the order in which they print."""
    op_class: Any = OPS[mnemonic]
    fields = []
    for position, field in enumerate(dataclasses.fields(op_class)):
        role = op_class.roles[field.name]
        required = field.default is dataclasses.MISSING
        positional = required and (role is not Role.ATTRIBUTE or position == 0)
        if role is not Role.REGION:
            fields.append(Field(field.name, role, field.default, positional))
    return tuple(sorted(fields, key=lambda field: not field.positional))


def _attribute(value: object) -> str:
    match value:
        case None | bool():
            return str(value).lower()
        case float() if math.isnan(value):
            return "-nan" if math.copysign(1, value) < 0 else "nan"
        case str():
            bare = value.isascii() and value.isidentifier() and value not in KEYWORDS
            return value if bare and value != "loc" else json.dumps(value)
        case tuple():
            return f"[{', '.join(map(_attribute, value))}]"
    return str(value)


class _Printer:
    def __init__(self, locations: bool) -> None:
        self.locations = locations
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.uses_of_stem: dict[str, int] = {}

    def name(self, value: Value) -> str:
        if value not in self.names:
            stem = re.sub(r"\W", "_", value.name)
            stem = "" if stem[:1].isdigit() else stem
            earlier = self.uses_of_stem.get(stem, 0)
            self.uses_of_stem[stem] = earlier + 1
            suffix = str(earlier) if not stem else f".{earlier}" if earlier else ""
            self.names[value] = f"%{stem}{suffix}"
        return self.names[value]

    def names_of(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def location(self, location: Location) -> str:
        if not self.locations or location == UNKNOWN_LOCATION:
            return ""
        return "".join(
            f" loc({json.dumps(frame.file)}, {frame.line}, {frame.column}, {frame.end_column},"
            f" {json.dumps(frame.function)})"
            for frame in location.frames()
        )

    def argument(self, argument: Value, facts: Facts | None = None) -> str:
        given = vars(facts or Facts()).items()
        stated = [f"{name}={fact}" for name, fact in given if fact != getattr(Facts, name)]
        promises = f" {{{', '.join(stated)}}}" if stated else ""
        return f"{self.name(argument)}: {argument.type}{promises}"

    def heading(self, op: Op) -> str:
        text = f"{self.names_of(op.results)} = {op.mnemonic}" if op.results else op.mnemonic
        separator = " "
        for field in fields_of(op.mnemonic):
            held = getattr(op, field.name)
            if held == field.default or (field.name in STATED_BY_TYPE and len(op.results) == 1):
                continue
            if field.role is Role.ATTRIBUTE:
                shown = _attribute(held)
            elif field.role is Role.VARIADIC:
                shown = f"[{self.names_of(held)}]"
            else:
                shown = self.name(held)
            text += f"{separator}{shown}" if field.positional else f" {field.name}={shown}"
            separator = " " if field.role is Role.ATTRIBUTE else ", "
        if op.results:
            text += f" : {', '.join(str(result.type) for result in op.results)}"
        return text + self.location(op.location)

    def region(self, region: Region, indent: str) -> None:
        for op in region.ops:
            line = indent + self.heading(op)
            for name, role in op.roles.items():
                if role is Role.REGION:
                    nested = getattr(op, name)
                    arguments = ", ".join(map(self.argument, nested.arguments))
                    self.lines.append(f"{line} {name}{f'({arguments})' if arguments else ''} {{")
                    self.region(nested, indent + "  ")
                    line = indent + "}"
            self.lines.append(line)
        if region.yields:
            self.lines.append(f"{indent}yield {self.names_of(region.yields)}")


def print_function(function: Function, locations: bool = False) -> str:
    """The text of `function`, with the source location of each op if `locations` is set."""
    printer = _Printer(locations)
    body = function.body
    arguments = ", ".join(printer.argument(a, function.facts.get(a)) for a in body.arguments)
    location = printer.location(function.location)
    printer.lines.append(f"func @{_attribute(function.name)}({arguments}){location} {{")
    printer.region(body, "  ")
    return "\n".join([*printer.lines, "}\n"])
