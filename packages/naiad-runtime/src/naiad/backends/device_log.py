"""The host's side of `device_print` and `device_assert`, for a GPU whose driver has neither.

A kernel whose metadata has `messages` takes one more argument: the address of a log of 64-bit words
in memory that the host can read. To print, a thread adds its record's length to the word `CLAIMED`,
and writes the message's number and arguments, as far as they fit. The first thread to fail an
assertion swaps the message's number plus one into `FAILURE`, and writes its program's id after it.
"""

from __future__ import annotations

import dataclasses
import re
import struct
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from naiad.ir.errors import DeviceAssertionError
from naiad.ir.location import Location

#: The places of the header's words, and of the first record.
CLAIMED, CAPACITY, FAILURE, PROGRAM, RECORDS = 0, 1, 2, 3, 8
WORD_BYTES = 8
#: Enough for about 150,000 lines.
LOG_BYTES = 8 << 20

Message = Mapping[str, Any]

_CONVERSION = re.compile(r"%(\d*)(?:ll)?([%dufx])")


def print_message(template: str) -> Message:
    """`template` is as for C's `printf`, with `%u`, `%lld`, `%llu`, `%llx` and `%f`."""
    return {"template": template}


def assertion_message(text: str, location: Location) -> Message:
    return {"text": text, "location": dataclasses.asdict(location)}


class DeviceLog:
    """One kernel's log, in `buffer`, which is anything writable with the buffer protocol."""

    def __init__(self, messages: Sequence[Message], buffer: Any) -> None:
        self._messages = messages
        self._words = memoryview(buffer).cast("B").cast("Q")
        self._reset()

    def drain(self) -> None:
        """Print the lines and raise the failure of the launches so far, which must have ended."""
        words = self._words
        claimed, failure, program = words[CLAIMED], words[FAILURE], words[PROGRAM : PROGRAM + 3]
        x, y, z = program
        kept = words[RECORDS : RECORDS + claimed].tolist()
        sys.stdout.write("".join(self._lines(iter(kept))))
        self._reset()
        if claimed > len(kept):
            lost = f"only the first {len(kept) / claimed:.0%} of device_print's output fits its log"
            warnings.warn(lost, RuntimeWarning, stacklevel=2)
        if failure:
            message = self._messages[failure - 1]
            raise DeviceAssertionError(_location(message["location"]), (x, y, z), message["text"])

    def _reset(self) -> None:
        words = self._words
        words[CLAIMED], words[CAPACITY], words[FAILURE] = 0, len(words) - RECORDS, 0

    def _lines(self, words: Iterator[int]) -> Iterator[str]:
        """A record that starts inside the log has its number there, even if it is cut short."""

        def convert(found: re.Match[str]) -> str:
            width, kind = found.groups()
            if kind == "%":
                return "%"
            form = {"d": "q", "f": "d"}.get(kind, "Q")
            return f"%{width}{kind}" % struct.unpack(form, struct.pack("Q", next(words)))

        for number in words:
            try:
                yield _CONVERSION.sub(convert, self._messages[number]["template"])
            except StopIteration:
                return


def _location(fields: Mapping[str, Any]) -> Location:
    caller = fields["caller"] and _location(fields["caller"])
    return Location(**{**fields, "caller": caller})
