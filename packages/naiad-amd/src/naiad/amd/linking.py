"""Turns LLVM's relocatable object into the shared object that HIP loads, which is all of linking.

The sections are grouped into a read-only, an executable and a writable segment, each on its own
pages, at addresses that equal their places in the file. References between them are resolved here.
Those that need an absolute address, which only a library's tables do, are left to the loader.
"""

from __future__ import annotations

import struct
from itertools import groupby

from naiad.amd import elf
from naiad.amd.elf import ALLOC, EXECUTE, WRITE, Section, Symbol
from naiad.backends import BackendError

_PAGE = 0x1000
_SHARED_OBJECT = 3
_LOAD, _DYNAMIC, _NOTE, _HEADERS = 1, 2, 4, 6
#: The flags of each loaded segment's sections, and its own.
_PERMISSIONS = {ALLOC: 4, ALLOC | EXECUTE: 5, ALLOC | WRITE: 6}
_SECTION_SYMBOL = 3

_ABSOLUTE_64, _RELATIVE_64 = 3, 13
#: For each relocation: its bytes, whether it counts from its own place, and the bits it drops.
_RELOCATIONS = {
    _ABSOLUTE_64: (8, False, 0),
    4: (4, True, 0),
    5: (8, True, 0),
    6: (4, False, 0),
    7: (4, True, 0),
    8: (4, True, 0),
    9: (4, True, 32),
    10: (4, True, 0),
    11: (4, True, 32),
}
#: These mean the word of the global offset table that holds the symbol's address.
_THROUGH_TABLE = (7, 8, 9)


class LinkError(BackendError):
    """The object refers to something that a code object cannot have."""


def link(relocatable: bytes) -> bytes:
    return _Linker(relocatable).image()


def _access(section: Section) -> int:
    return section.flags & (ALLOC | WRITE | EXECUTE)


