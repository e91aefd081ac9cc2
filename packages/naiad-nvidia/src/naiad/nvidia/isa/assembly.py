"""The user's inline PTX."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu import assembly
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Regs
from naiad.ir import ops
from naiad.nvidia.isa.ptx import CONSTRAINTS

_TYPES = {letter: type for type, letter in CONSTRAINTS.items()} | {"c": "i16", "N": "i64"}


def inline_assembly(e: WordEmitter, op: ops.InlineAsm, packs: Sequence[Regs]) -> list[Regs]:
    return assembly.inline_assembly(e, op, packs, lambda letter, _: _TYPES.get(letter))
