"""A profile's tree with chosen metrics: its filters, its difference from another, and its text."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from naiad.profiler.errors import ProfilerError
from naiad.profiler.viewing.columns import column
from naiad.profiler.viewing.profile import Frame, Profile, is_number

FRAME_FORMATS = {
    "full": "{path}:{line}@{function}",
    "file_function_line": "{file}:{line}@{function}",
    "function_line": "{line}@{function}",
    "file_function": "{file}@{function}",
}


@dataclass
class Row:
    frame: Frame
    values: list[Any]
    children: list[Row]
    #: The text of the frame's line, if it is one.
    source: str = ""


def _pattern(text: str | None) -> re.Pattern[str] | None:
    try:
        return re.compile(text) if text else None
    except re.error as error:
        raise ProfilerError(f"{text!r} is not a regular expression: {error}") from None


def tabulate(
    profile: Profile, metrics: Sequence[str], include: str | None = None, exclude: str | None = None
) -> Row:
    """Keeps the paths through frames that match `include`, and cuts at those that match `exclude`."""
    columns = [column(profile, name) for name in metrics]
    wanted, unwanted = _pattern(include), _pattern(exclude)

    def row_of(frame: Frame, is_wanted: bool) -> Row | None:
        is_root = frame is profile.root
        if unwanted and not is_root and unwanted.match(frame.name):
            return None
        is_wanted = is_wanted or bool(wanted and wanted.match(frame.name))
        children = [row for child in frame.children if (row := row_of(child, is_wanted))]
        if not (is_wanted or children or is_root):
            return None
        values = [value_of(frame) for value_of in columns]
        return Row(frame, values, children, profile.source_of(frame.place))

    root = row_of(profile.root, wanted is None)
    assert root
    return root


def subtract(after: Row | None, before: Row | None) -> Row:
    """Frames are matched by their paths, and one that a profile lacks counts as zero there."""
    either = after or before
    assert either
    values = []
    for position, value in enumerate(either.values):
        a, b = (row.values[position] if row else None for row in (after, before))
        is_numeric = {type(a), type(b)} <= {int, float, type(None)} and (a, b) != (None, None)
        values.append((a or 0) - (b or 0) if is_numeric else value)
    new, old = ({c.frame.name: c for c in row.children} if row else {} for row in (after, before))
    children = [subtract(new.get(name), old.get(name)) for name in new | old]
    return Row(either.frame, values, children, either.source)


def drop_below(row: Row, threshold: float) -> bool:
    """Keep the rows whose first value reaches `threshold` in size, and those above them."""
    row.children = [child for child in row.children if drop_below(child, threshold)]
    return bool(row.children) or _size(row) >= threshold


def _size(row: Row) -> float:
    return abs(row.values[0]) if row.values and is_number(row.values[0]) else 0


def spell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3e}" if 0 < abs(value) < 0.001 or abs(value) >= 1e12 else f"{value:.3f}"
    return "" if value is None else str(value)


def printable(text: str) -> str:
    """A name must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _label(row: Row, format: str | None) -> str:
    place, name = row.frame.place, row.frame.name
    if place and format:
        file = os.path.basename(place.file)
        name = FRAME_FORMATS[format].format(
            path=place.file, file=file, line=place.line, function=place.function
        )
    if row.frame.metrics.get("work") == "guessed":
        name += " (its work depends on data, and is a guess)"
    return f"{name}  {row.source}" if row.source else name


def render(
    root: Row, metrics: Sequence[str], depth: int, format: str | None, by_size: bool
) -> Iterator[str]:
    lines = [[*metrics, ""]]
    pending = [(root, "", "", 1)]
    while pending:
        row, branch, indent, level = pending.pop()
        lines.append([*map(spell, row.values), branch + _label(row, format)])
        children = sorted(row.children, key=_size, reverse=True) if by_size else row.children
        for position, child in enumerate(reversed(children) if level < depth else ()):
            joint, stem = ("├─ ", "│  ") if position else ("└─ ", "   ")
            pending.append((child, indent + joint, indent + stem, level + 1))
    widths = [max(len(line[position]) for line in lines) for position in range(len(metrics))]
    for line in lines:
        yield printable("  ".join([*map(str.rjust, line, widths), line[-1]]).rstrip())
