"""A profile's totals for each kernel, wherever it was launched."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from naiad.profiler.metrics import BYTES, COUNT, SAMPLES, TIME
from naiad.profiler.viewing.limits import Limits, flops_by_width, own
from naiad.profiler.viewing.profile import Frame, Place, Profile

INSTRUCTIONS = "instructions (count)"


@dataclass
class KernelTotals:
    """Of a kernel, or of a scope to which the user has given flops or bytes."""

    name: str
    device: tuple[str, str]
    is_scope: bool
    totals: Counter[str] = field(default_factory=Counter)
    flops: float = 0
    moved: float = 0
    #: The seconds at the device's peaks: of arithmetic, of memory, and of the slower at each site.
    compute: float = 0
    memory: float = 0
    least: float = 0
    is_guessed: bool = False
    #: The metrics of each line, with those of the helpers that it calls.
    lines: dict[Place, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    #: The metrics of the scopes inside it, by path.
    scopes: dict[tuple[str, ...], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    @property
    def seconds(self) -> float:
        return self.totals[TIME] / 1e9

    @property
    def weight(self) -> tuple[int, ...]:
        return tuple(self.totals[name] for name in (TIME, SAMPLES, INSTRUCTIONS, COUNT))


def kernels_of(profile: Profile, limits: Limits) -> list[KernelTotals]:
    """The costliest first."""
    found: dict[tuple[str, tuple[str, str], bool], KernelTotals] = {}
    for frame in profile.root.walk():
        device = limits.devices[frame]
        flops = sum(flops_by_width(frame, device[0]).values()) if device else 0
        if device is None or not (frame.device or flops or own(frame, BYTES)):
            continue
        key = frame.name, device, frame.device is None
        kernel = found.get(key) or found.setdefault(key, KernelTotals(*key))
        kernel.totals.update(frame.totals)
        kernel.flops += flops
        kernel.moved += own(frame, BYTES)
        kernel.is_guessed |= frame.metrics.get("work") == "guessed"
        if least := limits.own.get(frame):
            kernel.compute += least.compute
            kernel.memory += least.memory
            kernel.least += max(least)
        if frame.device:
            _add_insides(kernel, frame, ())
    return sorted(found.values(), key=lambda kernel: kernel.weight, reverse=True)


def _add_insides(kernel: KernelTotals, frame: Frame, path: tuple[str, ...]) -> None:
    for child in frame.children:
        if child.device:
            continue
        if place := child.place:
            kernel.lines[place].update(child.totals)
        else:
            kernel.scopes[(*path, child.name)].update(child.totals)
        _add_insides(kernel, child, (*path, child.name))
