"""Reads one compiler's cubin, and runs its PTX on the simulator."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.comparing import Rival
from bench.nvidia.main_loop import MainLoop, main_loop
from bench.rivals import Launch
from naiad import sim
from naiad.backends.tensor_maps import read_recipes
from naiad.nvidia import ptxas
from naiad.nvidia.architectures import HOPPER, architecture_of
from naiad.nvidia.disassembly import resource_usage, sass
from naiad.sim.driver import encode_map

_SCRATCH_ALIGNMENT = 128


@dataclass(frozen=True)
class Measures:
    compile_seconds: float
    registers: int
    #: Bytes of each thread's stack, which in these kernels holds only spilt registers.
    spills: int
    shared_bytes: int
    main_loop: MainLoop
    counts: sim.Counts
    has_bulk_loads: bool
    #: Where `ptxas` has serialised `wgmma` or ignored `setmaxnreg`. Only naiad's PTX is asked.
    warnings: list[str]


class NvidiaRival(Rival[Measures]):
    def run(self, launch: Launch, stem: Path, settings: dict[str, Any], seconds: float) -> Measures:
        ptx = stem.with_suffix(".ptx").read_text("utf-8")
        shared_bytes, warps = settings["shared"], settings["num_warps"]
        kernel, warnings = sim.load_ptx(ptx).kernel(), []
        arguments = [x.numpy() if hasattr(x, "numpy") else x for x in launch.passed.values()]
        if self.compiler == "triton":
            size = settings["global_scratch_size"] * math.prod(launch.grid)
            storage = np.empty(size + _SCRATCH_ALIGNMENT, np.uint8)
            # The second pointer is to a profiler's memory.
            arguments += storage[-storage.ctypes.data % _SCRATCH_ALIGNMENT :], 0
        elif "wgmma" in ptx:
            numbers = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments]
            arguments += (encode_map(recipe, numbers) for recipe in read_recipes(settings))
            log = ptxas.assemble(ptx, architecture_of(HOPPER)).log
            warnings = re.findall(".*Potential Performance Loss.*", log)
        report = kernel.run(launch.grid, 32 * warps, *arguments, shared_bytes=shared_bytes)
        cubin = stem.with_suffix(".cubin").read_bytes()
        listing, usage = sass(cubin), resource_usage(cubin)
        stem.with_suffix(".sass").write_text(listing, encoding="utf-8")
        stem.with_suffix(".counts").write_text(f"{report}\n", encoding="utf-8")
        resources: tuple[int, int, int] = usage["REG"], usage["STACK"], shared_bytes
        loop, has_bulk_loads = main_loop(listing), "UTMALDG" in listing
        return Measures(seconds, *resources, loop, report.total, has_bulk_loads, warnings)
