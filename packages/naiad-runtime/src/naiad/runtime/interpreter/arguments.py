"""Turns the dispatcher's raw arguments into values, in host memory."""

from __future__ import annotations

import ctypes
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from naiad.backends import DriverBase
from naiad.backends.python import NO_END
from naiad.frontend.lowering import Parameters, Path
from naiad.ir import Function, Number, Type, Value, formats
from naiad.ir.errors import NaiadError
from naiad.ir.evaluator import Storage
from naiad.runtime.interpreter.values import Evaluated, LaunchMemory

#: A copy keeps its original's address modulo this.
_ALIGNMENT = 256


class RawArgument(NamedTuple):
    """As in `naiad/launch.h`: a number's bits, or an address with the bounds of its storage."""

    bits: int
    begin: int
    end: int


class Arguments(Parameters):
    def __init__(
        self,
        constants: Mapping[Path, Any],
        raw: Sequence[RawArgument],
        read_only: Collection[int],
        memory: LaunchMemory,
    ) -> None:
        super().__init__(Function(""), constants, {})
        self._raw, self._read_only, self._memory = raw, read_only, memory

    def new_value(self, type: Type, name: str) -> Value:
        position, memory, element = len(self.function.body.arguments), self._memory, type.element
        bits, begin, end = self._raw[position]
        if isinstance(element, Number):
            data = formats.from_bits(np.array(bits, formats.bits_dtype(element)), element)
        else:
            data = memory.pointer(bits, Storage(name, begin, end, position not in self._read_only))
            memory.origins[int(data["storage"])] = bits
        return Evaluated(type, data, memory)


def _merged_spans(arguments: Sequence[RawArgument]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for begin, end in sorted(argument[1:] for argument in arguments):
        if spans and begin < spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], end)
        else:
            spans.append((begin, end))
    return spans


@contextmanager
def copied_to_host(
    raw: Sequence[RawArgument],
    pointers: Mapping[int, str],
    memory: LaunchMemory,
    driver: DriverBase,
    device: int,
) -> Iterator[list[RawArgument]]:
    """The arguments, with the `pointers` among them moved to a copy that is then written back."""
    for position, name in pointers.items():
        if raw[position].end == NO_END:
            raise NaiadError(
                f"the interpreter cannot copy `{name}` from the GPU: its size is unknown"
            )
    filled = [raw[position] for position in pointers if raw[position].begin < raw[position].end]
    spans = _merged_spans(filled)
    copy = ctypes.create_string_buffer(sum(end - begin + _ALIGNMENT for begin, end in spans))
    free, shifts = ctypes.addressof(copy), {}
    # A pointer that is made from an integer must not take a GPU's address for the host's.
    memory.storages[0] = Storage("the arguments' copy on the host", free, free + len(copy))
    for begin, end in spans:
        free += (begin - free) % _ALIGNMENT
        shifts[begin] = free - begin
        driver.copy_memory(free, begin, end - begin, device)
        free += end - begin

    def moved(argument: RawArgument) -> RawArgument:
        shift = next((shifts[begin] for begin, end in spans if begin <= argument.begin < end), 0)
        return RawArgument(*(address + shift for address in argument))

    try:
        yield [moved(each) if n in pointers else each for n, each in enumerate(raw)]
    finally:
        for begin, end in spans:
            driver.copy_memory(begin, begin + shifts[begin], end - begin, device)
