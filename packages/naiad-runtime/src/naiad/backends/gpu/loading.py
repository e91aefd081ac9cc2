"""Loaded binaries: why a launch of one was refused, and when it is safe to unload it."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from naiad.backends.gpu.devices import Devices
from naiad.backends.gpu.library import Status
from naiad.runtime.errors import OutOfResources


class Launcher(Protocol):
    @property
    def captured(self) -> bool:
        """Whether a launch has gone into a graph."""

    @property
    def entry(self) -> object: ...


@dataclass(eq=False)
class LoadedBinary:
    launcher: Launcher
    #: The vendor's handles.
    module: int
    function: int
    n_regs: int
    n_spills: int

    @property
    def entry(self) -> object:
        return self.launcher.entry


@dataclass(frozen=True)
class LaunchFacts:
    """What all launches of a kernel have in common."""

    devices: Devices
    name: str
    grid_limits: tuple[int, ...]
    #: Gives the most programs that the device runs at once.
    resident_programs: Callable[[], int]

    def refuse(self, status: int | None, grid: tuple[int, int, int]) -> Exception:
        """The error for the driver's status, which is None if the grid is beyond the limits."""
        if status is None:
            return ValueError(
                f"{self.name}(): the grid {grid} is beyond this GPU's limit of {self.grid_limits}; "
                "put the largest size first, or fold it into the first axis"
            )
        error = self.devices.library.error(status, f"launching {self.name}")
        if status == Status.COOPERATIVE_LAUNCH_TOO_LARGE:
            resource = "programs that run at once, which a cooperative grid must"
            return OutOfResources(math.prod(grid), self.resident_programs(), resource)
        return error


class RetiredCode:
    """A kernel is collected at any moment: while it still runs, or in the middle of a capture,
    which waiting for it would ruin. So its code is only noted then, and a later load unloads it.
    """

    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._retired: defaultdict[int, deque[tuple[int, Launcher]]] = defaultdict(deque)

    def watch(self, loaded: LoadedBinary, device: int) -> LoadedBinary:
        weakref.finalize(loaded, self._retired[device].append, (loaded.module, loaded.launcher))
        return loaded

    def unload(self, device: int) -> None:
        """Needs the device's context."""
        retired, library = self._retired[device], self._devices.library
        if not retired or self._devices.is_capturing(device):
            return
        # A graph may be replayed at any time, so the code that one refers to stays.
        kernels = [retired.popleft() for _ in range(len(retired))]
        unused = [(module, launcher) for module, launcher in kernels if not launcher.captured]
        if unused:
            library.call(library.names.wait_for_device)
        for module, _ in unused:
            library.call(library.names.unload, module)
