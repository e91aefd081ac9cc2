"""AMD's stages with source lines."""

from __future__ import annotations

from itertools import takewhile

from naiad.tools.listing import Lines, Lister


class HIPLister(Lister):
    usual_stage = "amdgcn"

    def lines(self, stage: str) -> Lines:
        """The tables after the code are left out."""
        lines = super().lines(stage)
        if stage == "amdgcn":
            return takewhile(lambda line: not line[1].startswith(".Lfunc_end"), lines)
        return lines

    def resources(self) -> list[str]:
        metadata = self.kernel.metadata
        return [
            f"{metadata.num_warps} waves",
            f"{metadata.n_regs} vector and {metadata.n_scalar_regs} scalar registers",
            f"{4 * metadata.n_spills} bytes of spills",
            f"{metadata.shared} bytes of LDS",
            f"{metadata.occupancy} waves on each SIMD",
        ]
