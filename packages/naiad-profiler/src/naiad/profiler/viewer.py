"""Prints a profile from Python, as `naiad view` does."""

from __future__ import annotations

import os
from collections.abc import Sequence

from naiad.profiler.recording.store import deep_recursion
from naiad.profiler.viewing import table
from naiad.profiler.viewing.limits import measure_peaks
from naiad.profiler.viewing.reading import read

__all__ = ["parse", "print_tree", "read"]


def parse(
    metrics: Sequence[str],
    filename: str | os.PathLike[str],
    include: str | None = None,
    exclude: str | None = None,
    threshold: float | None = None,
) -> tuple[table.Row, list[str]]:
    """The tree of a file with a value of each metric in each row, and the metrics."""
    profile = read(filename)
    if "util" in metrics:
        measure_peaks(profile)
    with deep_recursion():
        root = table.tabulate(profile, metrics, include, exclude)
        if threshold:
            table.drop_below(root, threshold)
    return root, list(metrics)


def print_tree(
    gf: table.Row,
    metrics: Sequence[str],
    depth: int = 100,
    format: str | None = None,
    print_sorted: bool = False,
) -> None:
    """Print what `parse` gave."""
    print(*table.render(gf, metrics, depth, format, print_sorted), sep="\n")
