"""A profile as the viewers see it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_PLACE = re.compile(r"(.+):(\d{1,9})@(.*)", re.DOTALL)


class Place(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(eq=False)
class Frame:
    name: str
    metrics: dict[str, Any] = field(default_factory=dict)
    children: list[Frame] = field(default_factory=list)
    #: The numeric metrics, with the inclusive ones added up over the subtree.
    totals: dict[str, float] = field(default_factory=dict)

    def walk(self) -> Iterator[Frame]:
        """Each frame before those below it."""
        pending = [self]
        while pending:
            yield (frame := pending.pop())
            pending += reversed(frame.children)

    @property
    def place(self) -> Place | None:
        """The line that the frame stands for, if it is a Python call or a line of a kernel."""
        found = _PLACE.fullmatch(self.name)
        return Place(found[1], int(found[2]), found[3]) if found else None

    @property
    def device(self) -> tuple[str, str] | None:
        """The type and the number of the device, if the frame is a kernel."""
        kind = self.metrics.get("device_type")
        return (str(kind), str(self.metrics.get("device_id", 0))) if kind else None


class Span(NamedTuple):
    name: str
    #: "kernel", "scope", or for a scope inside a kernel that kernel's name.
    category: str
    lane: tuple[str, str]
    #: In nanoseconds.
    start: float
    length: float


@dataclass
class Profile:
    name: str
    root: Frame
    #: By type, then by number.
    devices: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)
    #: The text of lines by file and number, where the profile holds it.
    sources: dict[str, dict[int, str]] = field(default_factory=dict)
    losses: dict[str, int] = field(default_factory=dict)
    spans: list[Span] = field(default_factory=list)
    #: Whether `spans` stops before the program did.
    is_cut: bool = False
    #: Whether naiad wrote it.
    is_own: bool = False

    def __post_init__(self) -> None:
        self.inclusive = [name for name, value in self.root.metrics.items() if is_number(value)]
        frames = list(self.root.walk())
        self.metrics = list({name: None for frame in frames for name in frame.metrics})
        for frame in reversed(frames):
            frame.totals = {k: v for k, v in frame.metrics.items() if is_number(v)}
            for name in self.inclusive:
                below = [child.totals[name] for child in frame.children if name in child.totals]
                if below:
                    frame.totals[name] = frame.totals.get(name, 0) + sum(below)

    def source_of(self, place: Place | None) -> str:
        return self.sources.get(place.file, {}).get(place.line, "").strip() if place else ""


def is_number(value: object) -> bool:
    return type(value) in (int, float)
