"""A stand-in for libamdhip64, whose kernels run on the simulator.

The methods that are named as HIP's functions answer its calls. Work runs as late as it may, when
its stream is waited for, and only then can the host touch device memory.
"""

import ctypes
import itertools
import math
import mmap
import shutil
import threading
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from naiad import sim
from naiad.sim.amdgpu.chips import CHIPS

from .code_objects import CodeObject, image_at

MILLISECONDS_AN_INSTRUCTION = 1 / 1024
COMPUTE_UNITS, THREADS_EACH = 2, 2048

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = c_void_p, c_size_t, c_int


class Refusal(Exception):
    """Holds the name of a status."""


def require(condition, status="hipErrorInvalidValue"):
    if not condition:
        raise Refusal(status)


@dataclass
class Stream:
    device: int
    #: Each entry is a function and the handles and addresses that it needs.
    queue: list = field(default_factory=list)
    graph: list | None = None


class Thread(threading.local):
    device = 0
    last_error = 0
    is_relaxed = False


class Machine:
    """A new machine with one GPU for each name in `chips`."""

    def __init__(self, library, folder, chips, memory=1 << 30):
        self.chips, self.free = chips, [memory] * len(chips)
        self.thread = Thread()
        self.modules, self.events, self.allocations = {}, {}, {}
        self.streams = {(0, device): Stream(device) for device in range(len(chips))}
        #: The launches that have run, the simulator's errors, and what HIP would let pass although
        #: its outcome is undefined.
        self.launches, self.faults, self.violations = [], [], []
        self.flushed_bytes = self._clock = 0
        self._sources, self._pages = {}, []
        self._handles, self._lock = itertools.count(0x1000, 0x10), threading.RLock()
        # Each copy of the file has its own state. It stays loaded, and under HIP's own name later
        # tests would take it for the machine's.
        copy = shutil.copy(library, folder / "stand_in.so")
        (folder / library.name).symlink_to(copy)
        self.library = ctypes.CDLL(copy)
        self.library.stand_in_constant.restype = c_int64
        self._callback = ctypes.CFUNCTYPE(c_int, c_char_p, POINTER(c_int64), c_int)(self._answer)
        self.library.stand_in_connect(self._callback)

    def constant(self, name):
        return self.library.stand_in_constant(name.encode())

    def note_source(self, _module, _function, _name, files, _hash):
        """A hook for the start of a load. The simulator needs the code object's LLVM IR."""
        paths = {Path(path).suffix: Path(path) for path in files.values()}
        self._sources[paths[".hsaco"].read_bytes()] = paths[".llir"].read_text(encoding="utf-8")

    def _answer(self, name, words, count):
        with self._lock:
            try:
                return getattr(self, name.decode())(*words[:count]) or 0
            except Refusal as refusal:
                self.thread.last_error = self.constant(refusal.args[0])
            except Exception as error:  # noqa: BLE001 - C cannot pass it on
                self.violations.append(error)
                self.thread.last_error = self.constant("hipErrorUnknown")
            return self.thread.last_error

    def _new(self, table, item, out=None):
        table[handle := next(self._handles)] = item
        if out:
            c_void_p.from_address(out).value = handle
        return handle

    def _known(self, table, handle):
        require(handle in table, "hipErrorInvalidHandle")
        return table[handle]

    # Errors and devices.

    def hipGetLastError(self):
        status, self.thread.last_error = self.thread.last_error, 0
        return status

    def hipGetDeviceCount(self, out):
        c_int.from_address(out).value = len(self.chips)
        require(self.chips, "hipErrorNoDevice")

    def hipGetDevice(self, out):
        c_int.from_address(out).value = self.thread.device

    def hipSetDevice(self, device):
        self._chip(device)
        self.thread.device = device

    def _chip(self, device):
        require(0 <= device < len(self.chips), "hipErrorInvalidDevice")
        return CHIPS[self.chips[device]]

    def hipGetDevicePropertiesR0600(self, out, device):
        modes = ":sramecc+:xnack-" if self._chip(device).lanes == 64 else ""
        properties = bytearray(self.constant("properties"))
        for at, text in (
            (0, "AMD gfx000"),
            (self.constant("gcnArchName"), self.chips[device] + modes),
        ):
            properties[at : at + len(text)] = text.encode()
        ctypes.memmove(out, bytes(properties), len(properties))

    def hipDeviceGetAttribute(self, out, which, device):
        chip = self._chip(device)
        named = {
            "hipDeviceAttributeClockRate": 2100000,
            "hipDeviceAttributeL2CacheSize": 4 << 20,
            "hipDeviceAttributeMaxGridDimX": 2**31 - 1,
            "hipDeviceAttributeMaxGridDimY": 65536,
            "hipDeviceAttributeMaxGridDimZ": 65536,
            "hipDeviceAttributeMaxThreadsPerMultiProcessor": THREADS_EACH,
            "hipDeviceAttributeMemoryBusWidth": 8192,
            "hipDeviceAttributeMemoryClockRate": 1300000,
            "hipDeviceAttributeMultiprocessorCount": COMPUTE_UNITS,
            "hipDeviceAttributeMaxRegistersPerBlock": 65536,
            "hipDeviceAttributeMaxSharedMemoryPerBlock": chip.shared_kib << 10,
            "hipDeviceAttributeWarpSize": chip.lanes,
        }
        values = {self.constant(name): value for name, value in named.items()}
        require(which in values)
        c_int.from_address(out).value = values[which]

    # Streams, graphs and events.

    def new_stream(self, device=0):
        return self._new(self.streams, Stream(device))

    def _stream(self, handle):
        require(not self.faults, "hipErrorIllegalAddress")
        return self._known(self.streams, handle or (0, self.thread.device))

    def _enqueue(self, handle, work, *needs):
        stream = self._stream(handle)
        (stream.queue if stream.graph is None else stream.graph).append((work, needs))

    def _is_needed(self, test):
        queued = (needs for stream in self.streams.values() for _, needs in stream.queue)
        return any(map(test, itertools.chain.from_iterable(queued)))

    def _refuse_during_capture(self):
        """In the global mode, which PyTorch uses, a call that may wait ruins every capture."""
        if any(stream.graph is not None for stream in self.streams.values()):
            self.violations.append("a capture was ruined")
            raise Refusal("hipErrorStreamCaptureUnsupported")

    def _finish(self, stream):
        self._refuse_during_capture()
        self._set_access(mmap.PROT_READ | mmap.PROT_WRITE)
        try:
            while stream.queue and not self.faults:
                stream.queue.pop(0)[0]()
        finally:
            self._set_access(0)
        require(not self.faults, "hipErrorIllegalAddress")

    def _set_access(self, access):
        for address, (size, device) in self.allocations.items():
            if device is not None:
                _protect(address, size, access)

    def hipStreamSynchronize(self, handle):
        self._finish(self._stream(handle))

    def hipDeviceSynchronize(self):
        for stream in self.streams.values():
            if stream.device == self.thread.device:
                self._finish(stream)

    def hipStreamIsCapturing(self, handle, out):
        is_active = self._stream(handle).graph is not None
        status = "hipStreamCaptureStatusActive" if is_active else "hipStreamCaptureStatusNone"
        c_int.from_address(out).value = self.constant(status)

    def hipThreadExchangeStreamCaptureMode(self, address):
        names = "hipStreamCaptureModeGlobal", "hipStreamCaptureModeRelaxed"
        modes, mode = [*map(self.constant, names)], c_int.from_address(address)
        self.thread.is_relaxed, mode.value = modes.index(mode.value), modes[self.thread.is_relaxed]

    @contextmanager
    def capture(self, handle):
        """Gives a function that queues the graph."""
        stream = self.streams[handle]
        stream.graph = graph = []
        yield lambda: stream.queue.extend(graph)
        stream.graph = None

    def hipEventCreateWithFlags(self, out, flags):
        require(flags == 0)
        self._new(self.events, SimpleNamespace(device=self.thread.device, time=None), out)

    def hipEventDestroy(self, handle):
        self._known(self.events, handle)
        del self.events[handle]

    def hipEventRecord(self, handle, stream):
        event = self._known(self.events, handle)
        require(event.device == self._stream(stream).device, "hipErrorInvalidHandle")
        event.time = None
        self._enqueue(stream, lambda: setattr(event, "time", self._clock))

    def hipEventElapsedTime(self, out, *handles):
        start, end = (self._known(self.events, handle).time for handle in handles)
        require(None not in (start, end), "hipErrorNotReady")
        c_float.from_address(out).value = end - start

    # Memory.

    def _allocate(self, size, device):
        # The pages are never unmapped, so an address is never used again.
        self._pages.append(pages := mmap.mmap(-1, size, mmap.MAP_PRIVATE))
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        self.allocations[address] = size, device
        self._set_access(0)
        return address

    def _owner(self, address, size=1):
        """The start of the allocation that holds a range, if one does."""
        for start, (length, _) in self.allocations.items():
            if start <= address <= start + length - size:
                return start
        return None

    def hipMalloc(self, out, size):
        self._refuse_during_capture()
        require(size <= self.free[self.thread.device], "hipErrorOutOfMemory")
        self.free[self.thread.device] -= size
        c_void_p.from_address(out).value = self._allocate(size, self.thread.device)

    def hipHostMalloc(self, out, size, flags):
        if not self.thread.is_relaxed:
            self._refuse_during_capture()
        if flags != self.constant("hipHostMallocCoherent"):
            self.violations.append("atomics need coherent host memory")
        c_void_p.from_address(out).value = self._allocate(size, None)

    def hipFree(self, address):
        require(address in self.allocations)
        self._refuse_during_capture()
        if self._is_needed(lambda used: self._owner(used) == address):
            self.violations.append("memory was freed while work on it was queued")
        size, device = self.allocations.pop(address)
        self.free[device] += size

    def hipPointerGetAttribute(self, out, which, address):
        require(self._owner(address))
        if which == self.constant("HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL"):
            c_int.from_address(out).value = self.allocations[self._owner(address)][1] or 0
        else:
            require(which == self.constant("HIP_POINTER_ATTRIBUTE_DEVICE_POINTER"))
            c_void_p.from_address(out).value = address

    def hipMemcpyAsync(self, target, source, size, kind, stream):
        require(kind == self.constant("hipMemcpyDefault"))
        require(all(self._owner(end, size) or not self._owner(end) for end in (target, source)))
        self._enqueue(stream, lambda: ctypes.memmove(target, source, size), target, source)

    def hipMemsetD32Async(self, target, value, count, stream):
        require(value == 0 and target % 4 == 0 and self._owner(target, 4 * count))

        def fill():
            # Fresh pages read as zero, and no test writes far into them.
            ctypes.memset(target, 0, min(4 * count, 1 << 20))
            self.flushed_bytes = 4 * count
            self._clock += 1000  # So slow that timing it cannot go unnoticed.

        self._enqueue(stream, fill, target)

    # Modules and launches. A module's handle plus one is that of its function.

    def hipModuleLoadData(self, out, address):
        image = image_at(address)
        require(image, "hipErrorInvalidImage")
        code, chip = CodeObject(image, self._sources[image]), self._chip(self.thread.device)
        require(code.chip == chip.name, "hipErrorNoBinaryForGpu")
        assert code.lanes == chip.lanes
        self._new(self.modules, (code, self.thread.device), out)

    def hipModuleUnload(self, module):
        self._known(self.modules, module)
        self._refuse_during_capture()
        if self._is_needed(lambda used: used == module):
            self.violations.append("a module was unloaded while its kernel was queued")
        del self.modules[module]

    def hipModuleGetFunction(self, out, module, name):
        code, _ = self._known(self.modules, module)
        require(ctypes.string_at(name).decode() == code.name, "hipErrorNotFound")
        c_void_p.from_address(out).value = module + 1

    def _resident(self, device, threads, shared):
        return min(THREADS_EACH // threads, (self._chip(device).shared_kib << 10) // max(shared, 1))

    def hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(self, out, function, *needs):
        _, device = self._known(self.modules, function - 1)
        c_int.from_address(out).value = self._resident(device, *needs)

    def hipModuleLaunchCooperativeKernel(self, *request):
        self._launch(True, *request)

    def hipModuleLaunchKernel(self, *request):
        require(not request[-1])
        self._launch(False, *request[:-1])

    def _launch(self, cooperative, function, *request):
        grid, block, (shared, stream, values) = request[:3], request[3:6], request[6:]
        code, device = self._known(self.modules, function - 1)
        require(
            device == self.thread.device == self._stream(stream).device, "hipErrorInvalidDevice"
        )
        totals = [programs * threads for programs, threads in zip(grid, block, strict=True)]
        require(all(0 < each < 2**32 for each in totals), "hipErrorInvalidConfiguration")
        require(math.prod(block) <= code.most_threads, "hipErrorLaunchFailure")
        resident = COMPUTE_UNITS * self._resident(device, math.prod(block), shared)
        require(resident)
        require(not cooperative or math.prod(grid) <= resident, "hipErrorCooperativeLaunchTooLarge")
        parameters = code.pack(values)

        def run():
            if function - 1 not in self.modules:
                self.violations.append("a kernel ran after its module was unloaded")
            memory = [
                sim.MemoryRange(address, size, "memory")
                for address, (size, owner) in self.allocations.items()
                if owner in (None, device)
            ]
            options = {"shared_bytes": shared, "cooperative": cooperative, "strict_loads": True}
            try:
                report = code.kernel.launch(grid, block, parameters, memory, **options)
            except Exception as error:  # noqa: BLE001 - A GPU reports only that it failed.
                self.faults.append(error)
                return
            self._clock += (time := report.total.instructions * MILLISECONDS_AN_INSTRUCTION)
            facts = {"stream": stream, "cooperative": cooperative, "milliseconds": time}
            self.launches.append(SimpleNamespace(**facts))

        self._enqueue(stream, run, function - 1)

    def pinned(self, values):
        array = np.ctypeslib.as_array(
            (c_int * len(values)).from_address(self._allocate(4096, None))
        )
        array[:] = values
        return array

    def array(self, values, dtype=np.int32, device=0):
        return DeviceArray(self, np.array(values, dtype), device)


class DeviceArray:
    """Memory that the host cannot touch."""

    def __init__(self, machine, values, device):
        self._machine, self._like = machine, values
        self._stream = machine.streams[0, device]
        self.address = machine._allocate(values.nbytes, device)
        self._copy(self.address, values.ctypes.data)
        self.__cuda_array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": values.shape,
            "typestr": values.dtype.str,
        }

    def _copy(self, target, source):
        self._stream.queue.append((lambda: ctypes.memmove(target, source, self._like.nbytes), ()))
        self._machine._finish(self._stream)

    def read(self):
        """The values after the work on the null stream, and on no other."""
        values = np.empty_like(self._like)
        self._copy(values.ctypes.data, self.address)
        return values.tolist()
