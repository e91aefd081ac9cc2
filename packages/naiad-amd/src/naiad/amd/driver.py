"""The running half of the backend. It loads nothing of HIP until it is asked for a device."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from naiad import knobs
from naiad.amd import libhip
from naiad.amd._launcher import Launcher
from naiad.amd.devices import Devices
from naiad.amd.libhip import DeviceAttribute
from naiad.amd.logs import LoggingLauncher, Logs
from naiad.backends import GPUTarget, LoadedKernel
from naiad.backends.gpu import GpuDriver, LaunchFacts, LoadedBinary, RetiredCode
from naiad.runtime.errors import OutOfResources

_PROPERTIES = {
    "max_shared_mem": DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK,
    "max_num_regs": DeviceAttribute.MAX_REGISTERS_PER_BLOCK,
    "max_threads_per_sm": DeviceAttribute.MAX_THREADS_PER_MULTI_PROCESSOR,
    "multiprocessor_count": DeviceAttribute.MULTIPROCESSOR_COUNT,
    "warpSize": DeviceAttribute.WARP_SIZE,
    "sm_clock_rate": DeviceAttribute.CLOCK_RATE,
    "mem_clock_rate": DeviceAttribute.MEMORY_CLOCK_RATE,
    "mem_bus_width": DeviceAttribute.MEMORY_BUS_WIDTH,
}
_GRID_LIMITS = (
    DeviceAttribute.MAX_GRID_DIM_X,
    DeviceAttribute.MAX_GRID_DIM_Y,
    DeviceAttribute.MAX_GRID_DIM_Z,
)
#: The hardware counts the threads of an axis, and not its programs, in 32 bits.
_MAX_GRID_THREADS = 2**32 - 1


class HIPDriver(GpuDriver):
    _devices: Devices

    def __init__(self) -> None:
        super().__init__(devices := Devices(libhip.load()))
        self._retired = RetiredCode(devices)
        self._logs = [Logs(devices, device) for device in range(devices.count)]

    @classmethod
    def is_active(cls) -> bool:
        return cls.finds_device(Devices.platform, libhip.load, knobs.amd.libhip_path)

    def get_target(self, device: int) -> GPUTarget:
        lanes = self._devices.attribute(device, DeviceAttribute.WARP_SIZE)
        return GPUTarget("hip", self._devices.architecture(device), lanes)

    def get_device_properties(self, device: int) -> dict[str, Any]:
        numbers = {name: self._devices.attribute(device, key) for name, key in _PROPERTIES.items()}
        return {**numbers, "arch": self._devices.architecture(device)}

    def synchronize(self, device: int) -> None:
        super().synchronize(device)
        self._logs[device].drain()

    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> LoadedKernel:
        devices, hip = self._devices, self._devices.hip
        limit = devices.attribute(device, DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK)
        if metadata["shared"] > limit:
            raise OutOfResources(metadata["shared"], limit, "shared memory")
        with devices.context(device):
            self._retired.unload(device)
            module = hip.get("hipModuleLoadData", binary)
            try:
                function = hip.get("hipModuleGetFunction", module, metadata["entry"].encode())
                launcher = self._launcher(function, metadata, device)
            except BaseException:
                hip.attempt("hipModuleUnload", module)
                raise
        loaded = LoadedBinary(launcher, module, function, metadata["n_regs"], metadata["n_spills"])
        return self._retired.watch(loaded, device)

    def _launcher(
        self, function: int, metadata: Mapping[str, Any], device: int
    ) -> Launcher | LoggingLauncher:
        devices, messages = self._devices, metadata["messages"]
        threads, shared = metadata["num_warps"] * metadata["warp_size"], metadata["shared"]
        x, y, z = (devices.attribute(device, axis) for axis in _GRID_LIMITS)
        limits = min(x, _MAX_GRID_THREADS // threads), y, z
        resident = partial(self._resident_programs, device, function, threads, shared)
        launcher = Launcher(
            devices.connection,
            function=function,
            device=device,
            threads=threads,
            shared_bytes=shared,
            parameter_count=len(metadata["argument_types"]) + bool(messages),
            grid_limits=limits,
            cooperative=bool(metadata["launch_cooperative_grid"]),
            refuse=LaunchFacts(devices, metadata["name"], limits, resident).refuse,
        )
        return LoggingLauncher(launcher, messages, self._logs[device]) if messages else launcher

    def _resident_programs(self, device: int, *kernel: int) -> int:
        devices = self._devices
        with devices.context(device):
            each = devices.hip.get("hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", *kernel)
        return int(each) * devices.attribute(device, DeviceAttribute.MULTIPROCESSOR_COUNT)
