"""Values that hold their numbers, and the builder that computes them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from naiad.ir import Builder, Location, Number, Op, Region, Type, Value, formats, ops
from naiad.ir.cloning import clone_op
from naiad.ir.errors import ProgramId
from naiad.ir.evaluator import Memory, Program
from naiad.ir.formats import Array
from naiad.ir.passes.widening import can_wrap, passes_width_on
from naiad.ir.types import f32, i1, i64
from naiad.language.tensors import Computed


class LaunchMemory(Memory):
    """Also knows where each argument points, so that a pointer can be shown as an offset from it."""

    def __init__(self, strict_loads: bool) -> None:
        super().__init__(strict_loads)
        self.origins: dict[int, int] = {}

    def describe(self, pointers: Array, element_bytes: int) -> str:
        addresses, storage = pointers["address"], int(pointers["storage"].flat[0])
        if storage not in self.origins or (pointers["storage"] != storage).any():
            return np.array2string(addresses, formatter={"int": hex})
        distances = addresses.astype(np.int64) - self.origins[storage]
        heading = f"{self.storages[storage].name} + "
        return heading + np.array2string(np.asarray(distances // element_bytes), prefix=heading)


class Evaluated(Computed):
    __slots__ = ("data", "memory", "wide")

    def __init__(self, type: Type, data: Array, memory: LaunchMemory) -> None:
        super().__init__(type)
        self.data = data
        self.memory = memory
        #: What `widen_offsets` would compute beside this value, in a launch on huge tensors.
        self.wide: Value | None = None

    def __str__(self) -> str:
        element = self.element
        if not isinstance(element, Number):
            return self.memory.describe(self.data, element.pointee.bytes)
        is_foreign_to_numpy = element.is_float and element.bits < 32 and element is not Number.f16
        return str(formats.convert(self.data, element, f32) if is_foreign_to_numpy else self.data)


class _Arrays(dict[Value, Array]):
    """The evaluator's table. Values hold their own arrays, which are thus freed with them."""

    def __missing__(self, value: Value) -> Array:
        assert isinstance(value, Evaluated)
        return value.data


def twin_of(value: Value) -> Value | None:
    return value.wide if isinstance(value, Evaluated) else None


class Evaluator(Builder):
    """Runs each op as it is added. Those inside a region wait for the op that owns the region."""

    def __init__(
        self,
        memory: LaunchMemory,
        grid: ProgramId,
        wide_offsets: bool,
        locate: Callable[[], Location],
    ) -> None:
        self.region = self._outermost = Region()
        self.memory = memory
        self.program = Program(memory, grid)
        self.program.values = _Arrays()
        self.wide_offsets = wide_offsets
        self._locate = locate

    @property
    def location(self) -> Location:
        return self._locate()

    @location.setter
    def location(self, location: Location) -> None:
        """Python's stack says where the program is."""

    def append(self, op: Op) -> tuple[Value, ...]:
        if self.region is not self._outermost:
            return super().append(op)
        if not self.wide_offsets:
            return self._evaluate(op)
        if isinstance(op, ops.AddPointer):
            op.offset = twin_of(op.offset) or op.offset
        elif isinstance(op, ops.Access) and op.mask:
            op.mask = twin_of(op.mask) or op.mask
        results = self._evaluate(op)
        if passes_width_on(op) and (can_wrap(op) or any(map(twin_of, op.operands))):
            self._add_twin(op, results[0])
        return results

    def _evaluate(self, op: Op) -> tuple[Evaluated, ...]:
        op.results = tuple(map(Value, op.result_types()))
        # Finding the place costs more than most ops do, and these cannot fail.
        if not isinstance(op, ops.Constant | ops.Binary | ops.Broadcast | ops.Reshape | ops.Cast):
            op.location = self.location
        try:
            arrays = self.program.evaluate(op)
        finally:
            self.program.values.clear()
        pairs = zip(op.results, arrays, strict=True)
        return tuple(Evaluated(result.type, array, self.memory) for result, array in pairs)

    def widened(self, value: Value) -> Value:
        if twin := twin_of(value):
            return twin
        return value if value.element in (i1, i64) else self._evaluate(ops.Cast(value, i64))[0]

    def _add_twin(self, op: Op, result: Value) -> None:
        assert isinstance(result, Evaluated)
        if all(each.element.is_signed or each.element is i1 for each in (result, *op.operands)):
            twin = clone_op(op, {operand: self.widened(operand) for operand in op.operands})
            result.wide = twin.source if isinstance(twin, ops.Cast) else self._evaluate(twin)[0]
