"""A cubin's machine instructions, each after its scheduling controls.

The controls are `wait:read:write:yield:stall`: the mask of scoreboards that the instruction waits
for, those that it holds until it has read its operands and written its result, `Y` if another warp
may go next, and the cycles before the next instruction. Dashes stand for none.
"""

from __future__ import annotations

import os
from pathlib import Path

from naiad.tools import plugins


def get_sass(cubin_asm: bytes, fun: str | None = None) -> str:
    """The kernel called `fun`, or the first, of a cubin such as `kernel.asm["cubin"]`."""
    text: str = plugins.load("sass", "disassembling a cubin")(cubin_asm, fun)
    return text


def extract(file_path: str | os.PathLike[str], fun: str | None) -> str:
    """The same for a cubin in a file."""
    return get_sass(Path(file_path).read_bytes(), fun)
