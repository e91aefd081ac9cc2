"""A profile's data while it is open. It is divided into phases, which count from 0.

With TRITON_PROTON_DISABLE set, these do nothing and give None.
"""

from __future__ import annotations

from typing import Any

from naiad.profiler.errors import optional_module
from naiad.profiler.recording.hub import hub


def get(session: int | None = 0, phase: int = 0) -> Any:
    """The tree of a phase, as it would be written. It lacks what a GPU has not yet reported."""
    for chosen in hub.chosen(session):
        with hub.lock:
            hub.harvest()
            return chosen.tree_of(phase)
    return None


def get_msgpack(session: int | None = 0, phase: int = 0) -> bytes | None:
    """`get`, as MessagePack."""
    tree = get(session, phase)
    return tree and optional_module("msgpack", "MessagePack").packb(tree)  # type: ignore[no-any-return]


def advance_phase(session: int | None = 0) -> int | None:
    """Begin the next phase, and give its number."""
    for chosen in hub.chosen(session):
        return hub.advance_phase(chosen)
    return None


def is_phase_complete(session: int | None = 0, phase: int = 0) -> bool:
    """Whether the phase is over, and all its records have arrived."""
    return any(phase < chosen.complete_phases for chosen in hub.chosen(session))


def clear(session: int | None = 0, phase: int = 0, clear_up_to_phase: bool = False) -> None:
    """Forget a phase, and with `clear_up_to_phase` those before it."""
    for chosen in hub.chosen(session):
        with hub.lock:
            hub.harvest()
            chosen.clear(range(0 if clear_up_to_phase else phase, phase + 1))
