"""What benchmarks and the autotuner need of a GPU: a clock, and copies of its memory."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from naiad.ir.errors import NaiadError
from naiad.nvidia.devices import Devices
from naiad.nvidia.libcuda import CudaError, DeviceAttribute, Status

#: Overwriting this many times the L2 cache empties it, and keeps the GPU busy while the host
#: queues the next call, so that the host's time is not measured.
_FLUSHED_CACHES = 5
_CALLS_IN_FLIGHT = 256


def time_calls(
    devices: Devices, call: Callable[[], object], count: int, prepare: Callable[[], object]
) -> list[float]:
    """The milliseconds between events around each call, which starts with a cold L2 cache."""
    cuda, device = devices.cuda, devices.current()
    _refuse_capture(devices, device)
    stream = devices.stream(device)
    flush_words = _FLUSHED_CACHES * devices.attribute(device, DeviceAttribute.L2_CACHE_SIZE) // 4
    durations: list[float] = []
    with devices.context(device), ExitStack() as cleanup:

        def new_event() -> int:
            event: int = cuda.get("cuEventCreate", 0)
            cleanup.callback(cuda.attempt, "cuEventDestroy", event)
            return event

        events = [(new_event(), new_event()) for _ in range(min(count, _CALLS_IN_FLIGHT))]
        # On a full device, a timing with a warm cache is better than none.
        if events and (flush := _allocate(devices, 4 * flush_words)):
            cleanup.callback(_free, devices, device, stream, flush)
        while batch := events[: count - len(durations)]:
            for start, end in batch:
                prepare()
                if flush:
                    cuda.call("cuMemsetD32Async", flush, 0, flush_words, stream)
                cuda.call("cuEventRecord", start, stream)
                call()
                cuda.call("cuEventRecord", end, stream)
            cuda.call("cuStreamSynchronize", stream)
            durations += (cuda.get("cuEventElapsedTime", start, end) for start, end in batch)
    return durations


@contextmanager
def borrow_memory(devices: Devices, size: int, device: int) -> Iterator[int]:
    _refuse_capture(devices, device)
    stream, words = devices.stream(device), size // 4 + 1
    with devices.context(device):
        address = devices.cuda.get("cuMemAlloc", 4 * words)
    try:
        with devices.context(device):
            devices.cuda.call("cuMemsetD32Async", address, 0, words, stream)
            devices.cuda.call("cuStreamSynchronize", stream)
        yield address
    finally:
        _free(devices, device, stream, address)


class SavedMemory:
    """A copy of a range of memory: on the device if there is room, and otherwise on the host."""

    def __init__(self, devices: Devices, address: int, size: int, device: int) -> None:
        _refuse_capture(devices, device)
        self._devices, self._device = devices, device
        self._address, self._size = address, size
        self._stream = devices.stream(device)
        with devices.context(device):
            self._copy = _allocate(devices, size) if size else 0
        self._on_host = None if self._copy else ctypes.create_string_buffer(size)
        if self._on_host is None:
            weakref.finalize(self, _free, devices, device, self._stream, self._copy).atexit = False
        else:
            self._copy = ctypes.addressof(self._on_host)
        self._move(self._copy, address)

    def restore(self) -> None:
        self._move(self._address, self._copy)

    def _move(self, target: int, source: int) -> None:
        if not self._size:
            return
        cuda = self._devices.cuda
        with self._devices.context(self._device):
            cuda.call("cuMemcpyAsync", target, source, self._size, self._stream)
            if self._on_host is not None:  # Python may free the buffer at any time.
                cuda.call("cuStreamSynchronize", self._stream)


def _refuse_capture(devices: Devices, device: int) -> None:
    if devices.is_capturing(device):
        raise NaiadError(
            "kernels cannot be timed or autotuned while a CUDA graph is being captured; "
            "launch them once before the capture begins"
        )


def _allocate(devices: Devices, size: int) -> int:
    """Device memory, or 0 if there is no room."""
    try:
        return int(devices.cuda.get("cuMemAlloc", size))
    except CudaError as error:
        if error.status != Status.OUT_OF_MEMORY:
            raise
        return 0


def _free(devices: Devices, device: int, stream: int, address: int) -> None:
    """A failure here comes from an earlier kernel, whose own error must not be hidden."""
    with devices.context(device):
        devices.cuda.attempt("cuStreamSynchronize", stream)
        devices.cuda.attempt("cuMemFree", address)
