"""The CPU's stages with source lines. Ordinary compiles skip those, so this lowers once more."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cached_property

from naiad.cpu.backend import CPUBackend
from naiad.ir import parse_function
from naiad.tools.listing import Lines, Lister, assembly_lines, llvm_lines


class CPULister(Lister):
    usual_stage = "asm"

    @cached_property
    def _backend(self) -> CPUBackend:
        assert isinstance(self.kernel.backend, CPUBackend)
        return self.kernel.backend

    @cached_property
    def _llir(self) -> str:
        function = parse_function(self.dumped["ttir"].decode())
        return self._backend.make_llir(function, {}, self.kernel.options, line_info=True)

    @cached_property
    def _assembly(self) -> str:
        return replace(self._backend.machine, comments=True).to_assembly(self._llir)

    def lines(self, stage: str) -> Lines:
        if stage == "asm":
            return assembly_lines(self._assembly)
        return llvm_lines(self._llir) if stage == "llir" else super().lines(stage)

    def resources(self) -> list[str]:
        features = self._backend.processor.features
        vector = r"%[xyz]mm(\d+)" if features.is_x86 else r"[\s{,][vqdshb](\d+)\b"
        instructions = "\n".join(re.findall(r"(?m)^\t[a-z][^#/\n]*", self._assembly))
        registers = len(set(re.findall(vector, instructions)))
        spills = re.findall(r"(\d+)-byte (?:Folded )?Spill", self._assembly)
        return [
            f"{registers} of {features.vector_registers} vector registers",
            f"{sum(map(int, spills))} bytes of spills",
            f"{self.kernel.metadata.arena_bytes} bytes of tiles for each thread",
        ]
