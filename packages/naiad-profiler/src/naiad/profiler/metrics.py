"""The metrics that users give: their names, types and way of adding up."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from naiad.profiler.errors import ProfilerError

TIME, COUNT, SAMPLES, FLOPS, BYTES = "time (ns)", "count", "num_samples", "flops", "bytes"
WIDTHS = (8, 16, 32, 64)
FLOP_NAMES = frozenset({FLOPS, *(f"{FLOPS}{width}" for width in WIDTHS)})

Kind = Literal["inc", "exc", "pty"]

_UNCHANGING = frozenset({bool, int, float, str})
_MOST_KNOWN = 256
_SUFFIX = re.compile(r"\s*\((inc|exc|pty)\)")


@lru_cache(maxsize=4096)
def split_name(given: str) -> tuple[str, Kind]:
    """The name without its suffix, and whether it is inclusive, exclusive or a property."""
    found: Any = _SUFFIX.search(given)
    return (_SUFFIX.sub("", given), found[1]) if found else (given, "inc")


def _plain(name: str, value: Any) -> Any:
    """A number, a text or a list of numbers, from those or from an array or tensor."""
    value = value.tolist() if hasattr(value, "tolist") else value
    is_list = isinstance(value, list | tuple)
    if isinstance(value, str) and name not in FLOP_NAMES and name != BYTES:
        return value
    numbers = [v.item() if hasattr(v, "item") else v for v in value] if is_list else [value]
    if not all(isinstance(number, int | float) for number in numbers):
        raise TypeError(f"the metric {name!r} must be a number or a list of numbers, got {value!r}")
    is_float = name in FLOP_NAMES or (name != BYTES and float in map(type, numbers))
    numbers = list(map(float if is_float else int, numbers))
    return numbers if is_list else numbers[0]


def _type_of(value: Any) -> str:
    if isinstance(value, list):
        return f"{len(value)} x {type(value[0]).__name__}" if value else "an empty list"
    return type(value).__name__


class Notes:
    """Spells metrics as JSON, and sees to it that each name keeps its type."""

    def __init__(self) -> None:
        self._types: dict[str, str] = {}
        self._known: dict[tuple[Any, ...], str] = {}

    def of(self, metrics: Mapping[str, Any]) -> str:
        kinds = tuple(map(type, metrics.values()))
        if not _UNCHANGING.issuperset(kinds):
            return self._spell(metrics)
        key = kinds, *metrics.items()
        note = self._known.get(key)
        if note is None:
            if len(self._known) >= _MOST_KNOWN:
                self._known.clear()
            note = self._known[key] = self._spell(metrics)
        return note

    def _spell(self, metrics: Mapping[str, Any]) -> str:
        plain = {}
        for given, value in metrics.items():
            if not isinstance(given, str):
                raise TypeError(f"a metric's name must be a string, got {given!r}")
            name, _ = split_name(given)
            plain[given] = _plain(name, value)
            new = _type_of(plain[given])
            if (old := self._types.setdefault(name, new)) != new:
                raise ProfilerError(
                    f"Metric value type mismatch for {name!r}: was {old}, is now {new}"
                )
        return json.dumps(plain) if plain else ""
