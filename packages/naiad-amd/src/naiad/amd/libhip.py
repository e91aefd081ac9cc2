"""AMD's runtime library, found at run time. The tests compare this module with HIP's headers."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

from naiad import knobs
from naiad.backends import BackendError, gpu
from naiad.backends.gpu.finding import copies_in, loaded_copies

#: More than `hipDeviceProp_t` takes in any release.
PROPERTY_BYTES = 4096

#: Arguments: `hipMemcpyDefault`, `hipHostMallocCoherent` and `hipStreamCaptureModeRelaxed`.
COPY_BY_ADDRESS, COHERENT, RELAXED_CAPTURE = 4, 0x40000000, 2

_FILE = "libamdhip64.so"
_INT_OUT, _HANDLE_OUT = POINTER(c_int), POINTER(c_void_p)
_LAUNCH = (c_void_p, *[c_uint] * 7, c_void_p, c_void_p)

#: The parameters of each function that gives a status.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "hipDeviceGetAttribute": (_INT_OUT, c_int, c_int),
    "hipDeviceSynchronize": (),
    "hipEventCreateWithFlags": (_HANDLE_OUT, c_uint),
    "hipEventDestroy": (c_void_p,),
    "hipEventElapsedTime": (POINTER(c_float), c_void_p, c_void_p),
    "hipEventRecord": (c_void_p, c_void_p),
    "hipFree": (c_void_p,),
    "hipGetDevice": (_INT_OUT,),
    "hipGetDeviceCount": (_INT_OUT,),
    "hipGetDevicePropertiesR0600": (c_void_p, c_int),
    "hipGetLastError": (),
    "hipHostMalloc": (_HANDLE_OUT, c_size_t, c_uint),
    "hipMalloc": (_HANDLE_OUT, c_size_t),
    "hipMemcpyAsync": (c_void_p, c_void_p, c_size_t, c_int, c_void_p),
    "hipMemsetD32Async": (c_void_p, c_int, c_size_t, c_void_p),
    "hipModuleGetFunction": (_HANDLE_OUT, c_void_p, c_char_p),
    "hipModuleLaunchCooperativeKernel": _LAUNCH,
    "hipModuleLaunchKernel": (*_LAUNCH, c_void_p),
    "hipModuleLoadData": (_HANDLE_OUT, c_char_p),
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor": (_INT_OUT, c_void_p, c_int, c_size_t),
    "hipModuleUnload": (c_void_p,),
    "hipPointerGetAttribute": (c_void_p, c_int, c_void_p),
    "hipSetDevice": (c_int,),
    "hipStreamIsCapturing": (c_void_p, _INT_OUT),
    "hipStreamSynchronize": (c_void_p,),
    "hipThreadExchangeStreamCaptureMode": (_INT_OUT,),
}


class Status(IntEnum):
    """`hipError*`."""

    INVALID_IMAGE = 200
    NO_BINARY_FOR_GPU = 209
    SHARED_OBJECT_INIT_FAILED = 303
    ILLEGAL_ADDRESS = 700
    LAUNCH_FAILURE = 719


class DeviceAttribute(IntEnum):
    """`hipDeviceAttribute*`."""

    CLOCK_RATE = 5
    L2_CACHE_SIZE = 19
    MAX_GRID_DIM_X = 29
    MAX_GRID_DIM_Y = 30
    MAX_GRID_DIM_Z = 31
    MAX_THREADS_PER_MULTI_PROCESSOR = 57
    MEMORY_BUS_WIDTH = 59
    MEMORY_CLOCK_RATE = 60
    MULTIPROCESSOR_COUNT = 63
    MAX_REGISTERS_PER_BLOCK = 71
    MAX_SHARED_MEMORY_PER_BLOCK = 74
    WARP_SIZE = 87


_EARLIER_KERNEL = (
    "an earlier kernel failed, and the process cannot use the GPU again. HIP_LAUNCH_BLOCKING=1 "
    "shows which one, and NAIAD_SIMULATE=gfx942 on host tensors shows its line"
)
_WRONG_BINARY = "the code object does not suit this GPU. Check the target and TRITON_OVERRIDE_ARCH"
_ADVICE: dict[int, str] = {
    Status.INVALID_IMAGE: _WRONG_BINARY,
    Status.NO_BINARY_FOR_GPU: _WRONG_BINARY,
    Status.SHARED_OBJECT_INIT_FAILED: _WRONG_BINARY,
    Status.ILLEGAL_ADDRESS: _EARLIER_KERNEL,
    Status.LAUNCH_FAILURE: _EARLIER_KERNEL,
}


class HipError(gpu.DriverError):
    """HIP refused a call. `status` is its `hipError_t`."""


class Library(gpu.Library):
    names = gpu.SharedFunctions(
        count_devices="hipGetDeviceCount",
        allocate="hipMalloc",
        free="hipFree",
        fill_words="hipMemsetD32Async",
        create_event="hipEventCreateWithFlags",
        destroy_event="hipEventDestroy",
        record_event="hipEventRecord",
        elapsed_time="hipEventElapsedTime",
        is_capturing="hipStreamIsCapturing",
        wait_for_stream="hipStreamSynchronize",
        wait_for_device="hipDeviceSynchronize",
        pointer_attribute="hipPointerGetAttribute",
        unload="hipModuleUnload",
    )
    error_type, advice = HipError, _ADVICE

    def __init__(self, path: str) -> None:
        try:
            library = ctypes.CDLL(path)
        except OSError as reason:
            raise gpu.NoDeviceError(
                f"cannot load HIP ({reason}); install ROCm or its PyTorch, or set "
                f"TRITON_LIBHIP_PATH to the path of {_FILE}"
            ) from None
        functions = {name: getattr(library, name) for name in PROTOTYPES if hasattr(library, name)}
        for name, function in functions.items():
            function.argtypes = PROTOTYPES[name]
        super().__init__(functions)
        if "hipGetDeviceCount" in functions:
            self._wordings = library.hipGetErrorName, library.hipGetErrorString
            for function in self._wordings:
                function.restype = c_char_p
            # Any call starts HIP. Unlike `hipInit`, this one says so if there is no GPU.
            self.initialise("hipGetDeviceCount", c_int())
        if missing := [name for name in PROTOTYPES if name not in functions]:
            raise BackendError(f"{path} lacks {missing[0]}; naiad needs HIP from ROCm 6.0 or later")

    def attempt(self, name: str, *arguments: object) -> int:
        if status := super().attempt(name, *arguments):
            self._forget_error()
        return status

    def describe(self, status: int) -> tuple[bytes | None, bytes | None]:
        self._forget_error()  # The launcher's calls do not pass through `attempt`.
        name, meaning = (function(status) for function in self._wordings)
        return name, meaning

    def _forget_error(self) -> None:
        """HIP keeps a thread's last error, which PyTorch would blame on its own next launch."""
        super().attempt("hipGetLastError")

    def architecture(self, device: int) -> str:
        """Such as "gfx942". It stands in a structure whose other fields are of no use here."""
        properties = ctypes.create_string_buffer(PROPERTY_BYTES)
        self.call("hipGetDevicePropertiesR0600", properties, device)
        if not (names := re.findall(rb"(gfx[0-9a-f]{3,4})[:\0]", properties.raw)):
            raise BackendError(f"HIP names no architecture for GPU {device}")
        return str(names[-1].decode())


def _candidates() -> Iterator[Path]:
    """Streams and memory belong to one copy of the library, so it must be the one PyTorch uses."""
    yield from loaded_copies(_FILE)
    for package in ("torch", "_rocm_sdk_core"):
        found = importlib.util.find_spec(package)
        for folder in (found and found.submodule_search_locations) or ():
            yield from copies_in(Path(folder, "lib"), _FILE)
    for root in (os.environ.get("HIP_PATH"), os.environ.get("ROCM_PATH"), "/opt/rocm"):
        yield from copies_in(Path(root, "lib"), _FILE) if root else ()
    # A distribution's package has no file without a version.
    for folder in ("/usr/lib/x86_64-linux-gnu", "/usr/lib64"):
        yield from copies_in(folder, _FILE)


@cache
def _load(given: str | None) -> Library:
    if given and os.path.isdir(given):
        given = str(next(iter(copies_in(given, _FILE)), Path(given, _FILE)))
    return Library(given or str(next(_candidates(), _FILE)))


def load() -> Library:
    """The library that `knobs.amd.libhip_path` names or holds, else PyTorch's, else the system's."""
    return _load(knobs.amd.libhip_path)
