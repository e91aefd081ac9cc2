"""Run the benchmarks and print a Markdown table."""

import argparse
import sys
from pathlib import Path

from bench import (
    compile_times,
    inductor,
    liger,
    machine,
    operators,
    overheads,
    profiling,
    startup,
    table,
    tile_widths,
)
from bench.cases import Settings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("nox -s bench --", description=__doc__)
    add = parser.add_argument
    add("words", nargs="*", help="run only the cases whose name contains one of these")
    add("--list", action="store_true", help="print the names of the cases and stop")
    add("--seconds", type=float, default=2.0, help="time to spend on each case (default: 2)")
    add("--no-torch-compile", action="store_true", help="leave that column out")
    add("--triton", type=Path, metavar="PYTHON", help="a Python with Triton (default: install one)")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(arguments.seconds, not arguments.no_torch_compile, arguments.triton)
    cases = [
        case
        for module in (
            operators,
            overheads,
            profiling,
            startup,
            compile_times,
            inductor,
            liger,
            tile_widths,
        )
        for case in module.cases()
        if any(word.lower() in case.name.lower() for word in arguments.words or [""])
    ]
    if not cases:
        sys.exit(f"no case matches {' or '.join(arguments.words)}; --list names them all")
    if arguments.list:
        print(*(case.name for case in cases), sep="\n")
        return 0

    machine.keep_freed_memory()
    print(machine.describe(), table.header(settings.torch_compile), sep="\n\n", flush=True)
    met = 0
    for case in cases:
        result = case.run(settings)
        met += case.target.is_met(result)
        print(table.row(case, result, settings.torch_compile), flush=True)
    print(f"\n{met} of {len(cases)} targets met.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
