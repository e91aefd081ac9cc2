"""Reads the text form that `print_function` writes."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

from naiad.ir import logs  # noqa: F401 - it declares ops
from naiad.ir.core import OPS, Facts, Function, IRError, Op, Region, Role, Value
from naiad.ir.errors import CompilationError
from naiad.ir.location import UNKNOWN_LOCATION, Location
from naiad.ir.printer import KEYWORDS, STATED_BY_TYPE, Field, fields_of
from naiad.ir.types import Element, Number, Pointer, Type
from naiad.ir.verifier import check_fields, check_signature

Item = TypeVar("Item")

#: Regions, lists, pointer types and call chains nest at most this deep.
MAX_DEPTH = 100

_TOKEN = re.compile(
    r"""(?P<blank>[ \t\r]+|//.*)
      | (?P<value>%[\w.]+)
      | (?P<float>-inf\b|-nan\b|-?[0-9]+(?:\.[0-9]*(?:e[-+]?[0-9]+)?|e[-+]?[0-9]+))
      | (?P<integer>-?[0-9]{1,20}(?![0-9]))
      | (?P<word>[A-Za-z_][A-Za-z0-9_.]*)
      | (?P<string>"(?:[^"\\]|\\.)*")
      | (?P<mark>[][(){}=:,*@])
      | (?P<stray>.)""",
    re.VERBOSE,
)


class ParseError(CompilationError):
    """The text is no valid function."""

    def __init__(self, location: Location, message: str, line: str) -> None:
        super().__init__(location, message)
        self.line = line

    def source_line(self, location: Location) -> str:
        return self.line


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int


class _Tokens:
    """A cursor in the text. Every line that has tokens ends with one of the kind "newline"."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.lines = text.split("\n")
        self.tokens: list[_Token] = []
        self.position = 0
        for number, line in enumerate(self.lines, 1):
            found = [match for match in _TOKEN.finditer(line) if match.lastgroup != "blank"]
            self.tokens += [_Token(str(m.lastgroup), m.group(), number, m.start()) for m in found]
            if found:
                self.tokens.append(_Token("newline", "", number, found[-1].end()))
        self.tokens += [_Token("end", "", len(self.lines), len(self.lines[-1]))] * 2

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def at_assignment(self) -> bool:
        return self.next.kind == "word" and self.tokens[self.position + 1].text == "="

    def fail(self, message: str, token: _Token | None = None) -> NoReturn:
        _, text, line, column = token or self.next
        location = Location(self.file, line, column, column + len(text))
        raise ParseError(location, message, self.lines[line - 1]) from None

    def unexpected(self, wanted: str) -> NoReturn:
        ends = {"newline": "the end of the line", "end": "the end of the text"}
        self.fail(f"expected {wanted}, got {ends.get(self.next.kind, f'`{self.next.text}`')}")

    def take(self, kind: str, wanted: str) -> _Token:
        if self.next.kind != kind:
            self.unexpected(wanted)
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self.unexpected(f"`{text}`")

    def separated(self, item: Callable[[], Item]) -> list[Item]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enclosed(self, opening: str, item: Callable[[], Item], closing: str) -> list[Item]:
        self.expect(opening)
        items = [] if self.next.text == closing else self.separated(item)
        self.expect(closing)
        return items

    def integer(self) -> int:
        return int(self.take("integer", "an integer").text)

    def string(self) -> str:
        token = self.take("string", "a string")
        try:
            return str(json.loads(token.text))
        except json.JSONDecodeError:
            self.fail("a string follows JSON's rules", token)

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            self.fail(f"nesting is limited to {MAX_DEPTH} levels")


