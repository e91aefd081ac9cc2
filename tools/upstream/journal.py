"""The record of a run: one JSON line for each event, so that it outlives a crash."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

Outcome = Literal["started", "passed", "failed", "skipped", "unfinished"]


@dataclass(frozen=True)
class Entry:
    #: As in `test_core.py::test_abs[int8]`.
    case: str
    outcome: Outcome
    detail: str = ""
    seconds: float = 0.0

    @property
    def function(self) -> str:
        return function_of(self.case)


def function_of(case: str) -> str:
    return case.partition("[")[0]


def append(path: Path, entry: Entry) -> None:
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(asdict(entry)), file=file)


def read(path: Path) -> dict[str, Entry]:
    """The last entry of each case."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    entries = (Entry(**json.loads(line)) for line in lines)
    return {entry.case: entry for entry in entries}


def rewrite(path: Path, entries: list[Entry]) -> None:
    lines = (json.dumps(asdict(entry)) + "\n" for entry in entries)
    path.write_text("".join(lines), encoding="utf-8")
