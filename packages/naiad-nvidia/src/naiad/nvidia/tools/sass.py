"""Machine instructions with their scheduling controls, in the format of `naiad.tools.disasm`."""

from __future__ import annotations

import re

from naiad.nvidia import disassembly
from naiad.nvidia.disassembly import DisassemblyError

#: An address and an instruction, then the two halves of its encoding.
_INSTRUCTION = re.compile(
    r"/\*([0-9a-f]{4,})\*/\s+(.*?) ?;\s*/\* 0x[0-9a-f]{16} \*/\s*/\* 0x([0-9a-f]{16}) \*/"
)
_BRANCH_TARGET = re.compile(r"(\bBRA(?:\.\w+)* (?:\S+, )?)0x([0-9a-f]+)$")
_NO_SCOREBOARD = 7


def _controls(upper_half: int) -> str:
    def field(position: int, width: int) -> int:
        return upper_half >> position & (1 << width) - 1

    stall, holds, write, read, wait = (
        field(41, 4),
        field(45, 1),
        field(46, 3),
        field(49, 3),
        field(52, 6),
    )
    scoreboards = ("-" if each == _NO_SCOREBOARD else str(each) for each in (read, write))
    return ":".join(
        [f"{wait:02}" if wait else "--", *scoreboards, "-" if holds else "Y", f"{stall:x}"]
    )


def format_dump(dump: str, function: str | None) -> str:
    """One function of what `cuobjdump --dump-sass` prints, or the first."""
    _, *parts = re.split(r"(?m)^\s*Function : (\S+)\s*$", dump)
    bodies = dict(zip(parts[::2], parts[1::2], strict=True))
    name = function or next(iter(bodies), "")
    if name not in bodies:
        raise DisassemblyError(
            f"the cubin has no kernel {name!r}; it has {', '.join(bodies) or 'none'}"
        )
    labels: dict[int, str] = {}

    def label(branch: re.Match[str]) -> str:
        return branch[1] + labels.setdefault(int(branch[2], 16), f"LBB{len(labels)}")

    instructions = {
        int(address, 16): f"{_controls(int(upper, 16))}\t{_BRANCH_TARGET.sub(label, text)};\n"
        for address, text, upper in _INSTRUCTION.findall(bodies[name])
    }
    lines = (
        f"{labels[at]}:\n{line}" if at in labels else line for at, line in instructions.items()
    )
    return f"Function:{name}\n{''.join(lines)}\n"


def with_controls(cubin: bytes, function: str | None) -> str:
    return format_dump(disassembly.sass_with_encodings(cubin), function)
