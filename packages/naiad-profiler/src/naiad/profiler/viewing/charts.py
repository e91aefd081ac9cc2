"""The page's charts, as Plotly's figures. Plotly reads tags in labels, so every name is escaped."""

from __future__ import annotations

import html
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from naiad.profiler.metrics import SAMPLES, TIME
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
    rows: list[tuple[str, str, str, float, str, str]] = []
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
        rows.append((str(len(rows)), parent, label(name), rest, hover, fill))
    ids, parents, labels, values, hovers, fills = zip(*rows, strict=True) if rows else [()] * 6
    trace = {"type": "icicle", "ids": ids, "parents": parents, "labels": labels, "values": values}
    trace |= {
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
        "uniformtext": {"minsize": 8, "mode": "hide"},
    }
    return {"data": [trace], "layout": layout}


def flames(profile: Profile, colours: Colours) -> dict[str, Figure]:
    """One for each kind of cost that the profile has."""
    present = (metric for metric in _WEIGHTS if metric in profile.metrics)
    figures = {_WEIGHTS[metric]: _flame(profile, metric, colours) for metric in present}
    return {title: figure for title, figure in figures.items() if figure["data"][0]["ids"]}


# The timeline


def _rows(spans: Sequence[Span]) -> dict[tuple[str, str, bool, int], list[Span]]:
    """By process, lane, whether they are kernels, and depth of nesting."""
    lanes: dict[tuple[str, str, bool], list[Span]] = defaultdict(list)
    for span in spans:
        lanes[(*span.lane, span.category == "kernel")].append(span)
    rows = defaultdict(list)
    for lane, members in lanes.items():
        ends: list[float] = []
        for span in sorted(members, key=lambda span: (span.start, -span.length)):
            while ends and ends[-1] <= span.start + 0.5:
                ends.pop()
            rows[(*lane, len(ends))].append(span)
            ends.append(span.start + span.length)
    return dict(sorted(rows.items()))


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
    every = _rows(profile.spans)
    rows = dict(list(every.items())[:_MOST_ROWS])
    begin = min(row[0].start for row in rows.values())
    extent = max(row[-1].start + row[-1].length for row in rows.values()) - begin
    is_crowded = sum(map(len, rows.values())) > _MOST_BARS
    width = extent * len(rows) / _MOST_BARS * 2 if is_crowded else 0
    scale, unit = units.scale_of(extent) if is_time else (1, "simulator ticks")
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
        "height": 22 * len(rows) + 70,
        "margin": {"l": 10, "r": 10, "t": 24, "b": 44},
        "xaxis": {"title": {"text": unit}, "zeroline": False},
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


def roofline(kernels: Sequence[KernelTotals], roof: Roof | None, colours: Colours) -> Figure:
    """A kernel without flops stands at the left, as far below the slope as its bandwidth is."""
    intensities = [k.flops / k.moved for k in kernels if k.flops and k.moved]
    top = max(roof.flops.values()) if roof else 0
    ridge = top / min(roof.bandwidth.values()) if roof else 1
    left, right = min(0.1, *intensities, ridge) / 2.5, max(10, *intensities, ridge) * 4
    whole = sum(kernel.seconds for kernel in kernels)
    data, notes, heights = [], [], [top / 1e9] * bool(top)
    for kernel in kernels:
        x = kernel.flops / kernel.moved if kernel.moved else right / 1.3
        x = x or left * 1.3
        y = (kernel.flops or x * kernel.moved) / kernel.seconds / 1e9
        rates = (
            units.rate(kernel.flops, kernel.seconds, "FLOP"),
            units.rate(kernel.moved, kernel.seconds, "B"),
        )
        share = f"<br>{kernel.least / kernel.seconds:.0%} of the limit" if kernel.least else ""
        marker = {
            "size": 9 + 17 * math.sqrt(kernel.seconds / whole),
            "color": colours.get(kernel.name, GREY),
        }
        marker["symbol"] = "circle" if kernel.flops and kernel.moved else "diamond"
        hover = f"{label(kernel.name)}<br>{', '.join(filter(None, rates))}{share}"
        point = {"x": [x], "y": [y], "mode": "markers", "marker": marker, "hovertext": [hover]}
        data.append(point | {"name": label(kernel.name, 32), "hoverinfo": "text"})
        heights.append(y)
    if roof:
        slopes = {"memory": min(roof.bandwidth.values()), "cache": max(roof.bandwidth.values())}
        for name, rate in slopes.items():
            if name == "memory" or rate > 1.3 * slopes["memory"]:
                data.insert(0, _line((left, top / rate), (left * rate, top), name == "cache"))
                place = math.sqrt(left * top / slopes["cache"]) * (1 if name == "cache" else 1.2)
                text = f"{name} {units.rate(rate, 1, 'B')}"
                anchors = ("right", "bottom") if name == "cache" else ("left", "top")
                notes.append(_note(place, place * rate, text, *anchors))
                heights.append(left * rate / 1e9)
        for width, rate in roof.flops.items():
            data.insert(0, _line((rate / slopes["cache"], right), (rate, rate), False))
            notes.append(
                _note(right, rate, f"{width}-bit {units.rate(rate, 1, 'FLOP')}", "right", "bottom")
            )
    axis = {"type": "log", "dtick": 1, "exponentformat": "none"}
    low, high = math.log10(min(heights) / 2), math.log10(max(heights) * 2.5)
    layout = {
        "height": 420,
        "margin": {"l": 64, "r": 10, "t": 24, "b": 46},
        "xaxis": axis
        | {
            "title": {"text": "flops for each byte"},
            "range": [math.log10(left), math.log10(right)],
        },
        "yaxis": axis | {"title": {"text": "GFLOP/s"}, "range": [low, high]},
        "annotations": notes,
        "showlegend": True,
    }
    return {"data": data, "layout": layout}


def _line(x: Sequence[float], y: Sequence[float], is_dotted: bool) -> dict[str, Any]:
    style = {"color": GREY, "width": 1.5, "dash": "dot" if is_dotted else "solid"}
    line = {"x": x, "y": [each / 1e9 for each in y], "mode": "lines", "line": style}
    return line | {"hoverinfo": "skip", "showlegend": False}


def _note(x: float, y: float, text: str, across: str, up: str) -> dict[str, Any]:
    place = {"x": math.log10(x), "y": math.log10(y / 1e9), "xanchor": across, "yanchor": up}
    return place | {"text": text, "showarrow": False, "font": {"size": 11, "color": GREY}}
