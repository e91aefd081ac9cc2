"""Where in the user's source an op came from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    """A span on one source line. Lines count from 1 and columns, in characters, from 0."""

    file: str
    line: int
    column: int = 0
    end_column: int = 0
    function: str = ""
    caller: Location | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column + 1}"

    def frames(self) -> Iterator[Location]:
        """This place, then each call that was inlined to reach it."""
        frame: Location | None = self
        while frame is not None:
            yield frame
            frame = frame.caller


UNKNOWN_LOCATION = Location("<unknown>", 0)
