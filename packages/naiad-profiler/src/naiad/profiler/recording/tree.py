"""The totals of a profile by call path, and their form in Hatchet's JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from naiad.profiler.metrics import BYTES, FLOP_NAMES, split_name


class Node:
    __slots__ = ("children", "derived", "first", "metrics")

    def __init__(self, first: int) -> None:
        #: When it was first met, which orders it among its siblings.
        self.first = first
        self.children: dict[str, Node] = {}
        self.metrics: dict[str, Any] = {}
        #: Flops and bytes by the IR. They stand unless the user gives some here or further up.
        self.derived: dict[str, float] = {}

    def below(self, path: Iterable[str], time: int) -> Node:
        node = self
        for name in path:
            node = node.children.get(name) or node.children.setdefault(name, Node(time))
            node.first = min(node.first, time)
        return node


def _sum(old: Any, value: Any, times: int) -> Any:
    if isinstance(value, list):
        olds = old if isinstance(old, list) and len(old) == len(value) else [0] * len(value)
        return [_sum(each, new, times) for each, new in zip(olds, value, strict=True)]
    return (old if isinstance(old, int | float) else 0) + value * times


def finite(value: Any) -> Any:
    """JSON has no infinity and no NaN."""
    if isinstance(value, list):
        return list(map(finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Tree:
    def __init__(self) -> None:
        self.root = Node(0)
        #: Proton's viewer adds up over subtrees those metrics that the root has.
        self._inclusive: dict[str, None] = {}

    def add(
        self, node: Node, metrics: Mapping[str, Any], times: int = 1, *, inclusive: bool = True
    ) -> None:
        for name, value in metrics.items():
            node.metrics[name] = _sum(node.metrics.get(name), value, times)
            if inclusive and not isinstance(value, list):
                self._inclusive[name] = None

    def add_note(self, node: Node, note: str, times: int) -> None:
        """Add a user's metrics, as `metrics.Notes` spells them."""
        for given, value in json.loads(note).items():
            name, kind = split_name(given)
            if kind == "pty" or isinstance(value, str):
                node.metrics[name] = value
            else:
                self.add(node, {name: value}, times, inclusive=kind == "inc")

    def to_hatchet(self) -> dict[str, Any]:
        inclusive = dict(self._inclusive)
        root: dict[str, Any] = {}
        # Python's calls can nest more deeply than a recursion here may.
        pending: list[tuple[str, Node, dict[str, Any], frozenset[str]]]
        pending = [("ROOT", self.root, root, frozenset())]
        while pending:
            name, node, entry, given = pending.pop()
            if not FLOP_NAMES.isdisjoint(node.metrics):
                given |= FLOP_NAMES
            if BYTES in node.metrics:
                given |= {BYTES}
            derived = {key: value for key, value in node.derived.items() if key not in given}
            inclusive |= dict.fromkeys(derived)
            metrics = {key: finite(value) for key, value in (node.metrics | derived).items()}
            if not derived:
                metrics.pop("work", None)
            entry.update(frame={"name": name, "type": "function"}, metrics=metrics, children=[])
            for name, child in sorted(node.children.items(), key=lambda item: item[1].first):
                entry["children"].append({})
                pending.append((name, child, entry["children"][-1], given))
        root["metrics"] = dict.fromkeys(inclusive, 0) | root["metrics"]
        return root
