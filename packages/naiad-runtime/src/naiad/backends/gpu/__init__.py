"""What the drivers of GPUs share. CUDA's and HIP's libraries differ in little but their names."""

from naiad.backends.gpu.devices import Devices
from naiad.backends.gpu.driver import GpuDriver
from naiad.backends.gpu.library import DriverError, Library, NoDeviceError, SharedFunctions
from naiad.backends.gpu.loading import LaunchFacts, LoadedBinary, RetiredCode

__all__ = [
    "Devices",
    "DriverError",
    "GpuDriver",
    "LaunchFacts",
    "Library",
    "LoadedBinary",
    "NoDeviceError",
    "RetiredCode",
    "SharedFunctions",
]
