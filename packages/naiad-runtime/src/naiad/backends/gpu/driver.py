"""The part of a GPU's driver that is the same for every vendor."""

from __future__ import annotations

import ctypes
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

from naiad.backends.driver import DriverBase
from naiad.backends.gpu import tuning
from naiad.backends.gpu.devices import Devices
from naiad.backends.gpu.library import DriverError, Library, NoDeviceError, PointerAttribute, Status
from naiad.backends.registry import BackendError

_VENDORS = {"cuda": "NVIDIA", "hip": "AMD"}


@cache
def _finds_device(platform: str, load: Callable[[], Library], path: str | None) -> bool:
    """A machine with no driver or no GPU is ordinary. One whose driver is unusable is told why."""
    try:
        library = load()
        return bool(library.get(library.names.count_devices))
    except (BackendError, DriverError) as error:
        if path or not isinstance(error, NoDeviceError):
            message = f"naiad cannot use {_VENDORS[platform]} GPUs: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return False


class GpuDriver(DriverBase):
    takes_host_memory = False

    def __init__(self, devices: Devices) -> None:
        self._devices = devices

    @staticmethod
    def finds_device(platform: str, load: Callable[[], Library], path: str | None) -> bool:
        """`path` is where the user says the library is.

        On a machine with GPUs of both vendors, the tensors are those of PyTorch's build.
        """
        torch = sys.modules.get("torch")
        if torch and any(getattr(torch.version, each) for each in _VENDORS if each != platform):
            return False
        return _finds_device(platform, load, path)

    def get_current_device(self) -> int:
        return self._devices.current()

    def get_current_stream(self, device: int | None = None) -> int:
        return self._devices.stream(self.get_current_device() if device is None else device)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device())

    @contextmanager
    def on_device(self, device: int) -> Iterator[None]:
        torch = self._devices.started_torch()
        with torch.cuda.device(device) if torch else nullcontext(), self._devices.context(device):
            yield

    def device_of(self, address: int) -> int:
        ordinal = ctypes.c_int()
        if not self._ask_pointer(ordinal, PointerAttribute.DEVICE_ORDINAL, address):
            raise ValueError(f"the address {address:#x} is not in the memory of any GPU")
        return ordinal.value

    def reaches_host_memory(self, address: int) -> bool:
        mapped = ctypes.c_uint64()
        return (
            self._ask_pointer(mapped, PointerAttribute.DEVICE_POINTER, address)
            and mapped.value == address
        )

    def _ask_pointer(self, answer: Any, attribute: PointerAttribute, address: int) -> bool:
        """False if the driver does not know the address."""
        library = self._devices.library
        name = library.names.pointer_attribute
        with self._devices.context(self.get_current_device()):
            status = library.attempt(name, ctypes.byref(answer), attribute, address)
        if status and status != Status.INVALID_VALUE:
            raise library.error(status, name)
        return not status

    def time_calls(
        self, call: Callable[[], object], count: int, prepare: Callable[[], object]
    ) -> list[float]:
        return tuning.time_calls(self._devices, call, count, prepare)

    def synchronize(self, device: int) -> None:
        library = self._devices.library
        with self._devices.context(device):
            library.call(library.names.wait_for_device)

    @contextmanager
    def borrow_memory(self, size: int, device: int) -> Iterator[int]:
        with tuning.borrow_memory(self._devices, size, device) as address:
            yield address

    def copy_memory(self, target: int, source: int, size: int, device: int) -> None:
        devices = self._devices
        stream = devices.stream(device)
        with devices.context(device):
            devices.start_copy(target, source, size, stream)
            devices.wait(stream)

    def save_memory(self, address: int, size: int, device: int) -> Callable[[], object]:
        return tuning.SavedMemory(self._devices, address, size, device).restore
