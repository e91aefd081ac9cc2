"""Compile ever longer kernels, or ever larger tiles, and print a Markdown table.

Each cell has the processor seconds at each size, and the peak megabytes at the last.
"""

import argparse
from collections import Counter

from bench.growth.kernels import LONG, WIDE
from bench.growth.measuring import Usage, measure, warm_up

_TARGETS = ["cpu", "sm_80", "sm_90", "gfx942", "gfx1201"]
_SERIES = {"long": (LONG, [1, 10, 30]), "wide": (WIDE, [1, 8, 32])}


def _cell(usages: list[Usage], by_stage: bool) -> str:
    def seconds(usage: Usage) -> str:
        parts = usage.seconds.values() if by_stage else [sum(usage.seconds.values())]
        text = " + ".join(f"{part:.{2 if part < 1 else 1}f}" for part in parts)
        return f"refused in {text}" if usage.refusal else text

    return f"{', '.join(map(seconds, usages))}; {usages[-1].peak_bytes >> 20}"


def main() -> None:
    parser = argparse.ArgumentParser("nox -s bench_growth --", description=__doc__)
    parser.add_argument("series", choices=_SERIES, help="grow the length, or the tiles")
    parser.add_argument("--kinds", nargs="+", metavar="KIND", choices=[*LONG, *WIDE])
    parser.add_argument("--targets", nargs="+", default=_TARGETS)
    parser.add_argument("--factors", nargs="+", type=int, help="multiples of the usual size")
    parser.add_argument("--stages", action="store_true", help="give each stage's seconds")
    options = parser.parse_args()
    kinds, factors = _SERIES[options.series]
    for target in options.targets:
        warm_up(target)
    print(f"| Kind | Usual size | {' | '.join(options.targets)} |")
    print("|---" * (len(options.targets) + 2) + "|")
    totals = {target: Counter[str]() for target in options.targets}
    for name in options.kinds or kinds:
        kind, cells = (LONG | WIDE)[name], []
        for target in options.targets:
            sizes = (factor * kind.usual_size for factor in options.factors or factors)
            usages = [measure(kind, size, target) for size in sizes]
            cells.append(_cell(usages, options.stages))
            totals[target].update(usages[-1].seconds)
        print(f"| {name} | {kind.usual_size} | {' | '.join(cells)} |", flush=True)
    print()
    for target, stages in totals.items():
        shares = (f"{stage} {spent / stages.total():.0%}" for stage, spent in stages.items())
        print(f"{target}, at the last size: {', '.join(shares)}")


if __name__ == "__main__":
    main()
