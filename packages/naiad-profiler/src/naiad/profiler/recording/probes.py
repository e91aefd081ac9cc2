"""Puts the profiler between the dispatcher and a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from naiad.backends import DriverBase
from naiad.compiler import CompiledKernel
from naiad.profiler import _native
from naiad.profiler.hooks import LaunchHook
from naiad.profiler.instrumentation.launching import Launcher
from naiad.profiler.recording.devices import CPU, SIMULATOR, device_of
from naiad.profiler.recording.hub import hub
from naiad.profiler.recording.kernels import Chain, Kernel
from naiad.profiler.recording.session import Site
from naiad.profiler.scopes import COMPUTE_METADATA_SCOPE_NAME
from naiad.runtime.launching.calls import HOST, Call, Choice
from naiad.tools import plugins

_PLAIN = int, float, str, list, tuple

Grid = tuple[int, int, int]
#: Launches with more arguments, and gives the site if a profile is active.
Run = Callable[[Sequence[tuple[int, int, int]]], Any]


@dataclass
class Probed:
    probe: _native.Probe
    #: The code that the probe launches.
    loaded: object

    @property
    def entry(self) -> object:
        return self.probe.entry


def probe(choice: Choice, call: Call, on: DriverBase) -> Choice:
    compiled = choice.kernel
    device = device_of(on, call.device)
    kernel = Kernel(compiled, device)
    wrapper: Callable[[Grid, Run], object] | None = None
    if getattr(compiled.metadata, "hidden_arguments", 0):
        wrapper = Launcher(kernel)
    if device.type == SIMULATOR and not compiled.is_interpreted:
        wrapper = partial(_count, kernel, wrapper)
    code = getattr(choice.loaded, "address", 0) if device.type == CPU else 0
    native = _native.Probe(
        choice.entry,
        number=kernel.number,
        kernel=kernel,
        wrapper=wrapper,
        device=HOST if on.takes_host_memory else device.number,
        is_timed=device.type == CPU,
        numbers=kernel.costs.numbers if kernel.costs else (),
        pointers=kernel.costs.pointers if kernel.costs else (),
        code=code,
        code_bytes=kernel.code_bytes if code else 0,
    )
    announce = _labeller(compiled) if hub.is_labelling else None
    return choice._replace(
        loaded=Probed(native, choice.loaded), entry=native.entry, announce=announce
    )


def _labeller(compiled: CompiledKernel) -> Callable[[Grid, tuple[Any, ...]], None] | None:
    """Only a kernel that has `launch_metadata` enters Python for the hook "triton"."""
    describe = getattr(compiled.src.fn, "launch_metadata", None)
    if describe is None:
        return None
    name, metadata, parameters = compiled.name, compiled.metadata, list(compiled.src.signature)
    asks = LaunchHook().asks

    def label(grid: Grid, values: tuple[Any, ...]) -> None:
        if not asks(name):
            return
        outer = _native.swap_state(COMPUTE_METADATA_SCOPE_NAME)
        try:
            found = describe(grid, metadata, dict(zip(parameters, values)))
            # Other hooks read the same metadata, so it may hold anything.
            metrics = {
                key: value
                for key, value in found.items()
                if key != "name" and (isinstance(value, _PLAIN) or hasattr(value, "tolist"))
            }
            note = hub.note(metrics)
        finally:
            _native.swap_state(outer)
        _native.label_launch(str(found.get("name", name)), note)

    return label


@cache
def _simulator_reports() -> Any:
    return plugins.load("sim.record", "profiling a simulated kernel")


def _count(kernel: Kernel, inner: Callable[[Grid, Run], Any] | None, grid: Grid, run: Run) -> None:
    """Take the simulator's counts for each line. Its time says nothing about a GPU's."""
    with _simulator_reports()() as reports:
        found = inner(grid, run) if inner else run(())
    if found is None:
        return
    lines: dict[Chain, dict[str, int]] = {}
    for report in reports:
        for (file, line), counts in report.by_line.items():
            metrics = {f"{name} (count)": value for name, value in counts._asdict().items()}
            lines[((file, line, kernel.name),)] = metrics
    site = Site(*found)
    with hub.lock:
        for session, store in hub.recipients(site.epoch):
            if not session.instruments:
                store.add_lines(session.path_of(site, kernel), lines)
