"""A program's place in the grid, hints to the compiler, printing and assertions."""

from __future__ import annotations

from typing import Any, Literal

from naiad.ir import ops
from naiad.language import rules
from naiad.language.constants import as_tuple
from naiad.language.context import Builtin, current
from naiad.language.errors import RuleError, StaticAssertionError
from naiad.language.tensors import emit, tensor


def _grid_axis(axis: Any, name: str) -> int:
    index = rules.require_int(axis, f"the axis of {name}")
    if not 0 <= index < 3:
        raise RuleError(f"the axis of {name} must be 0, 1 or 2, got {index}")
    return index


@Builtin
def program_id(axis: int) -> tensor:
    """This program's index along an axis of the grid, as int32."""
    return emit(ops.ProgramId(_grid_axis(axis, "program_id")))


@Builtin
def num_programs(axis: int) -> tensor:
    """The size of an axis of the grid, as int32."""
    return emit(ops.NumPrograms(_grid_axis(axis, "num_programs")))


@Builtin
def debug_barrier() -> None:
    """Wait for all threads of the program."""
    current().builder.append(ops.Barrier())


def _hint(
    kind: Literal["multiple_of", "max_contiguous", "max_constancy"], input: Any, values: Any
) -> Any:
    if not isinstance(input, tensor):
        return input
    given = as_tuple(values)
    amounts = tuple(rules.require_int(each, f"an amount of {kind}") for each in given)
    if len(amounts) != max(len(input.shape), 1):
        raise RuleError(f"{kind} needs an amount for each axis of {input}, got {list(amounts)}")
    hinted = emit(ops.Hint(input.handle, kind, amounts), input.dtype)
    # Kernels often drop the result, so `input` takes the promise too, if it is of this region.
    region = current().builder.region
    if input.handle in region.arguments or input.handle.producer in region.ops:
        input.handle = hinted.handle
    return hinted


@Builtin
def multiple_of(input: Any, values: Any) -> Any:
    """`input`, with the promise that each run of consecutive values starts at such a multiple."""
    return _hint("multiple_of", input, values)


@Builtin
def max_contiguous(input: Any, values: Any) -> Any:
    """`input`, with the promise that it consists of runs of so many consecutive values."""
    return _hint("max_contiguous", input, values)


@Builtin
def max_constancy(input: Any, values: Any) -> Any:
    """`input`, with the promise that it consists of runs of so many equal values."""
    return _hint("max_constancy", input, values)


@Builtin
def assume(cond: Any) -> None:
    """Promise that `cond` holds."""
    current().builder.append(ops.Assume(rules.truth(cond).handle))


def _static_text(value: Any) -> Any:
    if not isinstance(value, tensor):
        return value
    sizes = ", ".join(f"constexpr[{size}]" for size in value.shape)
    return f"{value.dtype}[{sizes}]" if sizes else value.dtype


@Builtin
def static_print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    """Print at compile time. A tensor shows its type, which is spelt as in Triton."""
    print(*map(_static_text, values), sep=sep, end=end, file=file, flush=flush)


@Builtin
def static_assert(cond: Any, msg: str = "") -> None:
    """Refuse to compile unless `cond` holds."""
    if isinstance(cond, tensor):
        raise RuleError(
            f"static_assert needs a compile-time condition, got a run-time {cond}",
            "use tl.device_assert",
        )
    if not cond:
        raise StaticAssertionError(f"static assertion failed{f': {msg}' if msg else ''}")


@Builtin
def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    """Print `prefix` and each element of each argument when the kernel runs."""
    if not isinstance(prefix, str):
        raise RuleError(f"printing needs a text first, got {prefix}", 'write print("name", value)')
    if texts := [each for each in args if isinstance(each, str)]:
        raise RuleError(
            f"compiled code prints one text and then values, got a second text {texts[0]!r}",
            "make a call for each text, or set TRITON_INTERPRET=1 for Python's own print",
        )
    values = tuple(rules.to_tensor(each).handle for each in args)
    current().builder.append(ops.Print(prefix, values, bool(hex)))


@Builtin
def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    """In a debug build, stop the launch unless `cond` holds wherever `mask` does."""
    if current().options.debug:
        holds = rules.truth(cond) if mask is None else rules.truth(cond) | ~rules.truth(mask)
        current().builder.append(ops.Assert(holds.handle, str(msg)))


@Builtin
def expect_zero(x: Any, mask: Any) -> Any:
    """`x`. A debug build asserts that it is zero where `mask` holds."""
    if current().options.debug:
        device_assert(rules.to_tensor(x) == 0, "expected zero", mask)
    return x
