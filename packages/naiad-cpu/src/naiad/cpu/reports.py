"""Turns what a running kernel reports into Python's errors, warnings and output."""

from __future__ import annotations

import ctypes
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from naiad.ir import Location, Number, Op, Pointer, Type, errors, ops
from naiad.runtime.errors import OutOfResources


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

    def __init__(self, sites: Sequence[Mapping[str, Any]], argument_names: Sequence[str]) -> None:
        self.sites = sites
        self.argument_names = argument_names

    def _out_of_bounds(
        self, site: int, program: errors.ProgramId, argument: int, offset: int, size: int
    ) -> tuple[Location, errors.ProgramId, str, str, int, int]:
        access = self.sites[site]["op"].partition("_")[0]
        name = self.argument_names[argument]
        return site_location(self.sites[site]), program, name, access, offset, size

    def fail(self, site: int, program: errors.ProgramId, *access: int) -> None:
        if "message" in (failed := self.sites[site]):
            raise errors.DeviceAssertionError(site_location(failed), program, failed["message"])
        raise errors.OutOfBoundsError(*self._out_of_bounds(site, program, *access))

    def warn(self, site: int, program: errors.ProgramId, *access: int) -> None:
        warning = errors.OutOfBoundsWarning(*self._out_of_bounds(site, program, *access))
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
