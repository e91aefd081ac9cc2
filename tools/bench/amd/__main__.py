"""Compare naiad's code for an AMD GPU with Triton's, and print a Markdown table."""

from collections.abc import Callable

from bench.amd.measuring import AmdRival, Measures
from bench.comparing import Comparison, command
from bench.gpu_workloads import WORKLOADS
from naiad.sim.amdgpu.chips import CHIPS

_COMPILE_TIME_TARGET = 1.0
_MAIN_LOOP_TARGET = 1.15

_COLUMNS: dict[str, Callable[[Measures], int]] = {
    "Registers": lambda m: m.registers,
    "LDS, KiB": lambda m: m.shared_bytes >> 10,
    "Spills, bytes": lambda m: m.spills,
    "Occupancy": lambda m: m.occupancy,
    "Main loop": lambda m: m.main_loop.instructions,
    "Of them matrix": lambda m: m.main_loop.products,
    "Bank conflicts": lambda m: m.counts.bank_conflicts,
}


def missed_targets(ours: Measures, theirs: Measures, multiplies: bool) -> list[str]:
    # Loops that are unrolled differently are compared for the same work.
    loop, rival = ours.main_loop, theirs.main_loop
    trips = loop.work / rival.work if rival.work else 1
    met = {
        "matrix instructions": loop.products or not multiplies,
        "spills": theirs.spills or not ours.spills,
        "occupancy": ours.occupancy >= theirs.occupancy,
        "main loop": loop.instructions <= _MAIN_LOOP_TARGET * trips * rival.instructions,
        "compile time": ours.compile_seconds <= _COMPILE_TIME_TARGET * theirs.compile_seconds,
    }
    return [name for name, is_met in met.items() if not is_met]


def main() -> None:
    parser = command("bench_amd", __doc__)
    parser.add_argument("--arch", choices=CHIPS, default="gfx942", help="the GPU (default: gfx942)")
    arguments = parser.parse_args()
    comparison = Comparison(_COLUMNS)
    kernels = comparison.kernels(AmdRival, WORKLOADS, arguments.arch, arguments)
    for workload, kernel, ours, theirs in kernels:
        missed = missed_targets(ours, theirs, multiplies=not workload.is_memory_bound)
        comparison.row(kernel, ours, theirs, missed)
    comparison.close(arguments.arch, _COMPILE_TIME_TARGET)


if __name__ == "__main__":
    main()
