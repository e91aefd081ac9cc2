"""What a processor can do, as far as lowering cares. Importing this does not load LLVM."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Architecture = Literal["x86_64", "aarch64", "nvptx64", "amdgcn"]


@dataclass(frozen=True, slots=True)
class Features:
    """An architecture and its extensions, spelt as LLVM does: `"avx512bf16" in features`."""

    architecture: Architecture
    flags: frozenset[str] = frozenset()

    def __contains__(self, flag: str) -> bool:
        return flag in self.flags

    @property
    def is_x86(self) -> bool:
        return self.architecture == "x86_64"

    @property
    def is_gpu(self) -> bool:
        return self.architecture in ("nvptx64", "amdgcn")

    @property
    def vector_bits(self) -> int:
        """The width of a vector register, or on a GPU of one thread's register."""
        if self.is_gpu:
            return 32
        return 512 if "avx512f" in self else 256 if "avx" in self else 128

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and "avx512f" not in self else 32

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or "fma" in self

    @property
    def converts_half(self) -> bool:
        """Whether one instruction converts between `f16` and `f32`."""
        return not self.is_x86 or "f16c" in self

    @property
    def computes_in_half(self) -> bool:
        """Whether there is arithmetic on `f16` itself."""
        return self.is_gpu or "fullfp16" in self or "avx512fp16" in self
