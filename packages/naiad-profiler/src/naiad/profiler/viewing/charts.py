"""The page's charts, as Plotly's figures. Plotly reads tags in labels, so every name is escaped."""

from __future__ import annotations

import html
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any

from naiad.profiler.metrics import SAMPLES, TIME
from naiad.profiler.recording.devices import CPU
from naiad.profiler.viewing import units
from naiad.profiler.viewing.kernels import INSTRUCTIONS, KernelTotals
from naiad.profiler.viewing.limits import Roof, own
from naiad.profiler.viewing.profile import Frame, Profile, Span

Figure = dict[str, Any]
Colours = Mapping[str, str]

PALETTE = [
    "#4c8bf5",
    "#f28e2b",
    "#35a77c",
    "#e15769",
    "#9a6fd6",
    "#22a7c4",
    "#c9a227",
    "#d66fb0",
    "#7fa83a",
    "#a97c5b",
]
GREY = "#8391a5"

_WEIGHTS = {TIME: "Time", SAMPLES: "Samples", "cycles": "Cycles", "cpu_time (ns)": "Host time"}
_WEIGHTS |= {INSTRUCTIONS: "Instructions", "ticks (count)": "Simulator ticks"}
#: Narrower frames than this share of the whole could not be seen.
_LEAST_SHARE = 5e-4
_MOST_BARS, _MOST_ROWS = 6000, 48


def label(text: str, most: int = 100) -> str:
    return html.escape(text if len(text) <= most else text[: most - 1] + "…", quote=False)


def tint(colour: str, strength: float) -> str:
    channels = (int(colour[at : at + 2], 16) for at in (1, 3, 5))
    return "#" + "".join(f"{round(255 - (255 - each) * strength):02x}" for each in channels)


# The flame graph


def _widths(profile: Profile, metric: str) -> dict[Frame, float]:
    """The lines of a kernel divide its time as they do its samples."""
    widths: dict[Frame, float] = {}
    for frame in reversed(list(profile.root.walk())):
        below = sum(widths[child] for child in frame.children)
        adds_up = metric in profile.inclusive
        widths[frame] = own(frame, metric) + below if adds_up else max(own(frame, metric), below)
    for kernel in profile.root.walk() if metric == TIME else ():
        if kernel.device and (samples := kernel.totals.get(SAMPLES)):
            for line in list(kernel.walk())[1:]:
                widths[line] += own(kernel, TIME) * line.totals.get(SAMPLES, 0) / samples
    return widths


def _short_name(profile: Profile, frame: Frame) -> str:
    if place := frame.place:
        source = profile.source_of(place)
        return (
            f"{place.line}: {source}"
            if source
            else f"{os.path.basename(place.file)}:{place.line} {place.function}"
        )
    return frame.name


def _flame(profile: Profile, metric: str, colours: Colours) -> Figure:
    widths = _widths(profile, metric)
    total, depth = widths[profile.root], 1
    spell = units.duration if metric.endswith("(ns)") else units.amount
    rows: list[tuple[str, str, tuple[str, float], float, str, str]] = []
    pending = [(profile.root, "", 1, "")]
    while total and pending:
        frame, parent, level, kernel = pending.pop()
        width, depth = widths[frame], max(depth, level)
        children = [child for child in frame.children if widths[child] >= total * _LEAST_SHARE]
        kernel = colours.get(frame.name, GREY) if frame.device else kernel
        fill = tint(kernel, 0.75 if frame.device else 0.4) if kernel else tint(GREY, 0.35)
        name = "all" if frame is profile.root else _short_name(profile, frame)
        lines = [label(text) for text in (frame.name, profile.source_of(frame.place)) if text]
        hover = "<br>".join([*lines, f"{spell(width)}, {width / total:.1%}"])
        rest = max(width - sum(widths[child] for child in children), 0)
        pending += ((child, str(len(rows)), level + 1, kernel) for child in children)
        rows.append((str(len(rows)), parent, (name, width), rest, hover, fill))
    ids, parents, names, values, hovers, fills = zip(*rows, strict=True) if rows else [()] * 6
    trace = {
        "type": "icicle",
        "ids": ids,
        "parents": parents,
        "values": values,
        # The page's script makes labels of these, which it cuts to their frames and escapes.
        "customdata": names,
        "hovertext": hovers,
        "hoverinfo": "text",
        "textinfo": "label",
        "textposition": "middle left",
        "textfont": {"color": "#16202e", "size": 12},
        "marker": {"colors": fills, "line": {"width": 1}},
        "leaf": {"opacity": 1},
        "tiling": {"orientation": "v", "flip": "y"},
        "pathbar": {"visible": False},
    }
    margin = dict.fromkeys("lrtb", 2)
    layout = {
        "height": 30 * depth + 8,
        "margin": margin,
        "uniformtext": {"minsize": 12, "mode": "hide"},
    }
    return {"data": [trace], "layout": layout}


