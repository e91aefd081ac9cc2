"""A profile's events in time, and their form as a Chrome trace."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: One event. `kind` indexes a list of `Kind`s, and times are nanoseconds.
EVENT = np.dtype([("kind", np.int64), ("start", np.int64), ("end", np.int64), ("lane", np.int64)])


class Kind(NamedTuple):
    """What many events have in common."""

    name: str
    category: str
    #: The device, and the word for one of its lanes.
    process: str
    lane: str
    arguments: dict[str, Any]


class Trace:
    def __init__(self, origin: int, limit: int | None) -> None:
        """It keeps the first `limit` events. `origin` is the time that it shows as zero."""
        self._origin, self.room = origin, limit
        self._batches: list[tuple[Sequence[Kind], NDArray[Any]]] = []
        #: Whether there were more events than `limit`.
        self.is_cut = False

    def add(self, kinds: Sequence[Kind], events: NDArray[Any]) -> None:
        if self.room is not None:
            self.is_cut |= len(events) > self.room
            events = events[: self.room].copy()
            self.room -= len(events)
            kinds = kinds[: events["kind"].max(initial=0) + 1]
        if len(events):
            self._batches.append((kinds, events))

    def _spans(self) -> Iterator[tuple[Sequence[Kind], Iterator[tuple[int, int, int, int]]]]:
        for kinds, events in self._batches:
            starts, lengths = events["start"] - self._origin, events["end"] - events["start"]
            columns = events["kind"], events["lane"], starts, lengths
            yield kinds, zip(*(column.tolist() for column in columns), strict=True)

    def to_rows(self) -> dict[str, Any]:
        """A compact form for a tree's file. Each span is a name, a lane, a start and a length."""
        names: dict[tuple[str, str], int] = {}
        lanes: dict[tuple[str, str], int] = {}
        spans = []
        for kinds, events in self._spans():
            for index, number, start, length in events:
                kind = kinds[index]
                name = names.setdefault((kind.name, kind.category), len(names))
                lane = lanes.setdefault((kind.process, f"{kind.lane} {number}"), len(lanes))
                spans.append([name, lane, start, length])
        tables = {"names": list(map(list, names)), "lanes": list(map(list, lanes))}
        return tables | {"spans": spans, "is_cut": self.is_cut}

    def to_chrome(self, header: dict[str, Any]) -> Iterator[str]:
        """The text of the file, in pieces. Processes and threads go by their names."""
        yield json.dumps({"displayTimeUnit": "ns", "naiad": header})[:-1] + ',\n"traceEvents": ['
        separator = "\n"
        # Scopes come first, as viewers nest events of equal times in the order that they read them.
        for wants_scopes in (True, False):
            for kinds, events in self._spans():
                heads = [_head(k) if (k.category == "scope") == wants_scopes else "" for k in kinds]
                lines = (
                    f'{heads[kind]}{lane}","ts":{start / 1000},"dur":{length / 1000}}}'
                    for kind, lane, start, length in events
                    if heads[kind]
                )
                if first := next(lines, None):
                    yield separator + ",\n".join(chain([first], lines))
                    separator = ",\n"
        yield "\n]}\n"


def _head(kind: Kind) -> str:
    """An event's text, up to the number of its lane."""
    fields = {"name": kind.name, "cat": kind.category, "ph": "X", "args": kind.arguments}
    fields |= {"pid": kind.process, "tid": f"{kind.lane} "}
    return json.dumps(fields, separators=(",", ":"))[:-2]
