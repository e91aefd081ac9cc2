"""One profile: its settings, its data by phase, and its files."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from naiad.profiler import mode as modes
from naiad.profiler.errors import ProfilerError, optional_module
from naiad.profiler.hooks.hook import Hook
from naiad.profiler.recording import vendors
from naiad.profiler.recording.store import OWN_FOLDERS, Path, Store
from naiad.profiler.recording.trace import Trace
from naiad.runtime.cache import write_atomically

if TYPE_CHECKING:
    from naiad.profiler.recording.kernels import Kernel

#: A tree keeps so many events, to show how the program begins.
TIMELINE_EVENTS = 2000


class Site(NamedTuple):
    """A scope, or a kernel in one context, as the native recorder describes it."""

    epoch: int
    scopes: Path
    frames: Path
    state: str
    is_scope: bool
    #: A scope's or a foreign kernel's name, or the one that a hook has given a launch.
    name: str
    note: str
    kernel: int
    device: int


def _one_of(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


class Session:
    def __init__(
        self,
        path: str,
        context: str,
        data: str,
        backend: str | None,
        mode: modes.BaseMode | str | None,
        hook: Hook | None,
    ) -> None:
        _one_of("context", context, ("shadow", "python"))
        _one_of("data", data, ("tree", "trace"))
        self.path, self.context, self.hook = path, context, hook
        self.mode = modes.parse(mode) if mode else None
        if backend is None:
            backend = "instrumentation" if self.instruments else vendors.default_backend()
        _one_of("backend", backend, (*vendors.BACKENDS, "instrumentation"))
        self.backend = backend
        if backend == "instrumentation":
            self.mode = self.mode or modes.Default()
        self._check_mode()
        self.format = "chrome_trace" if data == "trace" else "hatchet"
        if isinstance(self.mode, modes.PeriodicFlushing) and data == "tree":
            self.format = self.mode.format
        self.is_trace = self.format == "chrome_trace"
        if self.is_trace and backend == "simulator":
            raise ProfilerError('the simulator counts and takes no times, so use data="tree"')
        self.is_active = False
        self.phase = self.complete_phases = 0
        self.stores: dict[int, Store] = {}
        self._origin = time.monotonic_ns()

    def _check_mode(self) -> None:
        can_sample = self.backend in ("cpu", "cupti")
        if self.instruments != (self.backend == "instrumentation") or (
            self.samples and not can_sample
        ):
            assert self.mode
            raise ProfilerError(
                f"the backend {self.backend} has an unsupported mode: {self.mode.name}"
            )

    @property
    def instruments(self) -> bool:
        return isinstance(self.mode, modes.InstrumentationMode)

    @property
    def samples(self) -> bool:
        return isinstance(self.mode, modes.PCSampling)

    @property
    def is_periodic(self) -> bool:
        return isinstance(self.mode, modes.PeriodicFlushing)

    def path_of(self, site: Site, kernel: Kernel | None) -> Path:
        path = site.scopes
        if self.context == "python":
            path = tuple(frame for frame in site.frames if not frame.startswith(OWN_FOLDERS))
        if site.state and (site.note or not site.is_scope):
            path += (site.state,)
        if site.is_scope:
            return path
        return (*path, site.name if not kernel or (self.hook and site.name) else kernel.name)

    def store(self, phase: int) -> Store:
        if phase not in self.stores:
            limit = None if self.is_trace else TIMELINE_EVENTS
            self.stores[phase] = Store(Trace(self._origin, limit))
        return self.stores[phase]

    def clear(self, phases: range) -> None:
        self.stores = {phase: store for phase, store in self.stores.items() if phase not in phases}

    def tree_of(self, phase: int) -> list[Any]:
        if phase not in self.stores and phase != self.phase:
            raise ProfilerError(f"phase {phase} of the profile {self.path} has no data")
        return self.store(phase).to_hatchet(with_timeline=not self.is_trace)

    # Files

    def file(self, format: str = "", phase: int | None = None) -> str:
        return f"{self.path}{'' if phase is None else f'.part_{phase}'}.{format or self.format}"

    def check_writable(self) -> None:
        """A long run should not be the way to find out."""
        folder = os.path.dirname(self.path)
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
        if os.path.isdir(self.file()) or not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise ProfilerError(f"the profile {self.file()} could not be written")

    def check_format(self, format: str) -> None:
        _one_of("output_format", format, modes.FORMATS)
        if format == "chrome_trace" and not self.is_trace:
            raise ProfilerError('only a profile with data="trace" can be written as a trace')
        if format == "hatchet_msgpack":
            optional_module("msgpack", "MessagePack")

    def write(self, format: str = "", below: int | None = None) -> None:
        """Write the phases before `below`, or all, and forget them."""
        if below is None:
            self.store(self.phase)
        is_whole = below is None and self.phase == 0 and not self.is_periodic
        for phase in sorted(self.stores):
            if below is None or phase < below:
                file = self.file(format, None if is_whole else phase)
                write_atomically(file, self.stores[phase].encode(format or self.format))
                del self.stores[phase]