class _Linker:
    def __init__(self, relocatable: bytes) -> None:
        self.header, self.given = elf.read(relocatable)
        self.symbols = elf.symbols(self.given)
        #: Each as its section, its place there, its kind, its symbol and its addend.
        self.references = [
            (self.given[section.info], place, kind, self.symbols[symbol], addend)
            for section in self.given
            if section.kind == elf.RELA
            for place, kind, symbol, addend in elf.RELOCATION.iter_unpack(section.data)
        ]
        tabled = dict.fromkeys(s for _, _, kind, s, _ in self.references if kind in _THROUGH_TABLE)
        self.table = Section(b".got", elf.PROGBITS, ALLOC | WRITE, bytearray(8 * len(tabled)), 8)
        self.slots = {symbol: 8 * position for position, symbol in enumerate(tabled)}
        self.references += [(self.table, at, _ABSOLUTE_64, s, 0) for s, at in self.slots.items()]
        self.sections: list[Section] = []

    def image(self) -> bytes:
        named = [s for s in self.symbols if s.name and s.info & 15 != _SECTION_SYMBOL]
        defined = [symbol for symbol in named if symbol.section != elf.UNDEFINED]
        exported = [symbol for symbol in defined if symbol.is_exported]
        dynamic_symbols, dynamic_names = _symbol_tables(b".dyn", elf.DYNSYM, ALLOC, exported)
        all_symbols, all_names = _symbol_tables(b".", elf.SYMTAB, 0, defined)
        hashes = Section(b".hash", elf.HASH, ALLOC, _one_chain(len(exported) + 1), 4, 4)
        count = sum(
            bool(s.flags & ALLOC) for s, _, kind, *_ in self.references if kind == _ABSOLUTE_64
        )
        entry_size = elf.RELOCATION.size
        left = Section(b".rela.dyn", elf.RELA, ALLOC, bytearray(count * entry_size), 8, entry_size)
        dynamic = Section(b".dynamic", elf.DYNAMIC, ALLOC | WRITE, bytearray(16 * 9), 8, 16)
        titles = Section(b".shstrtab", elf.STRTAB, 0, bytearray(1))
        kept = [s for s in self.given if s.kind in (elf.PROGBITS, elf.NOBITS, elf.NOTE)]
        kept = [section for section in kept if section.name != b".note.GNU-stack"]
        made = [dynamic_symbols, hashes, dynamic_names, dynamic, all_symbols, all_names, titles]
        made += [section for section in (left, self.table) if section.data]
        self.sections = sorted(
            kept + made, key=lambda s: (not s.flags & ALLOC, bool(s.flags & WRITE), _access(s))
        )
        title_places = [elf.add_text(titles, section.name) for section in self.sections]
        places = self.lay_out()

        left.data[:] = self.relocate()
        self.fill(dynamic_symbols, exported)
        self.fill(all_symbols, defined)
        # The tags are DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ and DT_SYMENT, then those of DT_RELA.
        tags = {4: hashes.address, 5: dynamic_names.address, 6: dynamic_symbols.address}
        tags |= {10: len(dynamic_names.data), 11: elf.SYMBOL.size}
        tags |= {7: left.address, 8: len(left.data), 9: entry_size} if count else {}
        dynamic.data[: 16 * len(tags)] = b"".join(struct.pack("<QQ", *tag) for tag in tags.items())
        links = {dynamic_symbols: dynamic_names, dynamic: dynamic_names, all_symbols: all_names}
        for section, other in (links | dict.fromkeys((hashes, left), dynamic_symbols)).items():
            section.link = self.number_of(other)
        return self.write(places, title_places, titles, dynamic)

    def number_of(self, section: Section) -> int:
        return self.sections.index(section) + 1

    def segment_count(self) -> int:
        notes = sum(section.kind == elf.NOTE for section in self.sections)
        return 2 + len({_access(s) for s in self.sections if s.flags & ALLOC}) + notes

    def lay_out(self) -> list[int]:
        """Give each section's place in the file, and set the addresses of those that are loaded."""
        places, end = [], elf.HEADER.size + self.segment_count() * elf.SEGMENT.size
        for access, group in groupby(self.sections, _access):
            if access & (WRITE | EXECUTE):
                end = elf.aligned(end, _PAGE)
            for section in group:
                places.append(elf.aligned(end, section.alignment))
                section.address = places[-1] if access & ALLOC else 0
                end = places[-1] + len(section.data)
        return places

    def address_of(self, symbol: Symbol) -> int:
        if symbol.section == elf.ABSOLUTE:
            return symbol.value
        if not elf.UNDEFINED < symbol.section < len(self.given):
            name = symbol.name.decode(errors="replace")
            raise LinkError(f"the kernel refers to {name}, which no library defines")
        return self.given[symbol.section].address + symbol.value

    def relocate(self) -> bytes:
        """Resolve the references, and give the records of those that the loader must."""
        left = []
        for section, place, kind, symbol, addend in self.references:
            if kind not in _RELOCATIONS:
                raise LinkError(f"the kernel needs a relocation of the unsupported kind {kind}")
            size, is_relative, dropped = _RELOCATIONS[kind]
            is_tabled = kind in _THROUGH_TABLE
            target = (
                self.table.address + self.slots[symbol] if is_tabled else self.address_of(symbol)
            )
            value = target + addend - (section.address + place if is_relative else 0)
            if kind == _ABSOLUTE_64 and section.flags & ALLOC:
                left.append(elf.RELOCATION.pack(section.address + place, _RELATIVE_64, 0, value))
            else:
                field = (value >> dropped) % (1 << 8 * size)
                section.data[place : place + size] = field.to_bytes(size, "little")
        return b"".join(left)

    def fill(self, table: Section, symbols: list[Symbol]) -> None:
        """The table already has the place of each name."""
        for position, symbol in enumerate(symbols, 1):
            at, section = position * elf.SYMBOL.size, symbol.section
            if section != elf.ABSOLUTE:
                section = self.number_of(self.given[section])
            name = elf.SYMBOL.unpack_from(table.data, at)[0]
            fields = symbol.info, symbol.visibility, section, self.address_of(symbol), symbol.size
            elf.SYMBOL.pack_into(table.data, at, name, *fields)

    def write(
        self, places: list[int], title_places: list[int], titles: Section, dynamic: Section
    ) -> bytes:
        def segment(kind: int, flags: int, start: int, end: int, alignment: int) -> bytes:
            size = end - start
            return elf.SEGMENT.pack(kind, flags, start, start, start, size, size, alignment)

        def end_of(section: Section) -> int:
            return section.address + len(section.data)

        count = self.segment_count()
        segments = [
            segment(_HEADERS, 4, elf.HEADER.size, elf.HEADER.size + count * elf.SEGMENT.size, 8)
        ]
        for access, members in groupby((s for s in self.sections if s.flags & ALLOC), _access):
            group = list(members)
            if access not in _PERMISSIONS:
                raise LinkError("the kernel has a section that is both writable and executable")
            start = 0 if access == ALLOC else group[0].address
            segments.append(segment(_LOAD, _PERMISSIONS[access], start, end_of(group[-1]), _PAGE))
        segments.append(segment(_DYNAMIC, 6, dynamic.address, end_of(dynamic), 8))
        notes = (section for section in self.sections if section.kind == elf.NOTE)
        segments += [segment(_NOTE, 4, note.address, end_of(note), 4) for note in notes]

        image = bytearray(elf.HEADER.size) + b"".join(segments)
        rows = [bytes(elf.SECTION.size)]
        for s, place, title in zip(self.sections, places, title_places, strict=True):
            image += bytes(place - len(image)) + s.data
            kind = elf.PROGBITS if s.kind == elf.NOBITS else s.kind
            details = len(s.data), s.link, s.info, s.alignment, s.entry_size
            rows.append(elf.SECTION.pack(title, kind, s.flags, s.address, place, *details))
        image += bytes(-len(image) % 8)
        header = self.header._replace(
            kind=_SHARED_OBJECT,
            segments_at=elf.HEADER.size,
            segment_size=elf.SEGMENT.size,
            segment_count=count,
            sections_at=len(image),
            section_count=len(rows),
            names_section=self.number_of(titles),
        )
        elf.HEADER.pack_into(image, 0, *header)
        return bytes(image) + b"".join(rows)


def _symbol_tables(
    prefix: bytes, kind: int, flags: int, symbols: list[Symbol]
) -> tuple[Section, Section]:
    """A table of symbols that has only their names so far, and the table of those names."""
    suffix = b"" if kind == elf.DYNSYM else b"tab"
    names = Section(prefix + b"str" + suffix, elf.STRTAB, flags, bytearray(1))
    places = [0, *(elf.add_text(names, symbol.name) for symbol in symbols)]
    data = bytearray().join(elf.SYMBOL.pack(place, 0, 0, 0, 0, 0) for place in places)
    first_global = 1 + sum(symbol.is_local for symbol in symbols)
    table = Section(
        prefix + b"sym" + suffix, kind, flags, data, 8, elf.SYMBOL.size, 0, first_global
    )
    return table, names


def _one_chain(count: int) -> bytearray:
    """A hash table with one bucket, which suits the two symbols of a kernel."""
    words = [1, count, count - 1, 0, *range(count - 1)]
    return bytearray(struct.pack(f"<{len(words)}I", *words))
