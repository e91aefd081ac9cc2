"""The peaks of this machine's devices, which are measured once and kept in the kernel cache.

They are `{"flops": {bits: flops a second}, "bandwidth": {bytes: bytes a second}}`. The bandwidth
is given for several sizes of data, since what fits in a cache moves faster.
"""

from __future__ import annotations

import platform
from collections.abc import Iterable, Mapping
from typing import Any

from naiad import knobs
from naiad.backends import BackendError
from naiad.profiler.recording.devices import CPU, Device, device_of
from naiad.runtime.cache import digest, load_entry, store_entry
from naiad.runtime.driver import driver

Peaks = dict[str, dict[str, float]]

_VERSION = 1
_IDENTITY = ("arch", "num_sms", "clock_rate", "memory_clock_rate", "bus_width")


def _key(type: str, described: Mapping[str, Any]) -> str:
    # Machines may share a cache.
    return digest("peaks", _VERSION, platform.node(), type, *map(described.get, _IDENTITY))


def stored(type: str, described: Mapping[str, Any]) -> Peaks | None:
    entry = load_entry(_key(type, described), "peaks")
    return entry.record if entry else None


def _device_here(type: str, number: int, described: Mapping[str, Any]) -> Device | None:
    """The device of this machine that a profile describes, if there is one."""
    if knobs.runtime.simulate:
        return None
    try:
        device = device_of(driver.host if type == CPU else driver.gpu, number)
    except (BackendError, RuntimeError, ValueError):
        return None
    return device if _key(device.type, device.describe()) == _key(type, described) else None


def measured(
    type: str, number: int, described: Mapping[str, Any], widths: Iterable[int], anew: bool = False
) -> Peaks | None:
    """The peaks for operands of `widths` bits, if this machine has a device like that."""
    device = _device_here(type, number, described)
    if device is None:
        return None
    from naiad.profiler.recording import stress

    known = (not anew and stored(type, described)) or {"flops": {}, "bandwidth": {}}
    missing = sorted({32, *widths} - set(map(int, known["flops"])))
    if missing:
        known["flops"] |= {str(width): stress.flops(device, width) for width in missing}
        known["bandwidth"] = known["bandwidth"] or stress.bandwidths(device)
        store_entry(_key(type, described), "peaks", known, {})
    return known
