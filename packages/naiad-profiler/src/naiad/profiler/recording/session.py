"""One profile: its settings, its data by phase, and its files."""

from __future__ import annotations

import contextlib
import json
import linecache
import os
import sys
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import naiad
from naiad.profiler import mode as modes
from naiad.profiler.errors import ProfilerError, optional_module
from naiad.profiler.hooks.hook import Hook
from naiad.profiler.recording import peaks, vendors
from naiad.profiler.recording.devices import Device
from naiad.profiler.recording.trace import Trace
from naiad.profiler.recording.tree import Tree

if TYPE_CHECKING:
    from naiad.profiler.recording.kernels import Chain, Kernel

#: Of what naiad adds to Hatchet's and Chrome's formats, under the key "naiad".
FORMAT_VERSION = 1
#: A tree keeps so many events, to show how the program begins.
TIMELINE_EVENTS = 2000
#: The lines of source that are kept on each side of one that has metrics.
_CONTEXT_LINES = 40
_OWN_FOLDERS = tuple(os.path.join(os.path.abspath(folder), "") for folder in naiad.__path__)

Path = tuple[str, ...]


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


class Store:
    """The data of one phase."""

    def __init__(self, trace: Trace) -> None:
        self.tree, self.trace = Tree(), trace
        self.devices: set[Device] = set()
        self.losses: Counter[str] = Counter()
        self._lines: dict[str, set[int]] = {}

    def add_lines(self, kernel: Path, lines: Mapping[Chain, Mapping[str, int]]) -> None:
        now = time.monotonic_ns()
        top = self.tree.root.below(kernel, now)
        for chain, metrics in lines.items():
            node = top
            for file, line, function in chain:
                # The language's own helpers count at the line that calls them.
                if line and not file.startswith(_OWN_FOLDERS):
                    node = node.below([f"{file}:{line}@{function}"], now + line)
                    node.first = line
                    self._lines.setdefault(file, set()).add(line)
            self.tree.add(node, metrics)

    def _sources(self) -> dict[str, dict[str, str]]:
        """The text travels with the profile, since the file may change or be elsewhere."""
        sources = {}
        for file, lines in self._lines.items():
            text = linecache.getlines(file)
            near = {n + d for n in lines for d in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
            kept = sorted(number for number in near if 0 < number <= len(text))
            sources[file] = {str(number): text[number - 1].rstrip() for number in kept}
        return sources

    def to_hatchet(self, with_timeline: bool) -> list[Any]:
        root = self.tree.to_hatchet()
        root["naiad"] = {"version": FORMAT_VERSION, "sources": self._sources()}
        root["naiad"]["losses"] = dict(self.losses)
        if with_timeline:
            root["naiad"]["timeline"] = self.trace.to_rows()
        devices: dict[str, dict[str, Any]] = {}
        for device in sorted(self.devices, key=str):
            described = device.describe()
            if known := peaks.stored(device.type, described):
                described["peaks"] = known
            devices.setdefault(device.type, {})[str(device.number)] = described
        return [root, devices]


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
            path = tuple(frame for frame in site.frames if not frame.startswith(_OWN_FOLDERS))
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
                _write(file, _encode(self.stores[phase], format or self.format))
                del self.stores[phase]


def _encode(store: Store, format: str) -> Iterable[bytes]:
    if format == "chrome_trace":
        header = {"version": FORMAT_VERSION, "tree": store.to_hatchet(with_timeline=False)}
        return map(str.encode, store.trace.to_chrome(header))
    tree = store.to_hatchet(with_timeline=store.trace.room is not None)
    if format == "hatchet_msgpack":
        return [optional_module("msgpack", "MessagePack").packb(tree)]
    with deep_recursion():
        return [json.dumps(tree).encode()]


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """A tree of Python's calls takes two levels of JSON for each, on top of the caller's own."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(4 * limit)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _write(path: str, pieces: Iterable[bytes]) -> None:
    """An earlier profile of that name stays whole until the new one is."""
    partial = f"{path}.{os.getpid()}.partial"
    try:
        with open(partial, "wb") as file:
            file.writelines(pieces)
        os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
