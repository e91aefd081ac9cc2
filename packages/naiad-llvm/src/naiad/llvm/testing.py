"""Runs a piece of emitted code over arrays, for the tests of this package and of backends."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable, Sequence

import numpy as np

from naiad.ir.formats import Array, dtype_of
from naiad.ir.types import Number, i1
from naiad.llvm.emitter import Emitter, Reg, type_text
from naiad.llvm.formats import scalar_type
from naiad.llvm.loading import LoadedObject
from naiad.llvm.machine import Machine
from naiad.llvm.targets import Target

Body = Callable[[Emitter, list[Reg]], Sequence[Reg]]

_CALL = re.compile(r"^\s+(?:callq?|bl)\s+_?(\w+)|^\.extern \.func .*?(\w+)$", re.MULTILINE)


class ArrayLoop:
    """A function that applies `body` to `lanes` elements of each array at a time."""

    def __init__(
        self, body: Body, sources: Sequence[Number], results: Sequence[Number], lanes: int
    ) -> None:
        self._results, self._lanes = results, lanes
        e = Emitter()
        numbers = [*sources, *results]

        def trip(index: Reg, _: list[Reg]) -> None:
            places = [_place(e, slot, number, index) for slot, number in enumerate(numbers)]
            loaded = [_load(e, *pair, lanes) for pair in zip(places, sources, strict=False)]
            for place, value in zip(places[len(sources) :], body(e, loaded), strict=True):
                stored = e.cast("zext", value, "i8") if value.scalar == "i1" else value
                e.do(f"store {stored}, {place}, align 1")

        e.loop(0, Reg("i64", 1, "%count"), lanes, trip)
        e.do("ret void")
        arrays = "".join(f", ptr %array{slot}" for slot in range(len(numbers)))
        self.text = e.module_text(f"define void @apply(i64 %count{arrays}) nounwind")

    def calls(self, target: Target) -> set[str]:
        """The functions that the machine code calls."""
        return {"".join(match) for match in _CALL.findall(Machine(target).to_assembly(self.text))}

    def run(self, target: Target, *arrays: Array) -> list[Array]:
        """The results for arrays of rank 1 and equal size."""
        size = arrays[0].size
        padded = size + -size % self._lanes
        outputs = [np.empty(padded, dtype_of(number)) for number in self._results]
        buffers = [np.resize(array, padded) for array in arrays] + outputs
        loaded = LoadedObject(Machine(target).to_object(self.text), ["apply"])
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * len(buffers))
        signature(loaded.address("apply"))(padded, *(buffer.ctypes.data for buffer in buffers))
        return [output[:size] for output in outputs]


def _place(e: Emitter, slot: int, number: Number, index: Reg) -> Reg:
    return e.pure("ptr", 1, f"getelementptr i{8 * number.bytes}, ptr %array{slot}, {index}", index)


def _load(e: Emitter, place: Reg, number: Number, lanes: int) -> Reg:
    scalar = "i8" if number is i1 else scalar_type(number)
    value = e.effect(scalar, lanes, f"load {type_text(scalar, lanes)}, {place}, align 1")
    return e.compare("ne", value, 0) if number is i1 else value
