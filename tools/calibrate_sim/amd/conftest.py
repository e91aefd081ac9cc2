# mypy: ignore-errors
"""Here `triton` compiles for one of AMD's GPUs, and the simulator runs its final LLVM IR."""

from dataclasses import dataclass, replace

import pytest

from naiad import sim
from naiad.sim.amdgpu.chips import CHIPS

#: Triton uses buffer instructions only for small tensors. On the other chips they count as large.
WITH_BUFFERS = ("gfx942", "gfx950", "gfx1100")


@dataclass(frozen=True)
class Compiled:
    llir: str
    shared: int
    warps: int
    chip: str
    arguments: tuple
    cooperative: bool

    def run(self, grid):
        kernel = sim.load_amdgpu(self.llir, self.chip).kernel()
        threads = self.warps * CHIPS[self.chip].lanes
        options = {"shared_bytes": self.shared, "cooperative": self.cooperative}
        # Triton adds two pointers to scratch memory, which these kernels do not use.
        return kernel.run(grid, threads, *self.arguments, 0, 0, **options)

    def with_llir(self, llir):
        assert llir != self.llir
        return replace(self, llir=llir)


class AmdTriton:
    """`arch` and `uses` name NVIDIA's chips and instructions in the shared tests."""

    def __init__(self, triton, chip):
        self._triton, self.chip = triton, chip

    def compile(self, kernel, *arguments, arch=None, buffers=None, **constants):
        small = self.chip in WITH_BUFFERS if buffers is None else buffers
        answer = self._triton.ask(kernel, arguments, self.chip, constants, small=small)
        cooperative = constants.get("launch_cooperative_grid", False)
        return Compiled(**answer, chip=self.chip, arguments=arguments, cooperative=cooperative)

    def run(self, kernel, grid, *arguments, uses=(), calls=(), **constants):
        """Also checks that an instruction with each text in `calls` really ran."""
        report = self.compile(kernel, *arguments, **constants).run(grid)
        executed = "\n".join(origin.text for origin in report.by_instruction)
        assert [text for text in calls if text not in executed] == []
        return report


@pytest.fixture(params=CHIPS)
def chip(request):
    return request.param


@pytest.fixture
def triton(triton, chip):
    return AmdTriton(triton, chip)
