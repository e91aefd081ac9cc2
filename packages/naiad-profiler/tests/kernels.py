"""Kernels for the tests, and ways to read what a profile says of them."""

import inspect
import json
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import naiad
import naiad.language as tl
import naiad.profiler as proton
from naiad.profiler.recording.store import deep_recursion


def describe_add(grid, metadata, arguments):
    return {"name": f"add {arguments['n']}", "flops32": 7, "tiles": grid[0], "other": object()}


@naiad.jit(launch_metadata=describe_add)
def add(x, y, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + offsets, offsets < n) + tl.load(y + offsets, offsets < n)
    tl.store(out + offsets, total, offsets < n)


def launch_add(n=100):
    x, y, out = (np.ones(n, np.float32) for _ in range(3))
    kernel = add[(naiad.cdiv(n, 64),)](x, y, out, n, 64)
    assert out.tolist() == [2] * n
    return kernel


def line_of(kernel, text):
    lines, first = inspect.getsourcelines(kernel.fn)
    (number,) = (first + at for at, line in enumerate(lines) if text in line)
    return number


class Node:
    """Of a tree in Hatchet's JSON. Indexing gives a child by its name."""

    def __init__(self, entry):
        self.entry, self.name, self.metrics = entry, entry["frame"]["name"], entry["metrics"]
        self.names = [child["frame"]["name"] for child in entry["children"]]

    @property
    def children(self):
        return list(map(Node, self.entry["children"]))

    def __getitem__(self, name):
        return self.children[self.names.index(name)]

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def total(self, metric):
        return sum(node.metrics.get(metric, 0) for node in self.walk())

    def by_line(self, metric):
        return {
            int(c.name.rpartition(":")[2].split("@")[0]): c.total(metric) for c in self.children
        }


def load(path):
    return Node(json.loads(Path(path).read_text())[0])


@contextmanager
def profiled(name="profile", **settings):
    """Afterwards the result has `tree` and `devices`, and for a trace `events`."""
    result, session = SimpleNamespace(), proton.start(name, **settings)
    yield result
    proton.finalize(session)
    if settings.get("data") == "trace":
        trace = json.loads(Path(f"{name}.chrome_trace").read_text())
        result.events, content = trace["traceEvents"], trace["naiad"]["tree"]
    else:
        with deep_recursion():
            content = json.loads(Path(f"{name}.hatchet").read_text())
    result.tree, result.devices = Node(content[0]), content[1]
