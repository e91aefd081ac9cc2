"""The devices that a profile names."""

from __future__ import annotations

from typing import Any, NamedTuple

from naiad.backends import DriverBase

CPU, SIMULATOR = "CPU", "SIMULATOR"

_PROPERTIES = {
    "num_sms": "multiprocessor_count",
    "clock_rate": "sm_clock_rate",
    "memory_clock_rate": "mem_clock_rate",
    "bus_width": "mem_bus_width",
}


class Device(NamedTuple):
    #: "CPU", "CUDA", "HIP" or "SIMULATOR".
    type: str
    number: int
    driver: DriverBase

    def __str__(self) -> str:
        return self.type if self.driver.takes_host_memory else f"{self.type} {self.number}"

    def describe(self) -> dict[str, Any]:
        """As Proton does. Clocks are in kHz, and the CPU's multiprocessors are its threads."""
        known = self.driver.get_device_properties(self.number)
        described = {name: known[key] for name, key in _PROPERTIES.items() if key in known}
        return {"arch": str(self.driver.get_target(self.number).arch), **described}


def device_of(on: DriverBase, number: int) -> Device:
    backend = on.get_target(number).backend
    is_simulated = on.takes_host_memory and backend in ("cuda", "hip")
    return Device(SIMULATOR if is_simulated else backend.upper(), number, on)
