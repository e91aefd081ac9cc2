"""The AMD GPUs that can be simulated."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    name: str
    lanes: int
    #: Of one program.
    shared_kib: int
    banks: int = 32


CHIPS = {
    chip.name: chip
    for chip in (
        Chip("gfx90a", 64, 64),
        Chip("gfx942", 64, 64),
        Chip("gfx950", 64, 160, banks=64),
        Chip("gfx1100", 32, 64),
        Chip("gfx1201", 32, 64),
    )
}
CDNA = ("gfx90a", "gfx942", "gfx950")
RDNA = ("gfx1100", "gfx1201")
