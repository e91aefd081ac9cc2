"""How near each kernel is to its device's limits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from naiad.profiler.viewing import units
from naiad.profiler.viewing.charts.style import GREY, Colours, Figure, label
from naiad.profiler.viewing.kernels import KernelTotals
from naiad.profiler.viewing.limits import Roof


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
