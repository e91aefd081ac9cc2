"""Reads one compiler's code object, and runs its LLVM IR on the simulator."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.amd.main_loop import MainLoop, main_loop
from bench.comparing import Rival
from bench.rivals import Launch
from naiad import sim
from naiad.amd.architectures import architecture_of
from naiad.amd.resources import read_resources


@dataclass(frozen=True)
class Measures:
    compile_seconds: float
    registers: int
    #: Bytes of each thread's scratch memory, which in these kernels holds only spilt registers.
    spills: int
    shared_bytes: int
    #: Waves on a SIMD, as far as both registers and LDS allow.
    occupancy: int
    main_loop: MainLoop
    counts: sim.Counts


class AmdRival(Rival[Measures]):
    def run(self, launch: Launch, stem: Path, settings: dict[str, Any], seconds: float) -> Measures:
        chip, shared, warps = (
            architecture_of(self.target),
            settings["shared"],
            settings["num_warps"],
        )
        kernel = sim.load_amdgpu(stem.with_suffix(".llir").read_text("utf-8"), chip.name).kernel()
        arguments = [x.numpy() if hasattr(x, "numpy") else x for x in launch.passed.values()]
        if self.compiler == "triton":
            arguments += 0, 0  # Pointers to scratch memory, which these kernels do not use.
        report = kernel.run(launch.grid, chip.warp_size * warps, *arguments, shared_bytes=shared)
        stem.with_suffix(".counts").write_text(f"{report}\n", encoding="utf-8")
        used = read_resources(stem.with_suffix(".hsaco").read_bytes())
        occupancy = chip.occupancy(used.registers, shared, warps)
        loop = main_loop(stem.with_suffix(".amdgcn").read_text("utf-8"))
        resources = used.registers, used.scratch_bytes, shared, occupancy
        return Measures(seconds, *resources, loop, report.total)
