"""What the profiler knows of one loaded kernel."""

from __future__ import annotations

import io
import linecache
import re
import warnings
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import count
from typing import Any

from naiad.compiler import CompiledKernel
from naiad.ir import parse_function
from naiad.ir.errors import NaiadError
from naiad.profiler.errors import ProfileWarning, optional_module
from naiad.profiler.metrics import SAMPLES
from naiad.profiler.recording.costs import CostModel
from naiad.profiler.recording.devices import CPU, Device
from naiad.tools import plugins

#: A file, a line and a function.
Frame = tuple[str, int, str]
#: A line of a kernel, then the lines of the helpers that were inlined there. It may be empty.
Chain = tuple[Frame, ...]

_STALLED = "stalled_"
_DEFINITION = re.compile(r"\s*def (\w+)")
_numbers = count()


class Kernel:
    """It does not hold the compiled kernel, so that it never keeps the code loaded."""

    def __init__(self, compiled: CompiledKernel, device: Device) -> None:
        self.number, self.name, self.device = next(_numbers), compiled.name, device
        self.metadata = compiled.metadata
        has_ir = not compiled.is_interpreted and "ttir" in compiled.asm
        self.costs = CostModel(parse_function(compiled.asm["ttir"])) if has_ir else None
        self.binary = b"" if compiled.is_interpreted else compiled.kernel
        #: Only code for the CPU that was compiled for a profile has them.
        self._chains = getattr(self.metadata, "call_chains", None)

    @cached_property
    def _object(self) -> Any:
        return optional_module("elftools.elf.elffile", "sampling").ELFFile(io.BytesIO(self.binary))

    @cached_property
    def _entry(self) -> Any:
        return self._object.get_section_by_name(".symtab").get_symbol_by_name("naiad_program")[0]

    @property
    def code_bytes(self) -> int:
        """The size of the code that runs a program on the CPU: its entry, and what follows."""
        if self._chains is None:
            return len(self.binary)
        section = self._object.get_section(self._entry["st_shndx"])
        return int(section["sh_size"] - self._entry["st_value"])

    @cached_property
    def _line_table(self) -> list[tuple[int, int]]:
        """Rising offsets, each with the number of the chain that starts there, or 0 for none."""
        dwarf, start = self._object.get_dwarf_info(), self._entry["st_value"]
        programs = (dwarf.line_program_for_CU(unit) for unit in dwarf.iter_CUs())
        rows = (entry.state for program in programs for entry in program.get_entries())
        columns = {row.address - start: row.column if row.line else -1 for row in rows if row}
        # LLVM gives no line to what it merges or makes up, which then counts with what precedes it.
        return sorted((offset, column) for offset, column in columns.items() if column >= 0)

    @cached_property
    def _gpu_lines(self) -> Mapping[int, list[tuple[str, int]]]:
        try:
            return plugins.load("cuda.lines", "sampling a GPU")(self.binary)  # type: ignore[no-any-return]
        except (NaiadError, ValueError) as error:
            # The samples are still worth writing.
            warnings.warn(f"the samples of {self.name} have no lines: {error}", ProfileWarning, 1)
            return {}

    def chain_at(self, offset: int) -> Chain:
        if self.device.type != CPU:
            places = self._gpu_lines.get(offset, ())
            return tuple((file, line, _function_at(file, line)) for file, line in places)
        if self._chains is None or offset < 0:
            return ()
        row = bisect_right(self._line_table, offset, key=lambda entry: entry[0]) - 1
        number = self._line_table[row][1] if row >= 0 else 0
        if not 0 < number <= len(self._chains):
            return ()
        return tuple((file, line, name) for file, line, name in self._chains[number - 1][::-1])


def _function_at(file: str, line: int) -> str:
    """A cubin does not name its inlined functions. A kernel can hold no other definition."""
    above = reversed(linecache.getlines(file)[:line])
    return next((found[1] for text in above if (found := _DEFINITION.match(text))), "?")


def by_line(
    samples: Mapping[tuple[int, str], int], kernel: Kernel | None
) -> dict[Chain, Counter[str]]:
    """The metrics of samples that are given by offset and by NVIDIA's name for a stall, if any."""
    lines: dict[Chain, Counter[str]] = defaultdict(Counter)
    for (offset, counter), number in samples.items():
        reason = counter.partition(_STALLED)[2]
        # The other counters count the same samples again.
        if counter and (not reason or reason.endswith("_not_issued")):
            continue
        metrics = lines[kernel.chain_at(offset) if kernel else ()]
        metrics[SAMPLES] += number
        if reason:
            metrics[_STALLED + reason] += number
    return lines
