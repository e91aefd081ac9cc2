"""Chains of hooks, and the values that hooks are given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from naiad.knobs.descriptors import note_change

Hook = Callable[..., Any]


class HookChain:
    """Functions that are called in the order they were added, or in its reverse."""

    def __init__(self, reversed: bool = False) -> None:
        # Replaced and never changed in place, so a hook may remove itself while it runs.
        self.calls: list[Hook] = []
        self.reversed = reversed

    def add(self, func: Hook) -> None:
        if func not in self.calls:
            self.calls = [*self.calls, func]
            note_change()

    def remove(self, func: Hook) -> None:
        self.calls = [call for call in self.calls if call != func]
        note_change()

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        for call in self.calls[::-1] if self.reversed else self.calls:
            call(*args, **kwargs)


def is_armed(hook: Hook | None) -> bool:
    """Whether calling `hook` would do anything. Users also put plain functions in a chain's place."""
    return bool(hook.calls) if isinstance(hook, HookChain) else hook is not None


@dataclass(frozen=True)
class CompileTimes:
    """Where one compilation's time went, in microseconds."""

    ir_initialization: int
    lowering_stages: list[tuple[str, int]]
    store_results: int

    @property
    def total_lowering(self) -> int:
        return sum(duration for _, duration in self.lowering_stages)

    @property
    def total(self) -> int:
        return self.ir_initialization + self.total_lowering + self.store_results
