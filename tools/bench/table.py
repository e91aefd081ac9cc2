"""The Markdown table."""

import statistics

from bench.cases import Case, Result, ratios


def header(torch_compile: bool) -> str:
    titles = ["Work", "naiad", "Baseline", "Ratio (quartiles)", "Target", "Verdict"]
    if torch_compile:
        titles.append("`torch.compile` (speed over baseline)")
    return _line(titles) + "\n" + "|---" * len(titles) + "|"


def row(case: Case, result: Result, torch_compile: bool) -> str:
    low, middle, high = statistics.quantiles(case.target.ratios(result), method="inclusive")
    cells = [
        case.name,
        _duration(result.naiad),
        f"{_duration(result.baseline)} {result.baseline_name}",
        f"**{middle:.2f}** ({low:.2f} to {high:.2f})",
        str(case.target),
        "met" if case.target.is_met(result) else "MISSED",
    ]
    if result.torch_compile is not None:
        speed = statistics.median(ratios(result.baseline, result.torch_compile))
        cells.append(f"{_duration(result.torch_compile)} ({speed:.2f})")
    elif torch_compile:
        cells.append("")
    return _line(cells)


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _duration(samples: list[float]) -> str:
    seconds = statistics.median(samples)
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"
