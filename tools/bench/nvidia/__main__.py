"""Compare naiad's code for an NVIDIA GPU with Triton's, and print a Markdown table."""

from bench.comparing import Comparison, command
from bench.nvidia import table
from bench.nvidia.hopper import Described, workloads_for
from bench.nvidia.measuring import NvidiaRival
from naiad.nvidia.architectures import HOPPER


def main() -> None:
    parser = command("bench_nvidia", __doc__)
    parser.add_argument("--capability", type=int, default=80, help="the GPU (default: 80)")
    arguments = parser.parse_args()
    capability, comparison = arguments.capability, Comparison(table.COLUMNS)
    kernels = comparison.kernels(NvidiaRival, workloads_for(capability), str(capability), arguments)
    for workload, kernel, ours, theirs in kernels:
        described, missed = isinstance(workload, Described), table.missed_targets(ours, theirs)
        if capability == HOPPER:
            missed += table.missed_on_hopper(ours, theirs, described)
        comparison.row(workload.name if described else kernel, ours, theirs, missed)
    comparison.close(f"sm_{capability}", table.COMPILE_TIME_TARGET)


if __name__ == "__main__":
    main()