class _Parser(_Tokens):
    def __init__(self, text: str, file: str) -> None:
        super().__init__(text, file)
        self.scope: dict[str, Value] = {}
        self.facts: dict[Value, Facts] = {}

    def element(self, depth: int = 0) -> Element:
        self.check_depth(depth)
        if self.accept("*"):
            return Pointer(self.element(depth + 1))
        if self.next.text not in Number.__members__:
            self.unexpected("a type")
        return Number[self.take("word", "a type").text]

    def type(self) -> Type:
        start, element = self.next, self.element()
        shape = self.enclosed("[", self.integer, "]") if self.next.text == "[" else []
        if not all(size > 0 for size in shape):
            self.fail("the sizes of a tile are positive", start)
        if not self.accept("@"):
            return Type(element, tuple(shape))
        layout = self.enclosed("[", lambda: tuple(self.enclosed("[", self.integer, "]")), "]")
        return Type(element, tuple(shape), tuple(layout))

    def attribute(self, depth: int = 0) -> object:
        self.check_depth(depth)
        kind, text, *_ = self.next
        if text == "[":
            return tuple(self.enclosed("[", lambda: self.attribute(depth + 1), "]"))
        if text == "*":
            return self.element()
        if kind == "string":
            return self.string()
        if kind == "integer":
            return self.integer()
        self.take("float" if kind == "float" else "word", "an attribute")
        return float(text) if kind == "float" else KEYWORDS.get(text, text)

    def location(self) -> Location:
        frames: list[tuple[str, int, int, int, str]] = []
        while self.next.text == "loc":
            start = self.take("word", "`loc`")
            self.check_depth(len(frames))
            match self.enclosed("(", self.attribute, ")"):
                case [str(file), int(line), int(column), int(end_column), str(function)]:
                    frames.append((file, line, column, end_column, function))
                case _:
                    self.fail('a location is loc("file", line, column, end, "function")', start)
        location = None
        for frame in reversed(frames):
            location = Location(*frame, caller=location)
        return location or UNKNOWN_LOCATION

    def define(self, token: _Token, type: Type, producer: Op | None = None) -> Value:
        if token.text in self.scope:
            self.fail(f"{token.text} is already defined", token)
        stem = token.text[1:].partition(".")[0]
        value = self.scope[token.text] = Value(type, producer, "" if stem.isdigit() else stem)
        return value

    def use(self) -> Value:
        token = self.take("value", "a value")
        if token.text not in self.scope:
            self.fail(f"{token.text} is not defined here", token)
        return self.scope[token.text]

    def argument(self) -> Value:
        token = self.take("value", "an argument")
        self.expect(":")
        return self.define(token, self.type())

    def fact(self) -> tuple[str, int]:
        if self.next.text not in vars(Facts()):
            self.unexpected(" or ".join(f"`{name}`" for name in vars(Facts())))
        name = self.take("word", "a fact").text
        self.expect("=")
        return name, self.integer()

    def parameter(self) -> Value:
        argument = self.argument()
        if self.next.text == "{":
            self.facts[argument] = Facts(**dict(self.enclosed("{", self.fact, "}")))
        return argument

    def field(self, field: Field) -> object:
        if field.role is Role.ATTRIBUTE:
            return self.attribute()
        return (
            tuple(self.enclosed("[", self.use, "]")) if field.role is Role.VARIADIC else self.use()
        )

    def fields(self, mnemonic: str) -> dict[str, Any]:
        given, separator = {}, ""
        declared = {field.name: field for field in fields_of(mnemonic)}
        for field in declared.values():
            if field.positional:
                if separator:
                    self.expect(separator)
                given[field.name] = self.field(field)
                separator = "" if field.role is Role.ATTRIBUTE else ","
        while self.at_assignment():
            token = self.take("word", "a field")
            if token.text in given or token.text not in declared:
                self.fail(f"{mnemonic} takes no further `{token.text}`", token)
            self.expect("=")
            given[token.text] = self.field(declared[token.text])
        return given

    def op(self, depth: int) -> Op:
        names = []
        if self.next.kind == "value":
            names = self.separated(lambda: self.take("value", "a result"))
            self.expect("=")
        start = self.take("word", "an op")
        if start.text not in OPS:
            self.fail(f"there is no op `{start.text}`", start)
        op_class = OPS[start.text]
        given = self.fields(start.text)
        types = self.separated(self.type) if self.accept(":") else []
        location = self.location()
        for name, role in op_class.roles.items():
            if role is Role.REGION:
                self.expect(name)
                given[name] = self.region(depth + 1)
        self.take("newline", "the end of the line")
        for field in fields_of(start.text):
            if field.name in STATED_BY_TYPE and len(types) == 1:
                given.setdefault(field.name, getattr(types[0], STATED_BY_TYPE[field.name]))
            if field.name not in given and field.default is dataclasses.MISSING:
                self.fail(f"{start.text} needs `{field.name}`", start)
        op = op_class(**given)
        self.check(op, start, types)
        if len(names) != len(types):
            self.fail(f"{start.text} has {len(types)} results here, not {len(names)}", start)
        op.results = tuple(self.define(n, type, op) for n, type in zip(names, types, strict=True))
        op.location = location
        return op

    def check(self, op: Op, start: _Token, stated: list[Type]) -> None:
        try:
            check_fields(op)
            inferred = list(op.result_types())
        except IRError as error:
            self.fail(str(error), start)
        if inferred != stated:
            wanted, found = (
                ", ".join(map(str, types)) or "nothing" for types in (inferred, stated)
            )
            self.fail(f"{op.mnemonic} gives {wanted} here, not {found}", start)

    def body(self, region: Region, depth: int) -> None:
        self.check_depth(depth)
        self.expect("{")
        self.take("newline", "the end of the line")
        while self.next.text not in ("}", "yield"):
            region.ops.append(self.op(depth))
        if self.accept("yield"):
            region.yields = tuple(self.separated(self.use))
            self.take("newline", "the end of the line")
        self.expect("}")

    def region(self, depth: int) -> Region:
        outer_count = len(self.scope)
        region = Region(self.enclosed("(", self.argument, ")") if self.next.text == "(" else [])
        self.body(region, depth)
        while len(self.scope) > outer_count:
            self.scope.popitem()
        return region

    def function(self) -> Function:
        start = self.next
        self.expect("func")
        self.expect("@")
        name = self.string() if self.next.kind == "string" else self.take("word", "a name").text
        body = Region(self.enclosed("(", self.parameter, ")"))
        function = Function(name, body, self.facts, self.location())
        self.body(body, 0)
        self.take("newline", "the end of the line")
        self.take("end", "the end of the text")
        try:
            check_signature(function)
        except IRError as error:
            self.fail(str(error), start)
        return function


def parse_function(text: str, file: str = "<ir>") -> Function:
    """A verified function. Anything else in `text` raises `ParseError`, located in `file`."""
    return _Parser(text, file).function()
