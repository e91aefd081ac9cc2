"""Copies of the storages that trial launches would change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from naiad.frontend import MISSING
from naiad.runtime._dispatch import Dispatcher
from naiad.runtime.driver import driver
from naiad.runtime.launching.calls import Call, Parameter

_reader = Dispatcher("autotune", [Parameter("value", MISSING, "", False, False)], None)


def _describe(values: Iterable[object]) -> Iterator[Call]:
    for value in values:
        try:
            yield _reader.describe(value)
        except (TypeError, OverflowError):
            continue  # Only a constexpr parameter could take it.


def place_of_launch(values: Iterable[object]) -> int:
    """Where a launch with these arguments runs. A GPU's index is above `HOST`."""
    places = (call.place for call in _describe(values) if any(s.is_pointer for s in call.slots))
    place = max(places, default=None)
    return _reader.describe(None).place if place is None else place


class Snapshot:
    def __init__(self) -> None:
        self._restorers: dict[tuple[int, int], Callable[[], object]] = {}
        self._owners: list[Call] = []

    def save_slots(self, call: Call, indices: Iterable[int]) -> None:
        """Copy the storages of a call's IR arguments, unless they are copied or of unknown size."""
        for index in indices:
            slot = call.slots[index]
            if slot.bounds and not slot.read_only and slot.bounds not in self._restorers:
                begin, end = slot.bounds
                on = driver.for_place(call.place)
                self._restorers[slot.bounds] = on.save_memory(begin, end - begin, call.device)
                self._owners.append(call)  # The memory must outlive the copy.

    def save_values(self, values: Iterable[object]) -> None:
        """Copy the storages of those values that are tensors, or hold some."""
        for call in _describe(values):
            self.save_slots(call, range(len(call.slots)))

    def restore(self) -> None:
        # Where two copies overlap, the earlier one wins.
        for restore in reversed(self._restorers.values()):
            restore()
