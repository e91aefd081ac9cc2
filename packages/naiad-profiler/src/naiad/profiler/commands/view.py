"""`naiad view`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from naiad.profiler.errors import ProfilerError
from naiad.profiler.metrics import TIME
from naiad.profiler.recording.store import deep_recursion
from naiad.profiler.viewing import columns, table
from naiad.profiler.viewing.limits import measure_peaks
from naiad.profiler.viewing.profile import Profile
from naiad.profiler.viewing.reading import read


def view(arguments: list[str]) -> int:
    """Print a profile, or write it as a page."""
    parser = argparse.ArgumentParser("naiad view", description=view.__doc__)
    add = parser.add_argument
    add("file", help="a tree or a trace, of naiad or of Proton")
    add("-l", "--list", action="store_true", help="list the metrics and stop")
    add("-m", "--metrics", help="the columns, separated by commas")
    add("-i", "--include", metavar="REGEX", help="keep only the paths through frames that match")
    add("-e", "--exclude", metavar="REGEX", help="drop the frames that match, and those below")
    add("-t", "--threshold", type=float, help="drop frames whose first metric is smaller")
    add("-d", "--depth", type=int, default=100, help="the levels to print")
    add("-f", "--format", choices=table.FRAME_FORMATS, default="full", help="how to name lines")
    add("--print-sorted", action="store_true", help="order by the first metric, not by time")
    add("-diff", "--diff-profile", metavar="FILE", help="subtract this profile")
    add("--html", action="store_true", help="write a page that needs no network")
    add("-o", "--output", metavar="PAGE", help="the page's path (default: FILE with .html)")
    add("--measure", action="store_true", help="measure this machine's peaks again")
    given = parser.parse_args(arguments)
    for name in ("list", "metrics", "include", "exclude", "threshold", "diff_profile"):
        if (given.html or given.output) and getattr(given, name):
            parser.error(
                f"a page shows the whole profile, so it takes no --{name.replace('_', '-')}"
            )
    try:
        with deep_recursion():
            _view(given, sys.stdout)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ProfilerError, OSError) as error:
        print(f"naiad view: {error}", file=sys.stderr)
        return 1
    return 0


def _view(given: argparse.Namespace, out: TextIO) -> None:
    found = read(given.file)
    if given.list:
        stored = map(table.printable, found.metrics)
        print("In the file:", *stored, "", "Derived:", columns.DERIVED, sep="\n", file=out)
        return
    named = [name.strip() for name in (given.metrics or "").split(",") if name.strip()]
    _prepare(found, named, given.measure)
    if given.html or given.output:
        print(_write_page(found, given.file, given.output), file=out)
        return
    metrics = named or columns.usual_metrics(found)
    if given.diff_profile:
        _prepare(before := read(given.diff_profile), named, False)
        metrics = named or [name for name in metrics if name in columns.usual_metrics(before)]
    root = table.tabulate(found, metrics, given.include, given.exclude)
    if given.diff_profile:
        root = table.subtract(root, table.tabulate(before, metrics, given.include, given.exclude))
    if given.threshold:
        table.drop_below(root, given.threshold)
    for line in table.render(root, metrics, given.depth, given.format, given.print_sorted):
        print(line, file=out)
    for what, count in found.losses.items():
        print(table.printable(f"The profile lacks {count} {what}."), file=out)


def _prepare(found: Profile, named: Sequence[str], anew: bool) -> None:
    if anew or (TIME in found.metrics and (not named or "util" in named)):
        measure_peaks(found, anew)


def _write_page(found: Profile, source: str, path: str | None) -> str:
    from naiad.profiler.viewing.page import make_page

    path = path or os.path.splitext(source)[0] + ".html"
    if os.path.exists(path) and os.path.samefile(path, source):
        raise ProfilerError(
            f"the page would overwrite the profile {source}; choose another with -o"
        )
    page = make_page(found)
    with open(path, "w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(page)
    return path