def flames(profile: Profile, colours: Colours) -> dict[str, Figure]:
    """One for each kind of cost that the profile has."""
    present = (metric for metric in _WEIGHTS if metric in profile.metrics)
    figures = {_WEIGHTS[metric]: _flame(profile, metric, colours) for metric in present}
    return {title: figure for title, figure in figures.items() if figure["data"][0]["ids"]}


# The timeline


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


# The roofline


def _mark(kernel: KernelTotals, x: float, share: float, colour: str) -> list[dict[str, Any]]:
    """The kernel's point, and a stem up to where it would be at the limit for its size."""
    y = (kernel.flops or x * kernel.moved) / kernel.seconds / 1e9
    rates = (
        units.rate(kernel.flops, kernel.seconds, "FLOP"),
        units.rate(kernel.moved, kernel.seconds, "B"),
    )
    hover = [label(kernel.name), ", ".join(filter(None, rates))]
    stems: list[dict[str, Any]] = []
    if used := kernel.least / kernel.seconds:
        hover.append(f"{used:.0%} of the limit")
        tip = {"symbol": "line-ew", "size": [0, 10], "line": {"color": colour, "width": 2}}
        stem = {"x": [x, x], "y": [y, y / used], "line": {"color": colour, "width": 1}}
        stems.append(stem | {"marker": tip, "hoverinfo": "skip", "showlegend": False})
    symbol = "circle" if kernel.flops and kernel.moved else "diamond"
    marker = {"size": 9 + 15 * math.sqrt(share), "color": colour, "symbol": symbol}
    point = {"x": [x], "y": [y], "mode": "markers", "marker": marker, "hoverinfo": "text"}
    point |= {"name": label(kernel.name, 32), "hovertext": ["<br>".join(hover)]}
    return [trace | {"legendgroup": label(kernel.name)} for trace in (*stems, point)]


def _roofs(roof: Roof, left: float, right: float) -> Iterator[dict[str, Any]]:
    def line(name: str, x: Sequence[float], y: Sequence[float], dash: str) -> dict[str, Any]:
        style = {"color": GREY, "width": 1.5, "dash": dash}
        trace = {"x": x, "y": [each / 1e9 for each in y], "mode": "lines", "line": style}
        return trace | {"name": name, "hoverinfo": "skip", "legendrank": 2000}

    top, slow, fast = (
        max(roof.flops.values()),
        min(roof.bandwidth.values()),
        max(roof.bandwidth.values()),
    )
    for (width, rate), dash in zip(
        sorted(roof.flops.items()), cycle(["solid", "dash", "longdashdot"])
    ):
        yield line(
            f"{width}-bit {units.rate(rate, 1, 'FLOP')}", (rate / fast, right), (rate, rate), dash
        )
    yield line(
        f"memory {units.rate(slow, 1, 'B')}", (left, top / slow), (left * slow, top), "solid"
    )
    if fast > slow:
        yield line(
            f"cache {units.rate(fast, 1, 'B')}", (left, top / fast), (left * fast, top), "dot"
        )


def roofline(kernels: Sequence[KernelTotals], roof: Roof | None, colours: Colours) -> Figure:
    """A kernel without flops stands at the left, as far below the slope as its bandwidth is."""
    intensities = [k.flops / k.moved for k in kernels if k.flops and k.moved]
    ridge = max(roof.flops.values()) / min(roof.bandwidth.values()) if roof else 1
    left, right = min(0.1, *intensities, ridge) / 2.5, max(10, *intensities, ridge) * 4
    whole = sum(kernel.seconds for kernel in kernels)
    data = list(_roofs(roof, left, right)) if roof else []
    for kernel in kernels:
        x = kernel.flops / kernel.moved if kernel.moved else right / 1.3
        data += _mark(
            kernel, x or left * 1.3, kernel.seconds / whole, colours.get(kernel.name, GREY)
        )
    axis = {"type": "log", "dtick": 1, "exponentformat": "none"}
    across = {
        "title": {"text": "flops for each byte"},
        "range": [math.log10(left), math.log10(right)],
    }
    layout = {
        "height": 420,
        "margin": {"l": 64, "r": 10, "t": 24, "b": 50, "pad": 4},
        "xaxis": axis | across,
        "yaxis": axis | {"title": {"text": "GFLOP/s"}},
        "legend": {"tracegroupgap": 0},
        "showlegend": True,
    }
    return {"data": data, "layout": layout}
