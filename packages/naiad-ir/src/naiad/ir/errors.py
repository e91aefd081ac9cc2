"""The errors that a kernel's author sees, whichever frontend or backend raises them."""

from __future__ import annotations

import linecache
import unicodedata
from collections.abc import Iterable
from typing import Any

from naiad.ir.location import UNKNOWN_LOCATION, Location

ProgramId = tuple[int, int, int]


class NaiadError(Exception):
    """Base of every error that naiad raises on purpose."""


def _width(text: str) -> int:
    """The columns that a terminal gives the text: two for an ideograph, and none for an accent."""
    spacing = (
        each for each in text.expandtabs(4) if unicodedata.category(each) not in ("Mn", "Me")
    )
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spacing)


def _excerpt(location: Location, source_line: str) -> list[str]:
    text = source_line.rstrip()
    if not text:
        return []
    start, end = _width(text[: location.column]), _width(text[: location.end_column])
    number = f"{location.line:5}"
    return [
        f"{number} | {text.expandtabs(4)}",
        f"{' ' * len(number)} | {' ' * start}{'^' * max(end - start, 1)}",
    ]


class Diagnostic(Exception):
    """A message about a place in a kernel, shown with its source line and the calls that led there."""

    severity = "error"

    def __init__(
        self, location: Location, message: str, notes: Iterable[str] = (), help: str = ""
    ) -> None:
        super().__init__(message)
        self.location = location
        self.message = message
        self.notes = list(notes)
        self.help = help

    def source_line(self, location: Location) -> str:
        """The text at `location`. Sources that are no files register with `linecache`."""
        return linecache.getline(location.file, location.line)

    def __str__(self) -> str:
        place, *callers = self.location.frames()
        heading = f"{self.severity}: {self.message}"
        lines = [heading if place == UNKNOWN_LOCATION else f"{place}: {heading}"]
        lines += _excerpt(place, self.source_line(place))
        lines += [f"  note: {note}" for note in self.notes]
        if self.help:
            lines.append(f"  help: {self.help}")
        for caller in callers:
            lines.append(f"{caller}: note: called from {caller.function or 'here'}")
            lines += _excerpt(caller, self.source_line(caller))
        return "\n".join(lines)

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses have other constructors, and errors cross to and from compile workers.
        return Exception.__new__, (type(self), *self.args), self.__dict__


class CompilationError(Diagnostic, NaiadError):
    """The kernel cannot be compiled."""

    @property
    def error_message(self) -> str:
        """Triton's name for `message`."""
        return self.message


class InternalError(NaiadError):
    """A bug in naiad, not in the kernel."""


class _OutOfBounds(Diagnostic):
    def __init__(
        self,
        location: Location,
        program_id: ProgramId,
        argument: str,
        access: str,
        byte_offset: int | None = None,
        storage_bytes: int | None = None,
    ) -> None:
        """`access` is "load", "store" or "atomic". `byte_offset` counts from the storage's start."""
        notes = []
        if byte_offset is not None and storage_bytes is not None:
            notes.append(
                f"the access is at byte {byte_offset} of a storage of {storage_bytes} bytes"
            )
        if isinstance(self, Warning):
            notes.append("the elements outside read as zero")
        message = f"{access} outside the memory of `{argument}` in program {tuple(program_id)}"
        super().__init__(location, message, notes, "check the mask, the strides and the grid")
        self.program_id = program_id
        self.argument = argument


class OutOfBoundsError(_OutOfBounds, NaiadError, RuntimeError, IndexError):
    """A program tried to access memory outside a tensor's storage. Nothing was written there."""


class OutOfBoundsWarning(_OutOfBounds, RuntimeWarning):
    """A program loaded from outside a tensor's storage, and got zeros."""

    severity = "warning"


class DeviceAssertionError(Diagnostic, NaiadError, RuntimeError, AssertionError):
    """A `device_assert` failed."""

    def __init__(self, location: Location, program_id: ProgramId, message: str = "") -> None:
        failure = f"assertion failed in program {tuple(program_id)}"
        super().__init__(location, f"{failure}: {message}" if message else failure)
        self.program_id = program_id
