"""When each scope and kernel ran."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from naiad.profiler.recording.devices import CPU
from naiad.profiler.viewing import units
from naiad.profiler.viewing.charts.style import GREY, PALETTE, Colours, Figure, label, tint
from naiad.profiler.viewing.profile import Profile, Span

_MOST_BARS, _MOST_ROWS = 6000, 48


def _rows(profile: Profile) -> dict[tuple[str, str, bool, int], list[Span]]:
    """By process, lane, whether they are kernels, and depth of nesting."""
    lanes: dict[tuple[str, str, bool], list[Span]] = defaultdict(list)
    # A core of the CPU runs one program after another, so they can share its lane.
    is_serial = profile.devices.keys() == {CPU}
    for span in profile.spans:
        process = span.lane[0].partition(" CTA")[0] if is_serial else span.lane[0]
        lanes[process, span.lane[1], span.category == "kernel"].append(span)
    rows = defaultdict(list)
    for lane, members in lanes.items():
        ends: list[float] = []
        for span in sorted(members, key=lambda span: (span.start, -span.length)):
            while ends and ends[-1] <= span.start + 0.5:
                ends.pop()
            rows[(*lane, len(ends))].append(span)
            ends.append(span.start + span.length)
    return {key: rows[key] for key in sorted(rows, key=lambda k: (*map(_padded, k[:2]), *k[2:]))}


def _padded(name: str) -> str:
    """So that warp 10 follows warp 9."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def _merged(row: list[Span], width: float) -> Iterator[tuple[Span, int]]:
    """Neighbours that together are under `width` become one bar, named for the longest."""
    first = 0
    for position in range(1, len(row) + 1):
        start = row[first].start
        if position < len(row) and row[position].start + row[position].length - start < width:
            continue
        longest, last = max(row[first:position], key=lambda span: span.length), row[position - 1]
        yield (
            longest._replace(start=start, length=last.start + last.length - start),
            position - first,
        )
        first = position


def timeline(profile: Profile, colours: Colours, is_time: bool) -> tuple[Figure, list[str]]:
    """The figure, and what it leaves out."""
    every = _rows(profile)
    rows = dict(list(every.items())[:_MOST_ROWS])
    begin = min(row[0].start for row in rows.values())
    extent = max(row[-1].start + row[-1].length for row in rows.values()) - begin
    is_crowded = sum(map(len, rows.values())) > _MOST_BARS
    width = extent * len(rows) / _MOST_BARS * 2 if is_crowded else 0
    scale, unit = units.scale_of(extent) if is_time else (1, "ticks")
    spell = units.duration if is_time else units.amount
    inside: dict[str, str] = {}
    bars = []
    for y, row in enumerate(rows.values()):
        for span, count in _merged(row, width):
            if span.category == "scope":
                fill = tint(GREY, 0.45)
            elif span.category == "kernel":
                fill = colours.get(span.name, GREY)
            else:
                fill = inside.setdefault(span.name, tint(PALETTE[len(inside) % len(PALETTE)], 0.7))
            more = f" and {count - 1} more" if count > 1 else ""
            hover = f"{label(span.name)}{more}<br>{spell(span.length)}"
            x, base = span.length / scale, (span.start - begin) / scale
            bars.append((y, base, x, label(span.name, 40), hover, fill))
    trace: dict[str, Any] = dict(zip(("y", "base", "x", "text", "hovertext", "marker"), zip(*bars)))
    trace |= {"type": "bar", "orientation": "h", "hoverinfo": "text", "width": 0.86}
    trace["marker"] = {"color": trace["marker"], "line": {"width": 0.4, "color": trace["marker"]}}
    trace |= {"textposition": "inside", "insidetextanchor": "start", "textangle": 0}
    trace["textfont"] = {"color": "#16202e", "size": 11}
    names = [
        "" if depth else label(f"{process} {lane}{', kernels' * is_kernels}", 44)
        for process, lane, is_kernels, depth in rows
    ]
    lanes = {
        "tickvals": list(range(len(rows))),
        "ticktext": names,
        "range": [len(rows) - 0.5, -0.5],
    }
    layout = {
        "height": 24 * len(rows) + 54,
        "margin": {"l": 10, "r": 10, "t": 24, "b": 28, "pad": 6},
        "xaxis": {"ticksuffix": f" {unit}", "zeroline": False},
        "yaxis": lanes
        | {"fixedrange": True, "automargin": True, "showgrid": False, "zeroline": False},
        "uniformtext": {"minsize": 11, "mode": "hide"},
        "barmode": "overlay",
    }
    notes = [
        'A tree keeps only the first events. For all of them, profile with data="trace".'
    ] * profile.is_cut
    notes += [f"It shows the first {len(rows)} of {len(every)} rows."] * (len(rows) < len(every))
    notes += ["Short neighbours are drawn as one bar. Perfetto opens a trace in full."] * is_crowded
    return {"data": [trace], "layout": layout}, notes
