"""Finds the vendors' tracing libraries, and runs the native collectors on them."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import partial
from pathlib import Path

from naiad import knobs
from naiad.backends.gpu.finding import copies_in, loaded_copies
from naiad.knobs.tools import find_in_cuda
from naiad.profiler import _native
from naiad.profiler.errors import ProfilerError
from naiad.profiler.mode import BaseMode, PCSampling
from naiad.profiler.recording.devices import Device, device_of
from naiad.runtime.driver import driver

#: The type of device that each backend is for.
BACKENDS = {
    "cpu": "CPU",
    "simulator": "SIMULATOR",
    "cupti": "CUDA",
    "rocprofiler": "HIP",
    "roctracer": "HIP",
}

_HIP = "libamdhip64.so"
_LEAST_BUFFER_BYTES = 4096
_LEAST_PERIOD, _MOST_PERIOD = 5, 31


def default_backend() -> str:
    active = driver.active
    kind = device_of(active, active.get_current_device()).type
    return next((name for name in BACKENDS if BACKENDS[name] == kind), "cpu")


def _find_cupti() -> str:
    name = "libcupti.so"
    if folder := knobs.proton.cupti_lib_dir:
        for path in copies_in(folder, name):
            return str(path)
        raise ProfilerError(f"TRITON_CUPTI_LIB_PATH is {folder}, which has no {name}")
    files = (
        f"{folder}/{name}.{n}"
        for n in (13, 12)
        for folder in ("lib", "lib64", "extras/CUPTI/lib64")
    )
    wheels = (p for each in sys.path for p in copies_in(f"{each}/nvidia/cuda_cupti/lib", name))
    for found in filter(None, (*loaded_copies(name), *map(find_in_cuda, files), *wheels)):
        return str(found)
    raise ProfilerError(
        "profiling an NVIDIA GPU needs CUPTI: install the package nvidia-cuda-cupti, or name its "
        "folder in TRITON_CUPTI_LIB_PATH"
    )


def _find_for_amd() -> list[str]:
    """roctracer, and the HIP that the driver has loaded."""
    given, name = knobs.amd.libhip_path, "libroctracer64.so"
    hips = (
        copies_in(given, _HIP) if given and os.path.isdir(given) else [Path(given)] if given else []
    )
    rocm = os.path.join(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib")
    for hip in [*hips, *loaded_copies(_HIP)][:1]:
        for path in (
            *copies_in(hip.parent, name),
            *loaded_copies(name),
            *copies_in(rocm, name),
        ):
            return [str(path), str(hip)]
    raise ProfilerError(f"profiling an AMD GPU needs {name}, beside {_HIP} or in ROCM_PATH")


def _address_of(libraries: list[ctypes.CDLL], name: str) -> int:
    for library in libraries:
        if hasattr(library, name):
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    raise ProfilerError(f"{libraries[0]._name} is too old: it has no {name}")


def _period(mode: BaseMode | None) -> int:
    """CUPTI samples every power of two of cycles. This gives the nearest exponent, or 0."""
    if not isinstance(mode, PCSampling):
        return 0
    return min(max((mode.interval**2).bit_length() // 2, _LEAST_PERIOD), _MOST_PERIOD)


class Vendor:
    """A collector that is running. A process has at most one."""

    def __init__(self, backend: str, mode: BaseMode | None) -> None:
        self.type, self._period = BACKENDS[backend], _period(mode)
        self._driver = driver.gpu
        if device_of(self._driver, 0).type != self.type:
            raise ProfilerError(f"the backend {backend} is for another kind of GPU than this one")
        settings = knobs.proton
        if settings.profile_buffer_size < _LEAST_BUFFER_BYTES:
            raise ValueError(f"TRITON_PROFILE_BUFFER_SIZE must be at least {_LEAST_BUFFER_BYTES}")
        if self.type == "CUDA":
            self._collector, paths = _native.cupti, [_find_cupti()]
            if settings.enable_nvtx:
                # NVTX reads this at its first call, and does nothing without it.
                os.environ.setdefault("NVTX_INJECTION64_PATH", paths[0])
        elif settings.enable_hw_trace:
            raise ProfilerError("TRITON_ENABLE_HW_TRACE is for NVIDIA's GPUs only")
        else:
            self._collector, paths = _native.roctracer, _find_for_amd()
        try:
            self._collector.start(
                partial(_address_of, list(map(ctypes.CDLL, paths))),
                settings.profile_buffer_size,
                settings.enable_nvtx,
                settings.enable_hw_trace,
                self._period,
            )
        except (OSError, RuntimeError) as error:
            raise ProfilerError(str(error)) from None

    def check_serves(self, backend: str, mode: BaseMode | None) -> None:
        if (BACKENDS[backend], _period(mode)) != (self.type, self._period):
            raise ProfilerError(
                "Cannot add a session with the same profiler but a different mode than existing "
                "sessions: a GPU is either timed or sampled at one interval, so finalize those first"
            )

    def device(self, number: int) -> Device:
        return Device(self.type, number, self._driver)

    def flush(self) -> None:
        """Wait for the kernels on the devices that have had a launch, and take their records."""
        bits = self._collector.take_devices()
        try:
            for number in range(bits.bit_length()):
                if bits >> number & 1:
                    self._driver.synchronize(number)
        finally:
            self._collector.flush()

    def take_losses(self) -> dict[str, int]:
        return self._collector.take_losses()

    def stop(self) -> None:
        self._collector.stop()
