"""Where the time goes, by call path."""

from __future__ import annotations

import os

from naiad.profiler.metrics import SAMPLES, TIME
from naiad.profiler.viewing import units
from naiad.profiler.viewing.charts.style import GREY, Colours, Figure, label, tint
from naiad.profiler.viewing.kernels import INSTRUCTIONS
from naiad.profiler.viewing.limits import own
from naiad.profiler.viewing.profile import Frame, Profile

_WEIGHTS = {
    TIME: "Time",
    SAMPLES: "Samples",
    "cycles": "Cycles",
    "cpu_time (ns)": "Host time",
    INSTRUCTIONS: "Instructions",
    "ticks (count)": "Simulator ticks",
}
#: Narrower frames than this share of the whole could not be seen.
_LEAST_SHARE = 5e-4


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
