"""One running program of a launch, and the table from ops to their meanings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from naiad.ir.core import Op, Region, Value
from naiad.ir.errors import CompilationError, ProgramId
from naiad.ir.evaluator.memory import Memory
from naiad.ir.formats import Array
from naiad.ir.macros import Macro

Meaning = TypeVar("Meaning", bound=Callable[[Any, "Program"], Any])

_MEANINGS: dict[type[Op], Callable[[Any, Program], Any]] = {}


def meaning(*op_classes: type[Op]) -> Callable[[Meaning], Meaning]:
    """Register a function of an op and a `Program` that gives an array, a list of them, or None."""

    def register(function: Meaning) -> Meaning:
        _MEANINGS.update(dict.fromkeys(op_classes, function))
        return function

    return register


class Program:
    """Holds an array for each value computed so far. Arrays are shared, so never change one."""

    def __init__(
        self,
        memory: Memory | None = None,
        grid: ProgramId = (1, 1, 1),
        program_id: ProgramId = (0, 0, 0),
    ) -> None:
        self.memory = memory or Memory()
        self.grid = grid
        self.program_id = program_id
        self.values: dict[Value, Array] = {}

    def __getitem__(self, value: Value) -> Array:
        return self.values[value]

    def arrays(self, values: Sequence[Value]) -> list[Array]:
        return [self.values[value] for value in values]

    def evaluate(self, op: Op, operands: Sequence[Array] | None = None) -> list[Array]:
        """Run one op on arrays for `op.operands`, or on the ones already in `values`."""
        if operands is not None:
            self.values.update(zip(op.operands, operands, strict=True))
        with np.errstate(all="ignore"):
            self._execute(op)
        return self.arrays(op.results)

    def call(self, region: Region, arguments: Sequence[Array] = ()) -> list[Array]:
        """Run a region and give what it yields."""
        self.values.update(zip(region.arguments, arguments, strict=True))
        with np.errstate(all="ignore"):
            for op in region.ops:
                self._execute(op)
        return self.arrays(region.yields)

    def _execute(self, op: Op) -> None:
        if type(op) in _MEANINGS:
            outcome = _MEANINGS[type(op)](op, self)
        elif isinstance(op, Macro):
            outcome = self.call(op.expansion())
        else:
            raise CompilationError(op.location, f"`{op.mnemonic}` runs only in compiled code")
        if outcome is not None:
            arrays = outcome if type(outcome) is list else [outcome]
            self.values.update(zip(op.results, map(np.asarray, arrays), strict=True))
