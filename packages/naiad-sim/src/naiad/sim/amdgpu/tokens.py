"""Reads the tokens of one line of LLVM IR: types, attributes and literals."""

from __future__ import annotations

import re
import struct
from collections.abc import Container, Iterator, Mapping

from naiad.sim.amdgpu.types import Type, array_of, simple_type, structure_of
from naiad.sim.errors import Invalid

MAX_NESTING = 32
#: Stands for `undef` and `poison`. It is NaN in most float formats.
POISON = 2**64 - 1

# A pointer or vector type is one token, which makes most lines short.
_TOKEN = re.compile(
    r'[%@c]?"[^"]*"|ptr addrspace\(\d+\)|[-+\w%@!#.$]+|<\d+ x (?:ptr addrspace\(\d+\)|\w+)>|\S'
)
_INTEGER = re.compile(r"-?[0-9]{1,400}")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?|inf)")
_HEXADECIMAL = re.compile(r"(f0x|0x[HR]?)([0-9A-Fa-f]{1,16})")
_NAN = re.compile(r"([-+])([qs]?)nan")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")
_FRACTION_BITS = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}
_WORDS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0}
_WORDS |= {"undef": POISON, "poison": POISON}

_WITH_ARGUMENTS = {"captures", "range", "nofpclass", "initializes", "elementtype"}
_WITH_ARGUMENTS |= {"dereferenceable", "dereferenceable_or_null"}
#: Promises and hints, which change no result of a correct program.
_FLAGS = {"nuw", "nsw", "nusw", "exact", "disjoint", "nneg", "samesign", "inbounds"}
_FLAGS |= {"fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc", "fastcc", "ccc"}
_FLAGS |= {"inreg", "noundef", "nonnull", "noalias", "nocapture", "nofree", "readonly", "readnone"}
_FLAGS |= {"writeonly", "writable", "signext", "zeroext", "immarg", "returned", "align"}
_FLAGS |= {"dead_on_unwind", "dead_on_return", *_WITH_ARGUMENTS}


def unquote(token: str) -> bytes:
    """The bytes of a string."""

    def byte(escape: re.Match[bytes]) -> bytes:
        return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())

    return _ESCAPE.sub(byte, token.partition('"')[2][:-1].encode(errors="replace"))


def _float_bits(value: float, type: Type) -> int:
    """A literal is exact in its type, so no rounding rule matters."""
    layout = {"f16": "<e", "f64": "<d"}.get(type.name, "<f")
    try:
        bits = int.from_bytes(struct.pack(layout, value), "little")
    except OverflowError:
        raise Invalid(f"{value} is too large for `{type}`") from None
    return bits >> 16 if type.name == "bf16" else bits


class Tokens:
    """A place in a line. An empty token stands for its end."""

    __slots__ = ("_at", "_named", "_tokens")

    def __init__(self, text: str, named_types: Mapping[str, Type]) -> None:
        self._tokens: list[str] = _TOKEN.findall(text)
        self._tokens.append("")
        self._at = 0
        self._named = named_types

    @property
    def ahead(self) -> str:
        return self._tokens[self._at]

    def __contains__(self, token: str) -> bool:
        return token in self._tokens[self._at :]

    def mark(self) -> int:
        return self._at

    def return_to(self, mark: int) -> None:
        self._at = mark

    def take(self) -> str:
        if not (token := self._tokens[self._at]):
            raise Invalid("the line ends too early")
        self._at += 1
        return token

    def accept(self, token: str) -> bool:
        if self._tokens[self._at] != token:
            return False
        self._at += 1
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if self._tokens[self._at] != token:
                raise self.unexpected(f"`{token}`")
            self._at += 1

    def choice(self, options: Container[str], description: str) -> str:
        if self.ahead not in options:
            raise self.unexpected(description)
        return self.take()

    def unexpected(self, wanted: str) -> Invalid:
        return Invalid(f"expected {wanted}, got {f'`{self.ahead}`' if self.ahead else 'nothing'}")

    def finish(self) -> None:
        if self._tokens[self._at]:
            raise self.unexpected("the end of the line")

    def integer(self) -> int:
        if not _INTEGER.fullmatch(self.ahead):
            raise self.unexpected("an integer")
        return int(self.take())

    def alignment(self) -> int:
        if (value := self.integer()) < 1 or value & value - 1 or value > 2**16:
            raise Invalid(f"an alignment is a power of two up to 65536, not {value}")
        return value

    def items(self, closing: str) -> Iterator[None]:
        """Yield once for each item of a list with commas, which the caller reads."""
        if not self.accept(closing):
            yield
            while self.accept(","):
                yield
            self.expect(closing)

    def skip_brackets(self) -> None:
        """Pass an opening bracket of any kind, and all up to its partner."""
        depth = 0
        while True:
            token = self.take()
            depth += (token in "([{<") - (token in ")]}>")
            if depth <= 0:
                return

    def skip_flags(self) -> None:
        while (token := self._tokens[self._at]) in _FLAGS:
            self._at += 1
            if token == "align":
                self.integer()
            elif token in _WITH_ARGUMENTS:
                self.skip_brackets()

    def at_type(self) -> bool:
        token = self.ahead
        return token in ("[", "{", "<") or token in self._named or bool(simple_type(token))

    def type(self, nesting: int = 0) -> Type:
        token = self._tokens[self._at]
        if found := simple_type(token) or self._named.get(token):
            self._at += 1
            return found
        if nesting > MAX_NESTING:
            raise Invalid(f"types are nested more than {MAX_NESTING} deep")
        if self.accept("["):
            if (length := self.integer()) < 0:
                raise Invalid("the length of an array is negative")
            self.expect("x")
            array = array_of(length, self.type(nesting + 1))
            self.expect("]")
            return array
        packed = self.accept("<")
        if not self.accept("{"):
            raise self.unexpected("a type that the simulator knows")
        members = [self.type(nesting + 1) for _ in self.items("}")]
        if packed:
            self.expect(">")
        return structure_of(members, packed)

    def literal(self, type: Type) -> int:
        """The bits of a constant of a scalar type."""
        token = self.ahead
        if token in _WORDS:
            bits = _WORDS[token]
        elif type.kind != "float":
            return self.integer() % (1 << type.width)
        elif _DECIMAL.fullmatch(token):
            bits = _float_bits(float(token), type)
        elif match := _HEXADECIMAL.fullmatch(token):
            bits = int(match[2], 16)
            if match[1] == "0x" and type.bits < 64:
                bits = _float_bits(struct.unpack("<d", bits.to_bytes(8, "little"))[0], type)
        else:
            return self._nan(type)
        self._at += 1
        return bits % (1 << type.width)

    def _nan(self, type: Type) -> int:
        if not (match := _NAN.fullmatch(self.ahead)):
            raise self.unexpected(f"a value of type `{type}`")
        self.take()
        payload, fraction = 0, _FRACTION_BITS[type.name]
        if self.accept("("):
            if not (stated := _HEXADECIMAL.fullmatch(self.take())):
                raise Invalid("the payload of a NaN is a hexadecimal number")
            payload = int(stated[2], 16) % 2**fraction
            self.expect(")")
        sign, quiet = (match[1] == "-") << type.bits - 1, (match[2] != "s") << fraction - 1
        return int(sign | 2 ** (type.bits - 1) - 2**fraction | quiet | payload)
