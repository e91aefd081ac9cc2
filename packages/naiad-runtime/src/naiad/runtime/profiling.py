"""Where the package naiad-profiler joins launches and compiles.

It puts its own entry in the place of a kernel's when the dispatcher first meets a kind of call. The
dispatcher keeps those choices apart from the others, so a launch that nobody watches pays nothing.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from naiad.knobs.descriptors import note_change
from naiad.runtime.launching.calls import Call, Choice

if TYPE_CHECKING:
    from naiad.backends import DriverBase

#: Empty while nobody watches. Each other text has choices of its own.
watching = ""


def watch(how: str) -> None:
    global watching
    watching = how
    note_change()


@cache
def profiler() -> Any:
    """The module `naiad.profiler.plugin`."""
    from naiad.tools import plugins

    return plugins.load("profiler", "profiling")


def probed(choice: Choice, call: Call, on: DriverBase) -> Choice:
    """Only the profiler can launch an instrumented kernel, which has arguments of its own."""
    if watching or hasattr(choice.kernel.metadata, "hidden_arguments"):
        choice = profiler().probe(choice, call, on)
    return choice
