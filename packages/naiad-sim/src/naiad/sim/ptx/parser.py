"""Reads PTX text into a syntax tree, by recursive descent. It knows no instruction."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from typing import TypeVar

from naiad.sim.errors import Invalid
from naiad.sim.ptx.syntax import (
    TYPE_BITS,
    Address,
    Block,
    Float,
    Function,
    Group,
    Instruction,
    Label,
    Negated,
    Offset,
    Operand,
    Pair,
    Position,
    Source,
    Tile,
    Variable,
)

Item = TypeVar("Item")

MAX_NESTING = 64

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TOKEN = re.compile(rf"\d+\.?\d*[eE][-+]\d+|[%$\w.](?:[$\w.]+|::)*|{_STRING}|\S", re.ASCII)
_NAME = re.compile(r"[%$A-Za-z_][$\w.:]*", re.ASCII)
_INTEGER = re.compile(r"(0[xX][\da-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})U?")
_HEX_FLOAT = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}")
_DECIMAL = re.compile(r"\d+\.\d*([eE][-+]?\d+)?|\d+[eE][-+]?\d+", re.ASCII)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")

_SPACES = {".reg", ".global", ".const", ".shared", ".local", ".param"}
_LINKAGES = {".visible", ".extern", ".weak", ".common"}
_FUNCTION_DIRECTIVES = {".reqntid", ".maxntid", ".minnctapersm", ".maxnreg", ".noreturn"}
_END = "the end of the text"


def parse(text: str, name: str) -> Source:
    """Raises `DecodeError`."""
    bare = _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
    parser = _Parser(Source(name, bare.split("\n")))
    try:
        parser.module()
    except Invalid as problem:
        raise parser.source.error(parser.line, str(problem)) from None
    return parser.source


class _Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._tokens: list[str] = []
        self._lines: list[int] = []
        for number, line in enumerate(source.lines, 1):
            found = _TOKEN.findall(line)
            self._tokens += found
            self._lines += [number] * len(found)
        self._tokens.append(_END)
        self._lines.append(self._lines[-1] if self._lines else 1)
        self._index = 0
        self._first_use_of_file: dict[int, int] = {}
        self._position: Position | None = None
        self._latest_positions: dict[tuple[int, int, int], Position] = {}

    @property
    def line(self) -> int:
        """Of the last token read."""
        return self._lines[max(self._index - 1, 0)]

    def _peek(self) -> str:
        return self._tokens[self._index]

    def _next(self) -> str:
        token = self._tokens[self._index]
        if token is _END:
            raise Invalid("the text ends too early")
        self._index += 1
        return token

    def _accept(self, token: str) -> bool:
        found = self._tokens[self._index] == token
        self._index += found
        return found

    def _expect(self, token: str) -> None:
        if (found := self._next()) != token:
            raise Invalid(f"expected `{token}`, got `{found}`")

    def _name(self) -> str:
        if not _NAME.fullmatch(token := self._next()):
            raise Invalid(f"expected a name, got `{token}`")
        return token

    def _natural(self) -> int:
        if not (match := _INTEGER.fullmatch(token := self._next())):
            raise Invalid(f"expected an integer, got `{token}`")
        return int(match[1], 8) if token[0] == "0" and match[1].isdigit() else int(match[1], 0)

    def _string(self) -> str:
        if len(token := self._next()) < 2 or token[0] != '"':
            raise Invalid(f"expected a string, got `{token}`")
        raw = _ESCAPE.sub(
            lambda match: bytes([int(match[1], 8)]) if len(match[1]) == 3 else match[1],
            token[1:-1].encode(errors="replace"),
        )
        return raw.decode(errors="replace")

    def _list(self, item: Callable[[], Item], end: str | None = None) -> list[Item]:
        if end and self._accept(end):
            return []
        items = [item()]
        while self._accept(","):
            items.append(item())
        if end:
            self._expect(end)
        return items

    def module(self) -> None:
        self._expect(".version")
        self._next()
        self._expect(".target")
        self.source.target = self._list(self._name)[0]
        if not self._accept(".address_size") or self._natural() != 64:
            raise Invalid("the simulator needs `.address_size 64`")
        while self._peek() is not _END:
            token = self._next()
            if token in _LINKAGES:
                token = self._next()
            if token in (".entry", ".func"):
                self._function(is_kernel=token == ".entry")
            elif token in (".global", ".const", ".shared"):
                self.source.variables |= {each.name: each for each in self._variables(token)}
            elif token == ".file":
                number = self._natural()
                self.source.files[number] = self._string()
                while self._accept(","):
                    self._natural()
            elif token == ".section":
                while self._next() != "}":
                    pass
            elif token == ".pragma":
                self._list(self._string, ";")
            else:
                raise Invalid(f"unknown directive `{token}`")
        for number, line in self._first_use_of_file.items():
            if number not in self.source.files:
                raise self.source.error(line, f"no `.file` has the number {number}")

    def _function(self, is_kernel: bool) -> None:
        line = self.line
        results = self._parameters()
        name = self._name()
        parameters = self._parameters()
        directives = {}
        while self._peek() not in ("{", ";"):
            if (token := self._next()) == ".pragma":
                self._list(self._string, ";")
            elif token in _FUNCTION_DIRECTIVES:
                directives[token[1:]] = [] if token == ".noreturn" else self._list(self._natural)
            else:
                raise Invalid(f"unknown directive `{token}`")
        self._position = None
        body = self._block(0) if self._next() == "{" else None
        known = self.source.functions.get(name)
        if known and known.body and body:
            raise self.source.error(line, f"`{name}` is defined twice")
        if body or not known:
            function = Function(line, name, is_kernel, results, parameters, directives, body)
            self.source.functions[name] = function

    def _parameters(self) -> list[Variable]:
        def parameter() -> Variable:
            self._expect(".param")
            return self._declarator(".param", *self._element_type())

        return self._list(parameter, ")") if self._accept("(") else []

    def _element_type(self) -> tuple[str, int, int]:
        """The type, the length of its vector, and the alignment."""
        type, length, alignment, describes_pointee = None, 1, 1, False
        while self._peek().startswith("."):
            for word in self._next().split(".")[1:]:
                if word in TYPE_BITS:
                    type = word
                elif word in ("v2", "v4"):
                    length = int(word[1])
                elif word == "align":
                    stated = self._natural()
                    if stated.bit_count() != 1 or stated > 2**16:
                        raise Invalid(f"{stated} is no valid alignment")
                    alignment = alignment if describes_pointee else stated
                elif word == "ptr":
                    describes_pointee = True
                elif not (describes_pointee and f".{word}" in _SPACES):
                    raise Invalid(f"unknown type or attribute `.{word}`")
        if type is None:
            raise Invalid("a declaration needs a type")
        return type, length, max(alignment, length * TYPE_BITS[type] // 8)

    def _variables(self, space: str) -> list[Variable]:
        element = self._element_type()
        return self._list(lambda: self._declarator(space, *element), ";")

    def _declarator(self, space: str, type: str, length: int, alignment: int) -> Variable:
        name = self._name()
        variable = Variable(self.line, space[1:], name, type, alignment, length)
        if space == ".reg" and self._accept("<"):
            variable.count = self._natural()
            self._expect(">")
        sizes = [length]
        while self._accept("["):
            sizes.append(0 if self._peek() == "]" else self._natural())
            self._expect("]")
        if self._accept("="):
            if space not in (".global", ".const") or len(sizes) > 2:
                raise Invalid("only global scalars and flat arrays can have an initial value")
            many = self._accept("{")
            variable.initial = self._list(self._initial, "}") if many else [self._initial()]
        variable.elements = math.prod(sizes) or len(variable.initial) or None
        if space == ".reg" and variable.elements != 1:
            raise Invalid("the simulator has no vector registers")
        if space != ".reg" and type == "pred":
            raise Invalid("only a register can be a predicate")
        return variable

    def _initial(self) -> Operand:
        if not self._accept("generic"):
            return self._scalar()
        self._expect("(")
        name = self._name()
        self._expect(")")
        return Offset(name, self._offset())

    def _block(self, depth: int) -> Block:
        if depth > MAX_NESTING:
            raise Invalid(f"blocks are nested more than {MAX_NESTING} deep")
        block = Block(self.line, [])
        while not self._accept("}"):
            token = self._peek()
            space, _, rest = token[1:].partition(".")
            if self._accept("{"):
                block.statements.append(self._block(depth + 1))
            elif token[0] != ".":
                block.statements.append(self._label_or_instruction())
            elif f".{space}" in _SPACES:
                # Inline assembly often runs the words together, as in `.reg.b32`.
                self._tokens[self._index] = f".{rest}"
                self._index += not rest
                block.statements += self._variables(f".{space}")
            elif self._accept(".loc"):
                self._loc()
            elif self._next() == ".pragma":
                self._list(self._string, ";")
            else:
                raise Invalid(f"unknown directive `{token}`")
        return block

    def _place(self) -> tuple[int, int, int]:
        file = self._natural()
        self._first_use_of_file.setdefault(file, self.line)
        return file, self._natural(), self._natural()

    def _loc(self) -> None:
        place = self._place()
        caller = None
        if self._accept(","):
            self._expect("function_name")
            self._scalar()
            self._expect(",")
            self._expect("inlined_at")
            site = self._place()
            caller = self._latest_positions.get(site) or Position(*site, None)
        # Line 0 marks code that the compiler merged from several lines.
        if place[1] != 0:
            self._position = self._latest_positions[place] = Position(*place, caller)

    def _label_or_instruction(self) -> Label | Instruction:
        guard: str | Negated | None = None
        if self._accept("@"):
            guard = Negated(self._name()) if self._accept("!") else self._name()
        name = self._name()
        line = self.line
        if guard is None and self._accept(":"):
            targets = self._list(self._name, ";") if self._accept(".branchtargets") else None
            return Label(line, name, targets)
        while self._peek().startswith("."):
            name += self._next()
        return Instruction(line, self._position, guard, name, self._list(self._operand, ";"))

    def _operand(self) -> Operand:
        if self._accept("["):
            place: Address | Tile
            place = address = self._address()
            if self._accept(","):
                self._expect("{")
                place = Tile(address, Group(tuple(self._list(self._scalar, "}"))))
            self._expect("]")
            return place
        for opening, closing in ("{}", "()"):
            if self._accept(opening):
                return Group(tuple(self._list(self._scalar, closing)))
        return self._scalar()

    def _address(self) -> Address:
        match self._scalar():
            case str(name):
                return Address(name, 0)
            case int(offset):
                return Address(None, offset)
            case Offset(name, offset):
                return Address(name, offset)
        raise Invalid("an address is a name, an integer or their sum")

    def _scalar(self) -> Operand:
        if self._accept("!"):
            return Negated(self._name())
        if self._peek()[0] in "-0123456789":
            return self._number()
        name = self._name()
        if self._accept("|"):
            return Pair(name, self._name())
        return Offset(name, self._offset()) if self._peek() in ("+", "-") else name

    def _offset(self) -> int:
        offset = 0
        while self._accept("+") or self._peek() == "-":
            offset += -self._natural() if self._accept("-") else self._natural()
        if not -(2**63) <= offset < 2**63:
            raise Invalid(f"the offset {offset} is too large")
        return offset

    def _number(self) -> int | Float:
        negative = self._accept("-")
        token = self._peek()
        if _HEX_FLOAT.fullmatch(token):
            raw = bytes.fromhex(self._next()[2:])
            bits, width = int.from_bytes(raw, "big"), 8 * len(raw)
        elif _DECIMAL.fullmatch(token):
            bits, width = int.from_bytes(struct.pack("<d", float(self._next())), "little"), 64
        else:
            value = (-self._natural() if negative else self._natural()) + self._offset()
            return (value + 2**63) % 2**64 - 2**63
        return Float(bits ^ negative << (width - 1), width)
