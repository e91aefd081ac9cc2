"""The data of one phase of a profile, and its form in a file."""

from __future__ import annotations

import contextlib
import json
import linecache
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import naiad
from naiad.profiler.errors import optional_module
from naiad.profiler.recording import peaks
from naiad.profiler.recording.devices import Device
from naiad.profiler.recording.trace import Trace
from naiad.profiler.recording.tree import Tree

if TYPE_CHECKING:
    from naiad.profiler.recording.kernels import Chain

#: Of what naiad adds to Hatchet's and Chrome's formats, under the key "naiad".
FORMAT_VERSION = 1
#: The lines of source that are kept on each side of one that has metrics.
_CONTEXT_LINES = 40
OWN_FOLDERS = tuple(os.path.join(os.path.abspath(folder), "") for folder in naiad.__path__)
Path = tuple[str, ...]


class Store:
    def __init__(self, trace: Trace) -> None:
        self.tree, self.trace = Tree(), trace
        self.devices: set[Device] = set()
        self.losses: Counter[str] = Counter()
        self._lines: dict[str, set[int]] = {}

    def add_lines(self, kernel: Path, lines: Mapping[Chain, Mapping[str, int]]) -> None:
        now = time.monotonic_ns()
        top = self.tree.root.below(kernel, now)
        for chain, metrics in lines.items():
            node = top
            for file, line, function in chain:
                # The language's own helpers count at the line that calls them.
                if line and not file.startswith(OWN_FOLDERS):
                    node = node.below([f"{file}:{line}@{function}"], now + line)
                    node.first = line
                    self._lines.setdefault(file, set()).add(line)
            self.tree.add(node, metrics)

    def _sources(self) -> dict[str, dict[str, str]]:
        """The text travels with the profile, since the file may change or be elsewhere."""
        sources = {}
        for file, lines in self._lines.items():
            text = linecache.getlines(file)
            near = {n + d for n in lines for d in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
            kept = sorted(number for number in near if 0 < number <= len(text))
            sources[file] = {str(number): text[number - 1].rstrip() for number in kept}
        return sources

    def to_hatchet(self, with_timeline: bool) -> list[Any]:
        root = self.tree.to_hatchet()
        root["naiad"] = {"version": FORMAT_VERSION, "sources": self._sources()}
        root["naiad"]["losses"] = dict(self.losses)
        if with_timeline:
            root["naiad"]["timeline"] = self.trace.to_rows()
        devices: dict[str, dict[str, Any]] = {}
        for device in sorted(self.devices, key=str):
            described = device.describe()
            if known := peaks.stored(device.type, described):
                described["peaks"] = known
            devices.setdefault(device.type, {})[str(device.number)] = described
        return [root, devices]

    def encode(self, format: str) -> Iterable[bytes]:
        if format == "chrome_trace":
            header = {"version": FORMAT_VERSION, "tree": self.to_hatchet(with_timeline=False)}
            return map(str.encode, self.trace.to_chrome(header))
        tree = self.to_hatchet(with_timeline=self.trace.room is not None)
        if format == "hatchet_msgpack":
            return [optional_module("msgpack", "MessagePack").packb(tree)]
        with deep_recursion():
            return [json.dumps(tree).encode()]


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """A tree of Python's calls takes two levels of JSON for each, on top of the caller's own."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(4 * limit)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
