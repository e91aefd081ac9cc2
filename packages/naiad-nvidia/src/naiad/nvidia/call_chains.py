"""Carries inlined calls from the LLVM IR into the PTX, where LLVM 22 gives only the innermost line.

Each inlined place gets a line number that stands for it. Afterwards its `.loc` becomes one for each
frame, from the kernel inwards, as `ptxas` wants a call to be stated before what was inlined there.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

#: Above any real line. A node's number is added to it.
_FIRST_STAND_IN = 1 << 30

_NODE = re.compile(r"^!(\d+) = (?:distinct )?!DI\w+\((.*)\)$", re.MULTILINE)
_FIELD = re.compile(r'(\w+): (?:"([^"]*)"|!?(\w+))')
_INLINED = re.compile(
    r"^(!(\d+) = (?:distinct )?!DILocation\(line: )\d+(?=.*inlinedAt)", re.MULTILINE
)
_LOC = re.compile(r"^\t\.loc\t\d+ (\d{10}) \d+.*$", re.MULTILINE)
_FILE = re.compile(r"^\t\.file\t(\d+) ", re.MULTILINE)


class _Frame(NamedTuple):
    path: bytes
    line: str
    column: str
    function: bytes


def _unescape(text: str) -> bytes:
    pieces = re.split(r"\\([0-9A-Fa-f]{2}|\\)", text)
    return b"".join(
        piece.encode() if index % 2 == 0 or piece == "\\" else bytes.fromhex(piece)
        for index, piece in enumerate(pieces)
    )


def _frames(nodes: dict[str, dict[str, str]], number: str | None) -> list[_Frame]:
    """Outermost first."""
    frames = []
    while number:
        place = nodes[number]
        scope = nodes[place["scope"]]
        file = nodes[scope["file"]]
        path = os.path.join(_unescape(file["directory"]), _unescape(file["filename"]))
        function = _unescape(scope.get("name", ""))
        frames.append(_Frame(path, place["line"], place.get("column", "0"), function))
        number = place.get("inlinedAt")
    return frames[::-1]


def keeping_call_chains(to_ptx: Callable[[str], str], llir: str) -> str:
    """What `to_ptx` makes of `llir`, with `inlined_at` in its line information."""
    if "inlinedAt" not in llir:
        return to_ptx(llir)
    nodes = {
        number: {name: text or word for name, text, word in _FIELD.findall(fields)}
        for number, fields in _NODE.findall(llir)
    }
    ptx = to_ptx(_INLINED.sub(lambda node: f"{node[1]}{_FIRST_STAND_IN + int(node[2])}", llir))
    first_file = max(map(int, _FILE.findall(ptx)), default=0) + 1
    files: dict[bytes, int] = {}
    functions: dict[bytes, int] = {}
    #: For each place, the chain that led to it when it was last stated.
    stated: dict[str, list[_Frame]] = {}

    def spell(directive: re.Match[str]) -> str:
        frames, lines, caller = _frames(nodes, str(int(directive[1]) - _FIRST_STAND_IN)), [], ""
        for depth, frame in enumerate(frames, 1):
            file = files.setdefault(frame.path, first_file + len(files))
            place = line = f"{file} {frame.line} {frame.column}"
            if caller:
                name = functions.setdefault(frame.function, len(functions))
                line += f", function_name $L__callee{name}, inlined_at {caller}"
            if depth == len(frames) or stated.get(place) != frames[:depth]:
                lines.append(f"\t.loc\t{line}")
            stated[place], caller = frames[:depth], place
        return "\n".join(lines)

    lines = [_LOC.sub(spell, ptx)]
    for path, number in files.items():
        plain = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % ord(byte[0]), path)
        lines.append(f'\t.file\t{number} "{plain.decode()}"')
    lines += ["\t.section\t.debug_str", "\t{"]
    for name, number in functions.items():
        lines += [f"$L__callee{number}:", f".b8 {','.join(map(str, [*name, 0]))}"]
    return "\n".join([*lines, "\t}", ""])
