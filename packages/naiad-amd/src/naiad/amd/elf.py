"""The records of a 64-bit little-endian ELF file."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
RELOCATION = struct.Struct("<QIIq")

# Kinds of section, and their flags.
PROGBITS, SYMTAB, STRTAB, RELA, HASH, DYNAMIC, NOTE, NOBITS, DYNSYM = 1, 2, 3, 4, 5, 6, 7, 8, 11
WRITE, ALLOC, EXECUTE = 1, 2, 4
#: The section numbers of symbols that lie in none.
UNDEFINED, ABSOLUTE = 0, 0xFFF1


class Header(NamedTuple):
    identity: bytes
    kind: int
    machine: int
    version: int
    entry: int
    segments_at: int
    sections_at: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_section: int


@dataclass(eq=False)
class Section:
    name: bytes
    kind: int
    flags: int
    data: bytearray
    alignment: int = 1
    entry_size: int = 0
    link: int = 0
    info: int = 0
    address: int = 0


class Symbol(NamedTuple):
    name: bytes
    info: int
    visibility: int
    section: int
    value: int
    size: int

    @property
    def is_local(self) -> bool:
        return self.info >> 4 == 0

    @property
    def is_exported(self) -> bool:
        """Whether its visibility is the default or protected."""
        return not self.is_local and self.visibility & 3 in (0, 3)


def read(image: bytes) -> tuple[Header, list[Section]]:
    header = Header(*HEADER.unpack_from(image))
    table = image[header.sections_at :][: header.section_count * SECTION.size]
    rows = list(SECTION.iter_unpack(table))
    names, sections = image[rows[header.names_section][4] :], []
    for name, kind, flags, address, at, size, link, info, alignment, entry_size in rows:
        data = bytearray(size if kind == NOBITS else image[at : at + size])
        details = max(alignment, 1), entry_size, link, info, address
        sections.append(Section(_text_at(names, name), kind, flags, data, *details))
    return header, sections


def symbols(sections: list[Section], kind: int = SYMTAB) -> list[Symbol]:
    table = next(section for section in sections if section.kind == kind)
    names = bytes(sections[table.link].data)
    return [Symbol(_text_at(names, at), *rest) for at, *rest in SYMBOL.iter_unpack(table.data)]


def notes(section: Section) -> Iterator[tuple[int, bytes]]:
    """The kind and the content of each."""
    at = 0
    while at < len(section.data):
        name_size, size, kind = struct.unpack_from("<III", section.data, at)
        start = at + 12 + aligned(name_size, 4)
        yield kind, bytes(section.data[start : start + size])
        at = start + aligned(size, 4)


def aligned(place: int, alignment: int) -> int:
    return place + -place % alignment


def add_text(table: Section, text: bytes) -> int:
    """Append to a table of strings, and give the place."""
    place = len(table.data)
    table.data += text + b"\0"
    return place


def _text_at(table: bytes, place: int) -> bytes:
    return table[place : table.index(0, place)]
