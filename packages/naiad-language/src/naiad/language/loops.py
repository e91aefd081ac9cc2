"""What a kernel's `for` and `while` statements loop over."""

from __future__ import annotations

import builtins
from collections.abc import Iterator
from typing import Any

from naiad.language import dtypes, rules
from naiad.language.constants import unwrap
from naiad.language.errors import RuleError
from naiad.language.tensors import tensor


def _bounds(first: Any, second: Any, step: Any) -> tuple[Any, Any, Any]:
    first, second, step = unwrap(first), unwrap(second), unwrap(step)
    if isinstance(step, int) and step == 0:
        raise RuleError("the step of a range must not be zero")
    start, end = (0, first) if second is None else (first, second)
    return start, end, 1 if step is None else step


class static_range:
    """Like Python's `range` with compile-time bounds. The loop is unrolled, and its index is constant."""

    def __init__(self, arg1: Any, arg2: Any = None, step: Any = None) -> None:
        self.start, self.end, self.step = (
            rules.require_int(each, "a bound of static_range") for each in _bounds(arg1, arg2, step)
        )

    def __iter__(self) -> Iterator[int]:
        return iter(builtins.range(self.start, self.end, self.step))


class range:
    """Like Python's `range`, with hints for the compiler that change no result.

    `num_stages` is how many trips a GPU overlaps, `flatten` asks to merge the loop with those
    inside it, and `disable_licm` keeps invariant code in the loop.
    """

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        self.start, self.end, self.step = _bounds(arg1, arg2, step)
        self.num_stages, self.loop_unroll_factor = (
            None if hint is None else rules.require_int(hint, "a hint of range")
            for hint in (unwrap(num_stages), unwrap(loop_unroll_factor))
        )
        self.disallow_acc_multi_buffer = bool(disallow_acc_multi_buffer)
        self.flatten, self.warp_specialize = bool(flatten), bool(warp_specialize)
        self.disable_licm = bool(disable_licm)

    def __iter__(self) -> Iterator[int]:
        return iter(builtins.range(self.start, self.end, self.step))

    def typed_bounds(self) -> list[tensor]:
        """The start, end and step in the type of the index. A signed step keeps its sign."""
        bounds, index = (self.start, self.end, self.step), dtypes.int32
        for bound in bounds:
            own = rules.dtype_of_operand(bound)
            if not own.is_int() or getattr(bound, "numel", 1) != 1:
                raise RuleError(f"the bounds of a range must be integer scalars, got {bound}")
            index = rules.common_dtype(index, own)
        if index.is_int_unsigned() and any(isinstance(n, int) and n < 0 for n in bounds):
            index = dtypes.int64
        types = [index] * 3
        if isinstance(self.step, tensor) and self.step.dtype.is_int_signed():
            types[2] = dtypes.get_int_dtype(index.primitive_bitwidth, signed=True)
        return [rules.reshape(rules.convert(*pair), ()) for pair in zip(bounds, types, strict=True)]


class condition:
    """Wraps the test of a `while` loop. `disable_licm` keeps invariant code in the loop."""

    def __init__(self, arg1: Any, disable_licm: bool = False) -> None:
        self.condition = unwrap(arg1)
        self.disable_licm = bool(disable_licm)
