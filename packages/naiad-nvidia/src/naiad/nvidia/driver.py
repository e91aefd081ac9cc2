"""The running half of the backend. It loads nothing of CUDA until it is asked for a device."""

from __future__ import annotations

import ctypes
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from naiad import knobs
from naiad.backends import BackendError, DriverBase, GPUTarget, LoadedKernel
from naiad.nvidia import libcuda, tuning
from naiad.nvidia.architectures import WARP_SIZE
from naiad.nvidia.devices import Devices, torch_on_cuda
from naiad.nvidia.libcuda import CudaError, DeviceAttribute, PointerAttribute
from naiad.nvidia.loading import Loader

_PROPERTIES = {
    "max_shared_mem": DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
    "max_num_regs": DeviceAttribute.MAX_REGISTERS_PER_BLOCK,
    "max_threads_per_sm": DeviceAttribute.MAX_THREADS_PER_MULTIPROCESSOR,
    "multiprocessor_count": DeviceAttribute.MULTIPROCESSOR_COUNT,
    "warpSize": DeviceAttribute.WARP_SIZE,
    "sm_clock_rate": DeviceAttribute.CLOCK_RATE,
    "mem_clock_rate": DeviceAttribute.MEMORY_CLOCK_RATE,
    "mem_bus_width": DeviceAttribute.GLOBAL_MEMORY_BUS_WIDTH,
}


@cache
def _finds_device(path: str | None) -> bool:
    """A machine with no driver or no GPU is ordinary. One whose driver is unusable is told why."""
    try:
        return bool(libcuda.load().get("cuDeviceGetCount"))
    except (BackendError, CudaError) as error:
        if path or not isinstance(error, libcuda.NoDeviceError):
            warnings.warn(f"naiad cannot use NVIDIA GPUs: {error}", RuntimeWarning, stacklevel=1)
        return False


class CudaDriver(DriverBase):
    takes_host_memory = False

    def __init__(self) -> None:
        self._devices = Devices(libcuda.load())
        self._loader = Loader(self._devices)

    @classmethod
    def is_active(cls) -> bool:
        return _finds_device(knobs.nvidia.libcuda_path)

    def get_target(self, device: int) -> GPUTarget:
        return GPUTarget("cuda", self._devices.capability(device), WARP_SIZE)

    def get_device_properties(self, device: int) -> dict[str, Any]:
        return {name: self._devices.attribute(device, key) for name, key in _PROPERTIES.items()}

    def get_current_device(self) -> int:
        return self._devices.current()

    def get_current_stream(self, device: int | None = None) -> int:
        return self._devices.stream(self.get_current_device() if device is None else device)

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cuda", self.get_current_device())

    @contextmanager
    def on_device(self, device: int) -> Iterator[None]:
        torch = torch_on_cuda()
        with torch.cuda.device(device) if torch else nullcontext(), self._devices.context(device):
            yield

    def device_of(self, address: int) -> int:
        ordinal = ctypes.c_int()
        if not self._ask_pointer(ordinal, PointerAttribute.DEVICE_ORDINAL, address):
            raise ValueError(f"the address {address:#x} is not in the memory of any GPU")
        return ordinal.value

    def reaches_host_memory(self, address: int) -> bool:
        mapped = ctypes.c_uint64()
        is_known = self._ask_pointer(mapped, PointerAttribute.DEVICE_POINTER, address)
        return is_known and mapped.value == address

    def _ask_pointer(self, answer: Any, attribute: PointerAttribute, address: int) -> bool:
        """False if CUDA does not know the address."""
        cuda = self._devices.cuda
        with self._devices.context(self.get_current_device()):
            status = cuda.attempt("cuPointerGetAttribute", ctypes.byref(answer), attribute, address)
        if status and status != libcuda.Status.INVALID_VALUE:
            raise cuda.error(status, "cuPointerGetAttribute")
        return not status

    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> LoadedKernel:
        return self._loader.load(binary, metadata, device)

    def time_calls(
        self, call: Callable[[], object], count: int, prepare: Callable[[], object]
    ) -> list[float]:
        return tuning.time_calls(self._devices, call, count, prepare)

    def synchronize(self, device: int) -> None:
        with self._devices.context(device):
            self._devices.cuda.call("cuCtxSynchronize")

    def borrow_memory(self, size: int, device: int) -> AbstractContextManager[int]:
        return tuning.borrow_memory(self._devices, size, device)

    def copy_memory(self, target: int, source: int, size: int, device: int) -> None:
        devices = self._devices
        stream = devices.stream(device)
        with devices.context(device):
            devices.cuda.call("cuMemcpyAsync", target, source, size, stream)
            devices.cuda.call("cuStreamSynchronize", stream)

    def save_memory(self, address: int, size: int, device: int) -> Callable[[], object]:
        return tuning.SavedMemory(self._devices, address, size, device).restore
