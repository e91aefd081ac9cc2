"""A stand-in for libcuda, built from NVIDIA's cuda.h, whose kernels run on the simulator."""

import ctypes
import os
import re
import shlex
import shutil
import struct
import subprocess
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from naiad import sim
from naiad.ir.errors import DeviceAssertionError
from naiad.knobs.tools import find_in_cuda

ILLEGAL_ADDRESS, ASSERT = 700, 710
MILLISECONDS_AN_INSTRUCTION = 1 / 1024
#: By `CUtensorMapDataType`.
MAP_ELEMENTS = ("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16")


def compile_with_cuda_h(*arguments):
    header = find_in_cuda("include/cuda.h")
    assert header, "the tests need cuda.h: pip install nvidia-cuda-runtime"
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    flags = ["-std=c++17", "-Wall", "-Werror", "-isystem", Path(header).parent]
    subprocess.run([*compiler, *flags, *arguments], check=True)


def build(folder):
    # Only what cuda.h declares is exported, and each copy of the file has its own state.
    script = folder / "exports"
    script.write_text("{ global: cu*; stand_in_*; local: *; };")
    library = folder / "libcuda.so.1"
    flags = ["-shared", "-fPIC", f"-Wl,--version-script={script}"]
    compile_with_cuda_h(*flags, Path(__file__).with_name("libcuda.cpp"), "-o", library)
    return library


class KernelInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char * 256),
        ("capability", c_int),
        ("only_this_chip", c_int),
        ("threads", c_int),
        ("parameter_bytes", c_int),
        ("parameter_count", c_int),
        ("offsets", c_int * 256),
        ("sizes", c_int * 256),
    )


class Run(ctypes.Structure):
    _fields_ = (
        ("kernel", c_int),
        ("cooperative", c_int),
        ("overlaps", c_int),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("context", c_void_p),
        ("parameters", c_void_p),
        ("range_count", c_int),
        ("ranges", POINTER(c_uint64)),
    )


class Tiling(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("element", "rank", "swizzle", "fills_with_nan")),
        ("address", c_void_p),
        ("sizes", POINTER(c_uint64)),
        ("strides", POINTER(c_uint64)),
        ("box", POINTER(c_uint)),
    )


def ptx_in(cubin):
    """The PTX that `ptxas` keeps beside line information in the cubin at an address, or None."""
    if ctypes.string_at(cubin, 4) != b"\x7fELF":
        return None
    table, size, count, names = struct.unpack("<40xQ10xHHH", ctypes.string_at(cubin, 64))
    headers = [ctypes.string_at(cubin + table + index * size, 40) for index in range(count)]
    sections = [struct.unpack("<I20xQQ", header) for header in headers]
    for name, offset, length in sections:
        if ctypes.string_at(cubin + sections[names][1] + name).startswith(b".nv_debug_ptx_txt"):
            return ctypes.string_at(cubin + offset, length).replace(b"\0", b"\n").decode()
    return None


