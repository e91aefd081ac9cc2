"""Turns what a running kernel reports into Python's errors, warnings and output."""

from __future__ import annotations

import ctypes
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from naiad.ir import Location, Number, Op, Pointer, Type, errors, ops
from naiad.runtime.errors import OutOfResources

_Report = TypeVar("_Report", errors.OutOfBoundsError, errors.OutOfBoundsWarning)


def describe_site(op: Op) -> dict[str, Any]:
    """What a report on `op` needs, as JSON."""
    frames = [[f.file, f.line, f.column, f.end_column, f.function] for f in op.location.frames()]
    site: dict[str, Any] = {"op": op.mnemonic, "frames": frames}
    if type(op) is ops.Assert:
        site["message"] = op.message
    elif type(op) is ops.Print:
        types = [[str(value.element), value.shape] for value in op.values]
        site |= {"prefix": op.prefix, "hex": op.hex, "types": types}
    return site


def site_location(site: Mapping[str, Any]) -> Location:
    location = None
    for file, line, column, end_column, function in reversed(site["frames"]):
        location = Location(file, line, column, end_column, function, location)
    assert location is not None
    return location


class Reporter:
    """The native library calls these methods with the GIL held."""

    def __init__(self, metadata: Mapping[str, Any]) -> None:
        self.sites = metadata["sites"]
        self.argument_names = metadata["argument_names"]
        self.merged_programs = metadata["merged_programs"]

    def _out_of_bounds(
        self, kind: type[_Report], site: int, program: errors.ProgramId, access: Sequence[int]
    ) -> _Report:
        argument, offset, size = access
        place, name = self.sites[site], self.argument_names[argument]
        mnemonic = place["op"].partition("_")[0]
        report = kind(site_location(place), program, name, mnemonic, offset, size)
        if self.merged_programs > 1:
            report.notes.append(
                f"that program also does the work of the next {self.merged_programs - 1}, "
                "so the access may be one of theirs"
            )
        return report

    def fail(self, site: int, program: errors.ProgramId, *access: int) -> None:
        if "message" in (failed := self.sites[site]):
            raise errors.DeviceAssertionError(site_location(failed), program, failed["message"])
        raise self._out_of_bounds(errors.OutOfBoundsError, site, program, access)

    def warn(self, site: int, program: errors.ProgramId, *access: int) -> None:
        warning = self._out_of_bounds(errors.OutOfBoundsWarning, site, program, access)
        warnings.warn(warning, stacklevel=2)

    def print(self, site: int, program: errors.ProgramId, addresses: Sequence[int]) -> None:
        import numpy as np

        from naiad.cpu.printing import format_values

        printed, values = self.sites[site], []
        for (name, shape), address in zip(printed["types"], addresses, strict=True):
            # All pointers print alike.
            type = Type(Pointer(Number.u8) if name[0] == "*" else Number[name], tuple(shape))
            data = ctypes.string_at(address, type.size * type.element.bytes)
            values.append((type, np.frombuffer(data, np.uint8)))
        sys.stdout.write(format_values(printed["prefix"], printed["hex"], program, values))
        sys.stdout.flush()

    def refuse_cooperation(self, programs: int, limit: int) -> None:
        raise OutOfResources(programs, limit, "threads for a cooperative launch")
