"""NVIDIA's stages with source lines."""

from __future__ import annotations

import re

from naiad.nvidia import disassembly
from naiad.tools.listing import Lines, Lister, unquote


def _sass_lines(text: str) -> Lines:
    place = None
    for line in text.splitlines():
        if found := re.match(r'\s*//## File (".*?"), line (\d+)', line):
            place = unquote(found[1]), int(found[2])
        elif line.strip():
            yield place, line


class CUDALister(Lister):
    usual_stage = "ptx"

    def lines(self, stage: str) -> Lines:
        if stage == "sass":
            return _sass_lines(disassembly.sass_with_lines(self.kernel.kernel))
        return super().lines(stage)

    def resources(self) -> list[str]:
        metadata = self.kernel.metadata
        return [
            f"{metadata.num_warps} warps",
            f"{metadata.n_regs} registers",
            f"{4 * metadata.n_spills} bytes of spills",
            f"{metadata.shared} bytes of shared memory",
        ]
