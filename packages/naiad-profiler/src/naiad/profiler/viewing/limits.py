"""How long a frame's work would take at the peaks of its device."""

from __future__ import annotations

from typing import Any, NamedTuple

from naiad.profiler import specs
from naiad.profiler.metrics import BYTES, COUNT, FLOPS, WIDTHS
from naiad.profiler.recording import peaks
from naiad.profiler.recording.devices import CPU, SIMULATOR
from naiad.profiler.viewing.profile import Frame, Profile, is_number


class Roof(NamedTuple):
    #: Flops a second by the operands' bits, and bytes a second by the size of the data.
    flops: dict[int, float]
    bandwidth: dict[int, float]
    is_measured: bool

    def bandwidth_for(self, size: float) -> float:
        """The best of the sizes from the next smaller one up."""
        floor = max((each for each in self.bandwidth if each <= size), default=0)
        return max(rate for each, rate in self.bandwidth.items() if each >= floor)


class Least(NamedTuple):
    """The seconds that the arithmetic needs, and that the memory does."""

    compute: float
    memory: float


def own(frame: Frame, name: str) -> float:
    value = frame.metrics.get(name)
    return value if is_number(value) and value > 0 else 0  # type: ignore[operator, return-value]


def flops_by_width(frame: Frame, device_type: str) -> dict[int, float]:
    """Flops of no stated width count as those that such a device is mostly used for."""
    stated = {width: own(frame, f"{FLOPS}{width}") for width in WIDTHS}
    stated = {width: flops for width, flops in stated.items() if flops}
    return stated or {32 if device_type == CPU else 16: own(frame, FLOPS)}


def measure_peaks(profile: Profile, anew: bool = False) -> None:
    """Give the profile the peaks that it lacks, if this machine has such devices."""
    for kind, numbered in profile.devices.items():
        used = (flops_by_width(frame, kind).items() for frame in profile.root.walk())
        widths = {width for pairs in used for width, flops in pairs if flops}
        for number, described in numbered.items():
            known = described.get("peaks", {}).get("flops")
            if not anew and known and widths <= set(map(int, known)):
                continue
            can_measure = profile.is_own and kind != SIMULATOR and number.isdecimal()
            if can_measure and (
                found := peaks.measured(kind, int(number), described, widths, anew)
            ):
                described["peaks"] = found


def _roof(kind: str, described: dict[str, Any]) -> Roof | None:
    if found := described.get("peaks"):
        flops, bandwidth = (
            {int(key): rate for key, rate in found[name].items()} for name in ("flops", "bandwidth")
        )
        return Roof(flops, bandwidth, True)
    try:
        arch, sms, clock = described["arch"], described["num_sms"], described["clock_rate"]
        flops = {width: specs.max_flops(kind, arch, width, sms, clock) for width in WIDTHS}
        rate = specs.max_bps(kind, arch, described["bus_width"], described["memory_clock_rate"])
    except (KeyError, TypeError, ValueError):
        return None
    return Roof(flops, {0: rate}, False) if min(rate, *flops.values()) > 0 else None


class Limits:
    def __init__(self, profile: Profile) -> None:
        self.roofs = {
            (kind, number): roof
            for kind, numbered in profile.devices.items()
            for number, described in numbered.items()
            if (roof := _roof(kind, described))
        }
        #: A scope's device is that of the first kernel in it.
        self.devices: dict[Frame, tuple[str, str] | None] = {}
        #: Of each frame's own work, and in all with what is below it.
        self.own: dict[Frame, Least] = {}
        self.total: dict[Frame, float] = {}
        for frame in reversed(list(profile.root.walk())):
            below = filter(None, map(self.devices.get, frame.children))
            device = self.devices[frame] = frame.device or next(below, None)
            if device in self.roofs:
                self.own[frame] = self._least(frame, device)
            parts = (self.total[child] for child in frame.children)
            self.total[frame] = max(self.own.get(frame, [0])) + sum(parts)

    def _least(self, frame: Frame, device: tuple[str, str]) -> Least:
        roof, moved = self.roofs[device], own(frame, BYTES)
        best = max(roof.flops.values())
        work = flops_by_width(frame, device[0]).items()
        compute = sum(flops / roof.flops.get(width, best) for width, flops in work)
        return Least(
            compute, moved / roof.bandwidth_for(moved / max(frame.totals.get(COUNT, 1), 1))
        )
