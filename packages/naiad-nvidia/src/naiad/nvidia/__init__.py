"""The NVIDIA backend: compiles to cubins, and launches them through the CUDA driver."""

from naiad.backends import Plugin
from naiad.nvidia.compiler import CUDABackend, CUDAOptions
from naiad.nvidia.driver import CudaDriver

__all__ = ["CUDABackend", "CUDAOptions", "CudaDriver", "plugin"]

plugin = Plugin(interface_version=1, compiler=CUDABackend, driver=CudaDriver)
