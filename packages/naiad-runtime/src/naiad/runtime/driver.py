"""Chooses the driver that runs a launch."""

from __future__ import annotations

import warnings
from functools import cache

from naiad import knobs
from naiad.backends import BackendError, DriverBase, GPUTarget, backends
from naiad.knobs.descriptors import note_change
from naiad.runtime.launching.calls import HOST


@cache
def _instance(cls: type[DriverBase]) -> DriverBase:
    return cls()


def _find_gpu() -> DriverBase | None:
    for name, plugin in backends.items():
        try:
            if not plugin.driver.takes_host_memory and plugin.driver.is_active():
                return _instance(plugin.driver)
        except Exception as error:  # noqa: BLE001  One broken backend must not stop the others.
            reason = f"{type(error).__name__}: {error}"
            message = f"the backend {name!r} failed to look for its device: {reason}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
    return None


class DriverConfig:
    def __init__(self) -> None:
        self._active: DriverBase | None = None
        self._default: DriverBase | None = None
        self._gpu: DriverBase | None = None
        #: Rises whenever another driver is made active.
        self.generation = 0

    @property
    def default(self) -> DriverBase:
        """The simulator if NAIAD_SIMULATE is set, else a GPU's driver, else the CPU's."""
        return _instance(backends["sim"].driver) if knobs.runtime.simulate else self._hardware()

    def _hardware(self) -> DriverBase:
        if self._default is None:
            self._default = _find_gpu() or _instance(backends["cpu"].driver)
        return self._default

    @property
    def active(self) -> DriverBase:
        """The driver that decides where no tensor does."""
        return self._active or self.default

    def set_active(self, driver: DriverBase | None) -> None:
        self._active = driver
        self.generation += 1
        note_change()

    def reset_active(self) -> None:
        self.set_active(None)

    @property
    def host(self) -> DriverBase:
        """The driver for tensors in host memory. Finding it loads no GPU's backend."""
        if self._active and self._active.takes_host_memory:
            return self._active
        return _instance(backends["sim" if knobs.runtime.simulate else "cpu"].driver)

    @property
    def gpu(self) -> DriverBase:
        """The driver for tensors in a GPU's memory."""
        if self._active and not self._active.takes_host_memory:
            return self._active
        if self._gpu is None:
            self._gpu = _find_gpu()
        if self._gpu:
            return self._gpu
        raise BackendError(
            "a tensor is on a GPU, but no installed backend finds one; "
            "install the package naiad-nvidia or naiad-amd, and the vendor's driver"
        )

    def for_place(self, place: int) -> DriverBase:
        return self.host if place == HOST else self.gpu

    def for_target(self, target: GPUTarget) -> DriverBase:
        """A driver that can run code for `target`."""
        is_chosen = self._active or knobs.runtime.simulate
        if is_chosen and self.active.get_current_target().backend == target.backend:
            return self.active
        cls = backends.for_target(target.backend).driver
        if not cls.is_active():
            raise BackendError(f"this machine has no device that runs {target.backend} code")
        return _instance(cls)


driver = DriverConfig()
