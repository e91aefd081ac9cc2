"""The running half of the backend. It loads nothing of CUDA until it is asked for a device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from naiad import knobs
from naiad.backends import GPUTarget, LoadedKernel
from naiad.backends.gpu import GpuDriver
from naiad.nvidia import libcuda
from naiad.nvidia.architectures import WARP_SIZE
from naiad.nvidia.devices import Devices
from naiad.nvidia.libcuda import DeviceAttribute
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


class CudaDriver(GpuDriver):
    _devices: Devices

    def __init__(self) -> None:
        super().__init__(Devices(libcuda.load()))
        self._loader = Loader(self._devices)

    @classmethod
    def is_active(cls) -> bool:
        return cls.finds_device(Devices.platform, libcuda.load, knobs.nvidia.libcuda_path)

    def get_target(self, device: int) -> GPUTarget:
        return GPUTarget("cuda", self._devices.capability(device), WARP_SIZE)

    def get_device_properties(self, device: int) -> dict[str, Any]:
        return {name: self._devices.attribute(device, key) for name, key in _PROPERTIES.items()}

    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> LoadedKernel:
        return self._loader.load(binary, metadata, device)
