"""The GPUs that the backend compiles for."""

from __future__ import annotations

import re
from dataclasses import dataclass

from naiad.backends import BackendError

WARP_SIZE = 32
MAX_THREADS = 1024
#: The capability that has `wgmma`, and for which TMA is used.
HOPPER = 90


@dataclass(frozen=True)
class Architecture:
    capability: int
    #: What LLVM and `ptxas` call it. The suffix "a" adds the instructions of just that chip.
    name: str
    #: The most shared memory that one program can ask for.
    shared_bytes: int
    #: The first CUDA release that compiles for it.
    first_release: tuple[int, int] = (12, 0)


ARCHITECTURES = {
    architecture.capability: architecture
    for architecture in (
        Architecture(80, "sm_80", 163 << 10),
        Architecture(86, "sm_86", 99 << 10),
        Architecture(87, "sm_87", 163 << 10),
        Architecture(89, "sm_89", 99 << 10),
        Architecture(90, "sm_90a", 227 << 10),
        Architecture(100, "sm_100a", 227 << 10, (12, 8)),
        # A cubin with no suffix also runs on the later chips of its generation.
        Architecture(103, "sm_100", 227 << 10, (12, 8)),
        Architecture(120, "sm_120a", 99 << 10, (12, 8)),
        Architecture(121, "sm_120", 99 << 10, (12, 8)),
    )
}


def architecture_of(arch: int | str) -> Architecture:
    """Look up a compute capability, given as 80, "sm80" or "sm_80"."""
    spelling = re.fullmatch(r"(?:sm_?)?(\d{2,3})a?", str(arch))
    if spelling and (found := ARCHITECTURES.get(int(spelling[1]))):
        return found
    known = ", ".join(f"sm_{capability}" for capability in ARCHITECTURES)
    raise BackendError(f"the NVIDIA backend cannot compile for {arch!r}; it knows {known}")
