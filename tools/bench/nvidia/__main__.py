"""Compare naiad's code for an NVIDIA GPU with Triton's, and print a Markdown table."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench.nvidia import table
from bench.nvidia.hopper import Described, workloads_for
from bench.nvidia.measuring import Measures, Rival
from bench.rivals import install_triton
from naiad.nvidia.architectures import HOPPER


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("nox -s bench_nvidia --", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", help="run only the workloads whose names contain one")
    add("--capability", type=int, default=80, help="the GPU to compile for (default: 80)")
    add("--rounds", type=int, default=5, help="samples of each compile time (default: 5)")
    add("--keep", type=Path, metavar="FOLDER", help="keep the stages, SASS and counts by line")
    add("--triton", type=Path, metavar="PYTHON", help="a Python with Triton (default: install one)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    workloads = workloads_for(arguments.capability)
    names = [name for name in workloads if any(word in name for word in arguments.words or [""])]
    if not names:
        sys.exit(f"no workload matches; there are {', '.join(workloads)}")
    pythons = {"naiad": Path(sys.executable), "triton": arguments.triton or install_triton()}

    print(table.header(), flush=True)
    pairs: list[tuple[Measures, Measures]] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        for name in names:
            ours, theirs = (Rival(*each, workloads[name], folder) for each in pythons.items())
            for rival in (ours, theirs) * arguments.rounds:
                rival.compile(arguments.capability)
            baseline = theirs.measure()
            for kernel, measures in ours.measure().items():
                pairs.append((measures, baseline[kernel]))
                described = isinstance(workloads[name], Described)
                title = name if described else kernel.removesuffix("_kernel")
                missed = table.missed_targets(*pairs[-1])
                if arguments.capability == HOPPER:
                    missed += table.missed_on_hopper(*pairs[-1], described)
                print(table.row(title, *pairs[-1], missed), flush=True)
    print(f"\nEach cell is naiad / Triton {theirs.version}, for sm_{arguments.capability}.")
    print("Both compilers' results agree with PyTorch's on the simulator. Counts are not timings.")
    print(table.compile_time(pairs))


if __name__ == "__main__":
    main()
