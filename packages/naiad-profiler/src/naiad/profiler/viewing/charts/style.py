"""Colours and labels. Plotly reads tags in labels, so every name is escaped."""

from __future__ import annotations

import html
from collections.abc import Mapping
from typing import Any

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


def label(text: str, most: int = 100) -> str:
    return html.escape(text if len(text) <= most else text[: most - 1] + "…", quote=False)


def tint(colour: str, strength: float) -> str:
    channels = (int(colour[at : at + 2], 16) for at in (1, 3, 5))
    return "#" + "".join(f"{round(255 - (255 - each) * strength):02x}" for each in channels)