class Machine:
    """A new machine. Each of `devices` is a capability and its most shared memory, in KiB."""

    def __init__(self, library, folder, devices, memory=1 << 20, version=0):
        self.folder = folder
        self.cuda = ctypes.CDLL(shutil.copy(library, folder))
        self.cuda.stand_in_violations.restype = ctypes.c_char_p
        #: The launches that have run, and the simulator's errors.
        self.launches, self.faults = [], []
        #: The sizes of each tensor map that was encoded.
        self.maps = []
        self._kernels = [None]
        self._callbacks = (
            ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(KernelInfo))(self._describe),
            ctypes.CFUNCTYPE(c_int, POINTER(Run), POINTER(c_double))(self._run),
            ctypes.CFUNCTYPE(None, POINTER(Tiling), c_void_p)(self._encode),
        )
        self.cuda.stand_in_connect(*self._callbacks, version)
        for capability, shared in devices:
            self.cuda.stand_in_add_device(capability, shared << 10, c_size_t(memory))

    def _describe(self, cubin, pointer):
        ptx, info = ptx_in(cubin), pointer.contents
        if ptx is None:
            return 0
        module = sim.load_ptx(ptx)
        kernel = module.kernel()
        capability, suffix = re.fullmatch(r"sm_(\d+)(a?)", module.target).groups()
        info.capability, info.only_this_chip = int(capability), bool(suffix)
        info.name, info.threads = kernel.name.encode(), kernel.limits.block[0]
        info.parameter_bytes, info.parameter_count = kernel.parameter_bytes, len(kernel.parameters)
        for index, parameter in enumerate(kernel.parameters):
            info.offsets[index], info.sizes[index] = parameter.offset, parameter.size
        self._kernels.append(kernel)
        return len(self._kernels) - 1

    def _encode(self, pointer, target):
        tiling = pointer.contents
        rank, element = tiling.rank, MAP_ELEMENTS[tiling.element]
        axes = tiling.sizes[:rank], tiling.strides[: rank - 1], tiling.box[:rank]
        options = {"swizzle": tiling.swizzle, "nan_fill": bool(tiling.fills_with_nan)}
        ctypes.memmove(target, sim.tensor_map(tiling.address, element, *axes, **options), 128)
        self.maps.append(axes[0])

    def _run(self, pointer, milliseconds):
        run = pointer.contents
        kernel, words = self._kernels[run.kernel], run.ranges[: 2 * run.range_count]
        try:
            report = kernel.launch(
                list(run.grid),
                list(run.block),
                ctypes.string_at(run.parameters, kernel.parameter_bytes),
                [sim.MemoryRange(*words[i : i + 2], "memory") for i in range(0, len(words), 2)],
                shared_bytes=run.shared_bytes,
                cooperative=bool(run.cooperative),
                strict_loads=True,
            )
        except Exception as error:  # noqa: BLE001 - C cannot pass it on
            self.faults.append(error)
            return ASSERT if isinstance(error, DeviceAssertionError) else ILLEGAL_ADDRESS
        milliseconds[0] = report.total.instructions * MILLISECONDS_AN_INSTRUCTION
        facts = {name: getattr(run, name) for name in ("cooperative", "overlaps", "context")}
        self.launches.append(
            SimpleNamespace(stream=run.stream or 0, milliseconds=milliseconds[0], **facts)
        )
        return 0

    def call(self, name, *arguments):
        """Integers are passed as 64 bits, which serves narrower parameters too."""
        wide = (c_uint64(each) if isinstance(each, int) else each for each in arguments)
        status = getattr(self.cuda, name)(*wide)
        assert status == 0, (name, status, self.faults)

    def get(self, name, *arguments):
        result = c_uint64()
        self.call(name, byref(result), *arguments)
        return result.value

    def primary_context(self, device):
        return self.get("cuDevicePrimaryCtxRetain", self.get("cuDeviceGet", device))

    @contextmanager
    def current(self, context):
        self.call("cuCtxPushCurrent_v2", context)
        try:
            yield context
        finally:
            assert self.get("cuCtxPopCurrent_v2") == context

    def new_context(self, device):
        self.get("cuCtxCreate_v4", None, 0, self.get("cuDeviceGet", device))
        return self.get("cuCtxPopCurrent_v2")

    def new_stream(self, device=0):
        with self.current(self.primary_context(device)):
            return self.get("cuStreamCreate", 1)

    @contextmanager
    def capture(self, stream):
        """Gives a function that replays the graph."""
        graph = c_void_p()

        def replay():
            self.call("cuGraphLaunch", self.get("cuGraphInstantiateWithFlags", graph, 0), stream)
            self.call("cuStreamSynchronize", stream)

        self.call("cuStreamBeginCapture_v2", stream, 0)
        yield replay
        self.call("cuStreamEndCapture", stream, byref(graph))

    def pin(self, address, size):
        with self.current(self.primary_context(0)):
            self.call("cuMemHostRegister_v2", address, size, 0)

    def array(self, values, dtype=np.int32, device=0):
        return DeviceArray(self, np.array(values, dtype), device)


class DeviceArray:
    """Memory that the host cannot touch."""

    def __init__(self, machine, values, device):
        self._machine, self._like = machine, values
        self._context = machine.primary_context(device)
        with machine.current(self._context):
            self.address = machine.get("cuMemAlloc_v2", values.nbytes)
        self._copy(self.address, values.ctypes.data)
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": values.shape,
            "typestr": values.dtype.str,
        }

    def _copy(self, target, source):
        with self._machine.current(self._context):
            self._machine.call("cuMemcpyAsync", target, source, self._like.nbytes, None)
            self._machine.call("cuStreamSynchronize", None)

    def read(self):
        """The values after the work on the null stream, and on no other."""
        values = np.empty_like(self._like)
        self._copy(values.ctypes.data, self.address)
        return values.tolist()
