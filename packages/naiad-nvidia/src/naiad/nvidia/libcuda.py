"""NVIDIA's driver library, found at run time. The tests compare this module with `cuda.h`."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from enum import IntEnum
from functools import cache
from typing import Any

from naiad import knobs
from naiad.backends import BackendError, gpu

#: The first driver with kernels that belong to no context.
OLDEST_DRIVER = 12000

_INT_OUT, _HANDLE_OUT = POINTER(c_int), POINTER(c_void_p)

#: The parameters of each function. A suffix is the version that `cuda.h` gives the plain name.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cuCtxGetDevice": (_INT_OUT,),
    "cuCtxPopCurrent_v2": (_HANDLE_OUT,),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxSynchronize": (),
    "cuDeviceGet": (_INT_OUT, c_int),
    "cuDeviceGetAttribute": (_INT_OUT, c_int, c_int),
    "cuDeviceGetCount": (_INT_OUT,),
    "cuDevicePrimaryCtxRetain": (_HANDLE_OUT, c_int),
    "cuDriverGetVersion": (_INT_OUT,),
    "cuEventCreate": (_HANDLE_OUT, c_uint),
    "cuEventDestroy_v2": (c_void_p,),
    "cuEventElapsedTime_v2": (POINTER(c_float), c_void_p, c_void_p),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuInit": (c_uint,),
    "cuKernelGetFunction": (_HANDLE_OUT, c_void_p),
    "cuKernelSetAttribute": (c_int, c_int, c_void_p, c_int),
    "cuLaunchKernelEx": (c_void_p, c_void_p, c_void_p, c_void_p),
    "cuLibraryGetKernel": (_HANDLE_OUT, c_void_p, c_char_p),
    "cuLibraryLoadData": (_HANDLE_OUT, c_char_p, *(c_void_p, c_void_p, c_uint) * 2),
    "cuLibraryUnload": (c_void_p,),
    "cuMemAlloc_v2": (POINTER(c_uint64), c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemcpyAsync": (c_uint64, c_uint64, c_size_t, c_void_p),
    "cuMemsetD32Async": (c_uint64, c_uint, c_size_t, c_void_p),
    "cuOccupancyMaxActiveBlocksPerMultiprocessor": (_INT_OUT, c_void_p, c_int, c_size_t),
    "cuPointerGetAttribute": (c_void_p, c_int, c_uint64),
    "cuStreamIsCapturing": (c_void_p, _INT_OUT),
    "cuStreamSynchronize": (c_void_p,),
    "cuTensorMapEncodeTiled": (c_void_p, c_int, c_uint, *[c_void_p] * 5, *[c_int] * 4),
}
#: Drivers before 12.8 have only the first version, whose parameters are the same.
_EARLIER = {"cuEventElapsedTime_v2": "cuEventElapsedTime"}


class Status(IntEnum):
    """`CUDA_ERROR_*`."""

    NOT_INITIALIZED = 3
    INVALID_IMAGE = 200
    NO_BINARY_FOR_GPU = 209
    ILLEGAL_ADDRESS = 700
    ASSERT = 710
    MISALIGNED_ADDRESS = 716
    LAUNCH_FAILED = 719


class DeviceAttribute(IntEnum):
    """`CU_DEVICE_ATTRIBUTE_*`."""

    MAX_GRID_DIM_X = 5
    MAX_GRID_DIM_Y = 6
    MAX_GRID_DIM_Z = 7
    MAX_SHARED_MEMORY_PER_BLOCK = 8
    WARP_SIZE = 10
    MAX_REGISTERS_PER_BLOCK = 12
    CLOCK_RATE = 13
    MULTIPROCESSOR_COUNT = 16
    MEMORY_CLOCK_RATE = 36
    GLOBAL_MEMORY_BUS_WIDTH = 37
    L2_CACHE_SIZE = 38
    MAX_THREADS_PER_MULTIPROCESSOR = 39
    COMPUTE_CAPABILITY_MAJOR = 75
    COMPUTE_CAPABILITY_MINOR = 76
    MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97


class FunctionAttribute(IntEnum):
    """`CU_FUNC_ATTRIBUTE_*`."""

    MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


class MapElement(IntEnum):
    """`CU_TENSOR_MAP_DATA_TYPE_*`. PTX numbers the last two differently."""

    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    INT32 = 3
    UINT64 = 4
    INT64 = 5
    FLOAT16 = 6
    FLOAT32 = 7
    FLOAT64 = 8
    BFLOAT16 = 9

    @classmethod
    def of(cls, type: str) -> MapElement:
        """For an IR type such as "bf16"."""
        kind = type.rstrip("0123456789")
        names = {"u": "UINT", "i": "INT", "f": "FLOAT", "bf": "BFLOAT"}
        return cls[names[kind] + type.removeprefix(kind)]


#: `CU_TENSOR_MAP_SWIZZLE_*`, by the bytes that it spans.
MAP_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}

_EARLIER_KERNEL = (
    "an earlier kernel failed, and the process cannot use the GPU again. CUDA_LAUNCH_BLOCKING=1 "
    "shows which one, and NAIAD_SIMULATE=sm_80 on host tensors shows its line"
)
_WRONG_BINARY = (
    "the cubin does not suit this GPU or driver. Check the target and TRITON_OVERRIDE_ARCH, and "
    "that ptxas is not from a later major release of CUDA than the driver (TRITON_PTXAS_PATH)"
)
_ADVICE: dict[int, str] = {
    Status.NOT_INITIALIZED: "CUDA does not survive a fork; start child processes with 'spawn'",
    Status.INVALID_IMAGE: _WRONG_BINARY,
    Status.NO_BINARY_FOR_GPU: _WRONG_BINARY,
    Status.ILLEGAL_ADDRESS: _EARLIER_KERNEL,
    Status.ASSERT: _EARLIER_KERNEL,
    Status.MISALIGNED_ADDRESS: _EARLIER_KERNEL,
    Status.LAUNCH_FAILED: _EARLIER_KERNEL,
}


class CudaError(gpu.DriverError):
    """The CUDA driver refused a call. `status` is its `CUresult`."""


class Library(gpu.Library):
    """Functions go by their names without a version."""

    names = gpu.SharedFunctions(
        count_devices="cuDeviceGetCount",
        allocate="cuMemAlloc",
        free="cuMemFree",
        fill_words="cuMemsetD32Async",
        create_event="cuEventCreate",
        destroy_event="cuEventDestroy",
        record_event="cuEventRecord",
        elapsed_time="cuEventElapsedTime",
        is_capturing="cuStreamIsCapturing",
        wait_for_stream="cuStreamSynchronize",
        wait_for_device="cuCtxSynchronize",
        pointer_attribute="cuPointerGetAttribute",
        unload="cuLibraryUnload",
    )
    error_type, advice = CudaError, _ADVICE

    def __init__(self, path: str) -> None:
        try:
            library = ctypes.CDLL(path)
        except OSError as reason:
            raise gpu.NoDeviceError(
                f"cannot load NVIDIA's driver ({reason}); install it, or set TRITON_LIBCUDA_PATH "
                "to the folder of libcuda.so.1"
            ) from None
        functions = {}
        for symbol, parameters in PROTOTYPES.items():
            for candidate in (_EARLIER.get(symbol, symbol), symbol):
                if function := getattr(library, candidate, None):
                    function.argtypes = parameters
                    functions[symbol.partition("_")[0]] = function
        super().__init__(functions)
        version = self.get("cuDriverGetVersion")
        if version < OLDEST_DRIVER:
            raise BackendError(
                f"NVIDIA's driver is for CUDA {version // 1000}.{version % 1000 // 10}, and naiad "
                f"needs {OLDEST_DRIVER // 1000}.0 or later; upgrade the driver"
            )
        self.initialise("cuInit", 0)

    def describe(self, status: int) -> tuple[bytes | None, bytes | None]:
        name, meaning = c_char_p(), c_char_p()
        self.attempt("cuGetErrorName", status, name)
        self.attempt("cuGetErrorString", status, meaning)
        return name.value, meaning.value


@cache
def _load(path: str) -> Library:
    return Library(path)


def load() -> Library:
    """The library that `knobs.nvidia.libcuda_path` names or holds, else the system's."""
    given = knobs.nvidia.libcuda_path
    if given and os.path.isdir(given):
        paths = [os.path.join(given, name) for name in ("libcuda.so.1", "libcuda.so")]
        given = next(filter(os.path.exists, paths), paths[0])
    return _load(given or "libcuda.so.1")
