"""Splits a module into its variables, functions, blocks and lines, and reads its source locations.

The text is laid out as LLVM prints it, with one instruction to a line. Instructions are read when
they are translated, so that functions which no kernel calls cost almost nothing.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from naiad.ir.location import Location
from naiad.sim.amdgpu.tokens import MAX_NESTING, Tokens, unquote
from naiad.sim.amdgpu.types import Type
from naiad.sim.errors import DecodeError, Invalid

MAX_INLINED_FRAMES = 64

#: A string, which stays, or a comment.
_COMMENT = re.compile(r'("[^"]*"?)|;.*|/\*.*?(?:\*/|$)')
_ATTACHMENTS = re.compile(r',\s*![\w.]+\s+!(?:[^"]|(?<=!)"\w*")*$')
_DEBUG = re.compile(r"!dbg\s+(!\d+)")
_LABEL = re.compile(r'([-\w.$]+|"[^"]*"):')
_FIELD = re.compile(r'(\w+): (!?\d{1,9}|"[^"]*")')
_IGNORED = re.compile(r"(?:source_filename|target|declare)\b|\$|%.* = type ")
_NAMED_TYPE = re.compile(r"^[ \t]*(%.*?) = type (.*)", re.MULTILINE)


class Line(NamedTuple):
    number: int
    text: str
    #: The name of its `!dbg` node, or "".
    debug: str


@dataclass
class Function:
    name: str
    line: int
    is_kernel: bool
    result: Type
    parameters: list[tuple[str, Type]]
    #: The tokens after the parameters, such as `#0`.
    attributes: list[str]
    #: By label, with its `%`. The first is the entry.
    blocks: dict[str, list[Line]] = field(default_factory=dict)


@dataclass
class Source:
    name: str
    lines: list[str]
    functions: dict[str, Function] = field(default_factory=dict)
    #: What follows the `=` of each global variable.
    variables: dict[str, Line] = field(default_factory=dict)
    types: dict[str, Type] = field(default_factory=dict)
    attribute_groups: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    _locations: dict[str, Location | None] = field(default_factory=dict)

    def error(self, line: int, message: str) -> DecodeError:
        return DecodeError(Location(self.name, line), message, self.lines[line - 1])

    def tokens(self, text: str) -> Tokens:
        return Tokens(text, self.types)

    def attribute(self, function: Function, name: str) -> str:
        """The value of a function's attribute `"name"="value"`, or ""."""
        text = "".join(self.attribute_groups.get(each, each) for each in function.attributes)
        return text.partition(f'"{name}"="')[2].partition('"')[0]

    def location(self, node: str, frames: int = MAX_INLINED_FRAMES) -> Location | None:
        """What a `DILocation` says, unless it names no line."""
        if node not in self._locations:
            self._locations[node] = None
            fields = self._fields(node)
            line, column = (fields.get(name, "0") for name in ("line", "column"))
            if frames and line.isdigit() and int(line) and column.isdigit():
                file = self._fields(self._fields(fields.get("scope", "")).get("file", ""))
                path = os.path.join(
                    *(
                        os.fsdecode(unquote(file.get(part, "")))
                        for part in ("directory", "filename")
                    )
                )
                start = max(int(column) - 1, 0)
                caller = self.location(fields.get("inlinedAt", ""), frames - 1)
                self._locations[node] = Location(path, int(line), start, start, caller=caller)
        return self._locations[node]

    def _fields(self, node: str) -> dict[str, str]:
        return dict(_FIELD.findall(self.metadata.get(node, "")))


def parse(text: str, name: str) -> Source:
    source = Source(name, text.removeprefix("\ufeff").split("\n"))
    _name_types(source, dict(_NAMED_TYPE.findall(text)) if " = type " in text else {})
    function: Function | None = None
    block: list[Line] = []
    for number, written in enumerate(source.lines, 1):
        has_comment = ";" in written or "/*" in written
        if not (line := (_COMMENT.sub(r"\1", written) if has_comment else written).strip()):
            continue
        try:
            if function is None:
                if function := _definition(source, number, line):
                    block = function.blocks[_entry_label(function)] = []
            elif line == "}":
                function = None
            elif line[-1] == ":" and _LABEL.fullmatch(line):
                block = _start_block(function, block, f"%{line[:-1]}")
            elif not line.startswith("#dbg_"):
                _add_instruction(block, number, line)
        except Invalid as problem:
            raise source.error(number, str(problem)) from None
    if function:
        raise source.error(function.line, f"`{function.name}` has no closing brace")
    return source


def _name_types(source: Source, spellings: dict[str, str]) -> None:
    """A type may come before its members. One that cannot be read is an error where it is used."""
    for _ in range(MAX_NESTING):
        for name in [each for each in spellings if each not in source.types]:
            with suppress(Invalid):
                source.types[name] = replace(source.tokens(spellings[name]).type(), text=name)


def _entry_label(function: Function) -> str:
    """An entry without a label takes the number after those of the parameters."""
    return f"%{sum(name[1:].isdigit() for name, _ in function.parameters)}"


def _start_block(function: Function, previous: list[Line], label: str) -> list[Line]:
    if not previous and len(function.blocks) == 1:
        function.blocks.clear()
    if label in function.blocks:
        raise Invalid(f"`{label}` is defined twice")
    return function.blocks.setdefault(label, [])


def _add_instruction(block: list[Line], number: int, text: str) -> None:
    debug = ""
    if "!" in text and (attachments := _ATTACHMENTS.search(text)):
        node = _DEBUG.search(attachments[0])
        text, debug = text[: attachments.start()], node[1] if node else ""
    # The cases of a `switch` have lines of their own.
    if block and block[-1].text.startswith("switch") and not block[-1].text.endswith("]"):
        block[-1] = Line(block[-1].number, f"{block[-1].text} {text}", debug)
    else:
        block.append(Line(number, text, debug))


def _definition(source: Source, number: int, line: str) -> Function | None:
    """Record a line outside the functions. Gives the function that it opens, if it opens one."""
    name, _, value = line.partition(" = ")
    if line[0] == "!":
        source.metadata[name] = value
    elif line[0] == "@" and value:
        source.variables[name] = Line(number, value, "")
    elif line.startswith("attributes "):
        source.attribute_groups[name.removeprefix("attributes ")] = value
    elif line.startswith("define "):
        function = _function(source.tokens(line), number)
        if source.functions.setdefault(function.name, function) is not function:
            raise Invalid(f"`{function.name}` is defined twice")
        return function
    elif not _IGNORED.match(line):
        raise Invalid("this is no definition of LLVM IR that the simulator knows")
    return None


def _function(tokens: Tokens, number: int) -> Function:
    is_kernel = "amdgpu_kernel" in tokens
    while not tokens.at_type():
        tokens.take()
        tokens.skip_flags()
    result, name = tokens.type(), tokens.take()
    if not name.startswith("@"):
        raise Invalid("the name of a function starts with `@`")
    tokens.expect("(")
    parameters = []
    for _ in tokens.items(")"):
        type = tokens.type()
        tokens.skip_flags()
        if not tokens.ahead.startswith("%"):
            raise tokens.unexpected("the name of a parameter")
        parameters.append((tokens.take(), type))
    attributes = []
    while not tokens.accept("{"):
        attributes.append(tokens.take())
    tokens.finish()
    return Function(name, number, is_kernel, result, parameters, attributes)
