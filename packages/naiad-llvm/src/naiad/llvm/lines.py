"""Debug information that maps instructions to source lines and the calls that led there."""

from __future__ import annotations

import os
import re
from functools import cache

from naiad.ir import Function, Location
from naiad.llvm.emitter import quoted

#: LLVM keeps a column in 16 bits.
_LAST_COLUMN = 0xFFFF
_ANNOTATION = re.compile(r", !dbg !\d+$", re.MULTILINE)


class LineTable:
    _emission = "DebugDirectivesOnly"

    def __init__(self, function: Function, enabled: bool, tables: bool = False) -> None:
        """Tools need `tables` to find the lines in an object. An assembler only takes directives."""
        if tables:
            self._emission = "LineTablesOnly"
        self._nodes: dict[str, str] = {}
        self._annotations: dict[Location, str] = {}
        self._locations: dict[str, Location] = {}
        self._enabled, self._start = enabled, function.location
        #: What the kernel's `define` line ends with.
        self.subprogram = ""
        if enabled:
            file = self._file(function.location.file)
            self._unit = self._node(
                f'distinct !DICompileUnit(language: DW_LANG_C, file: {file}, producer: "naiad", '
                f"isOptimized: true, emissionKind: {self._emission})"
            )
            self._scope = self._subprogram(function.name, file, function.location.line)
            self.subprogram = f" !dbg {self._scope}"

    def annotation(self, location: Location) -> str:
        """What an instruction from `location` ends with."""
        if self._enabled and location not in self._annotations:
            annotation = self._annotations[location] = f", !dbg {self._place(location)}"
            self._locations[annotation] = location
        return self._annotations.get(location, "")

    def move_to(self, name: str, code: str) -> tuple[str, str]:
        """Make annotated code a function of its own. Gives its `subprogram` and the new code."""
        if not self._enabled:
            return "", code
        self._scope = self._subprogram(name, self._file(self._start.file), self._start.line)
        moved = cache(lambda old: f", !dbg {self._place(self._locations[old])}")
        return f" !dbg {self._scope}", _ANNOTATION.sub(lambda old: moved(old[0]), code)

    def metadata(self) -> str:
        if not self._enabled:
            return ""
        version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        lines = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{version}}}"]
        return "\n".join([*lines, *(f"{name} = {text}" for text, name in self._nodes.items()), ""])

    def _place(self, location: Location) -> str:
        file, column = self._file(location.file), min(location.column + 1, _LAST_COLUMN)
        if location.caller:
            scope = self._subprogram(location.function, file, 0)
            scope += f", inlinedAt: {self._place(location.caller)}"
        else:
            scope = self._node(
                f"!DILexicalBlockFile(scope: {self._scope}, file: {file}, discriminator: 0)"
            )
        return self._node(f"!DILocation(line: {location.line}, column: {column}, scope: {scope})")

    def _subprogram(self, name: str, file: str, line: int) -> str:
        return self._node(
            f"distinct !DISubprogram(name: {quoted(name)}, linkageName: {quoted(name)}, "
            f"scope: {file}, file: {file}, line: {line}, type: !DISubroutineType(types: !{{}}), "
            f"spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: {self._unit})"
        )

    def _file(self, path: str) -> str:
        folder, name = os.path.split(path)
        return self._node(f"!DIFile(filename: {quoted(name)}, directory: {quoted(folder)})")

    def _node(self, text: str) -> str:
        return self._nodes.setdefault(text, f"!{len(self._nodes)}")


class NumberedLines(LineTable):
    """Lines for an object file, where a column numbers the chain of calls that was inlined."""

    _emission = "LineTablesOnly"

    def __init__(self, function: Function) -> None:
        super().__init__(function, enabled=True)
        #: For columns 1 and up: the file, line and function of each frame, innermost first.
        self.call_chains: list[tuple[tuple[str, int, str], ...]] = []
        self._numbers: dict[object, int] = {}

    def annotation(self, location: Location) -> str:
        chain = tuple((frame.file, frame.line, frame.function) for frame in location.frames())
        if chain not in self._numbers:
            self._numbers[chain] = len(self.call_chains)
            self.call_chains.append(chain)
        return super().annotation(Location(location.file, location.line, self._numbers[chain]))
