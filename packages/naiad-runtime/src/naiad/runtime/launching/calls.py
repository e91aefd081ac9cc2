"""What the native dispatcher and Python tell each other about a call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from naiad.backends import LoadedKernel
    from naiad.compiler.compiled import CompiledKernel

# Where memory is: a GPU's index, or one of these.
HOST, SOME_GPU, ANYWHERE = -1, -2, -3

#: A dict or a closure cell, a key, and the very object that it must hold.
Guard = tuple[Any, Any, Any]


class Parameter(NamedTuple):
    name: str
    #: `naiad.frontend.MISSING` if there is none.
    default: object
    #: "" for anything, "constexpr", "ignored", a scalar or pointer type, or a tuple of these.
    expectation: object
    notes_one: bool
    notes_alignment: bool


class Slot(NamedTuple):
    """One argument of the IR function."""

    parameter: int
    #: Which of the call's values it comes from, with tuples flattened.
    leaf: int
    #: The number's type, or that of the tensor's elements.
    element: str
    bits: int
    #: The addresses that a tensor's storage spans, if they are known.
    bounds: tuple[int, int] | None
    #: The first slot whose storage it overlaps, directly or through others.
    group: int
    is_pointer: bool
    is_one: bool
    notes_alignment: bool
    read_only: bool
    is_mock: bool
    #: Whether it may have the fact `pointer_range=32`.
    is_small: bool


class Call(NamedTuple):
    #: A value for each parameter.
    values: tuple[Any, ...]
    #: The keywords that name no parameter.
    options: dict[str, Any]
    slots: list[Slot]
    place: int
    #: Whether a storage holds 2^31 elements or more.
    is_wide: bool

    @property
    def device(self) -> int:
        return max(self.place, 0)


class Choice(NamedTuple):
    """What to run for a call and all calls like it."""

    kernel: CompiledKernel
    loaded: LoadedKernel
    entry: object
    #: The choice stands for as long as these hold.
    guards: tuple[Guard, ...]
    divisibility: int
    #: Is given the grid and the value of each parameter, before each launch.
    announce: Callable[[tuple[int, int, int], tuple[Any, ...]], object] | None = None


def check_launchable(kernel: CompiledKernel, call: Call) -> None:
    """Refuse arguments that have no memory, and read-only ones that the kernel writes."""
    metadata = kernel.metadata
    for index, slot in enumerate(call.slots):
        subject = f"{kernel.name}(): argument '{metadata.argument_names[index]}'"
        if slot.is_mock:
            raise TypeError(f"{subject} only stands for a tensor, which suits warmup but no launch")
        if slot.read_only and index in metadata.written_arguments:
            raise ValueError(f"{subject} is read-only, but the kernel writes to it")
