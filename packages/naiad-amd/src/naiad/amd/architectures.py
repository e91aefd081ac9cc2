"""The GPUs that the backend compiles for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from naiad.backends import BackendError

MAX_THREADS = 1024
#: A compute unit, or on RDNA a pair of them, has this many SIMDs.
SIMDS = 4

Family = Literal["cdna2", "cdna3", "cdna4", "rdna3", "rdna4"]


@dataclass(frozen=True)
class Architecture:
    name: str
    family: Family
    #: The most LDS that one program can ask for.
    shared_bytes: int = 64 << 10
    #: The vector registers of one lane of a SIMD, and in what steps a wave takes them.
    register_file: int = 512
    register_step: int = 8

    @property
    def is_cdna(self) -> bool:
        return self.family.startswith("cdna")

    @property
    def warp_size(self) -> int:
        return 64 if self.is_cdna else 32

    @property
    def most_waves(self) -> int:
        """On one SIMD."""
        return 8 if self.is_cdna else 16

    def occupancy(self, registers: int, shared_bytes: int = 0, warps: int = 1) -> int:
        """The waves that a SIMD holds at once."""
        taken = max(registers + -registers % self.register_step, self.register_step)
        waves = min(self.most_waves, self.register_file // taken)
        if not shared_bytes:
            return waves
        programs = self.shared_bytes * (1 if self.is_cdna else 2) // shared_bytes
        return min(waves, -(-programs * warps // SIMDS))


ARCHITECTURES = {
    architecture.name: architecture
    for architecture in (
        Architecture("gfx90a", "cdna2"),
        Architecture("gfx942", "cdna3"),
        Architecture("gfx950", "cdna4", shared_bytes=160 << 10),
        Architecture("gfx1100", "rdna3", register_file=1536, register_step=24),
        Architecture("gfx1101", "rdna3", register_file=1536, register_step=24),
        Architecture("gfx1200", "rdna4", register_file=1536, register_step=24),
        Architecture("gfx1201", "rdna4", register_file=1536, register_step=24),
    )
}


def architecture_of(arch: int | str) -> Architecture:
    """Look up a name such as "gfx942" or "gfx942:sramecc+:xnack-". The code suits every mode."""
    if found := ARCHITECTURES.get(str(arch).partition(":")[0]):
        return found
    known = ", ".join(ARCHITECTURES)
    raise BackendError(f"the AMD backend cannot compile for {arch!r}; it knows {known}")
