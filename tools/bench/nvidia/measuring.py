"""Compiles a workload with one compiler, and runs its PTX on the simulator."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from bench.nvidia.main_loop import MainLoop, main_loop
from bench.nvidia.workloads import Workload
from bench.rivals import Launch, intercepted, run_cold
from naiad import sim
from naiad.nvidia.disassembly import resource_usage, sass


@dataclass(frozen=True)
class Measures:
    compile_seconds: float
    registers: int
    #: Bytes of each thread's stack, which in these kernels holds only spilt registers.
    spills: int
    shared_bytes: int
    main_loop: MainLoop
    counts: sim.Counts


class Rival:
    """One compiler's work on one workload. Its stages and listings are left in `folder`."""

    def __init__(self, compiler: str, python: Path, workload: Workload, folder: Path) -> None:
        self._compiler, self._python, self._workload = compiler, python, workload
        self._folder = folder / compiler
        self._folder.mkdir(parents=True, exist_ok=True)
        self._seconds: dict[str, list[float]] = {}
        self._settings: dict[str, tuple[int, int]] = {}
        self.version = ""

    def compile(self, capability: int) -> None:
        """Take one more sample of the compile time."""
        job = self._compiler, self._workload.name, str(capability), str(self._folder)
        answer = run_cold(self._python, "bench.nvidia.compile_worker", *job)
        self.version = answer["version"]
        for name, (seconds, shared_bytes, warps) in answer["kernels"].items():
            self._seconds.setdefault(name, []).append(seconds)
            self._settings[name] = shared_bytes, warps

    def measure(self) -> dict[str, Measures]:
        """Run each kernel, and raise if the results are wrong."""
        workload, measures = self._workload, {}
        inputs = workload.random_inputs(workload.simulated_size, "cpu")

        def run(launch: Launch) -> None:
            measures[launch.name] = self._run(launch)

        # Unlike NumPy's arrays, PyTorch's tensors always begin at the start of a sector.
        with intercepted(workload.source("naiad"), run):
            results = workload.launcher("naiad")(*inputs)
        workload.check(results, inputs)
        return measures

    def _run(self, launch: Launch) -> Measures:
        stem = self._folder / launch.name
        shared_bytes, warps = self._settings[launch.name]
        kernel = sim.load_ptx(stem.with_suffix(".ptx").read_text(encoding="utf-8")).kernel()
        arguments = [x.numpy() if hasattr(x, "numpy") else x for x in launch.passed.values()]
        if self._compiler == "triton":
            arguments += 0, 0  # Pointers to scratch memory, which these kernels do not use.
        report = kernel.run(launch.grid, 32 * warps, *arguments, shared_bytes=shared_bytes)
        cubin = stem.with_suffix(".cubin").read_bytes()
        listing, usage = sass(cubin), resource_usage(cubin)
        stem.with_suffix(".sass").write_text(listing, encoding="utf-8")
        stem.with_suffix(".counts").write_text(f"{report}\n", encoding="utf-8")
        seconds = statistics.median(self._seconds[launch.name])
        return Measures(
            seconds, usage["REG"], usage["STACK"], shared_bytes, main_loop(listing), report.total
        )
