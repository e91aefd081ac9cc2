"""What benchmarks and the autotuner need of a GPU: a clock, and copies of its memory."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from naiad.backends.gpu.devices import Devices
from naiad.backends.gpu.library import DriverError, Status
from naiad.ir.errors import NaiadError

_CALLS_IN_FLIGHT = 256


def time_calls(
    devices: Devices, call: Callable[[], object], count: int, prepare: Callable[[], object]
) -> list[float]:
    """The milliseconds between events around each call, which starts with cold caches.

    The flush also keeps the GPU busy while the host queues the call, so the host is not timed.
    """
    library, names, device = devices.library, devices.library.names, devices.current()
    _refuse_capture(devices, device)
    stream = devices.stream(device)
    flush_words = devices.bytes_that_flush(device) // 4
    durations: list[float] = []
    with devices.context(device), ExitStack() as cleanup:

        def new_event() -> int:
            event: int = library.get(names.create_event, 0)
            cleanup.callback(library.attempt, names.destroy_event, event)
            return event

        events = [(new_event(), new_event()) for _ in range(min(count, _CALLS_IN_FLIGHT))]
        # On a full device, a timing with a warm cache is better than none.
        if events and (flush := _allocate(devices, 4 * flush_words)):
            cleanup.callback(_free, devices, device, stream, flush)
        while batch := events[: count - len(durations)]:
            for start, end in batch:
                prepare()
                if flush:
                    library.call(names.fill_words, flush, 0, flush_words, stream)
                library.call(names.record_event, start, stream)
                call()
                library.call(names.record_event, end, stream)
            devices.wait(stream)
            durations += (library.get(names.elapsed_time, start, end) for start, end in batch)
    return durations


@contextmanager
def borrow_memory(devices: Devices, size: int, device: int) -> Iterator[int]:
    _refuse_capture(devices, device)
    library, names = devices.library, devices.library.names
    stream, words = devices.stream(device), size // 4 + 1
    with devices.context(device):
        address = library.get(names.allocate, 4 * words)
    try:
        with devices.context(device):
            library.call(names.fill_words, address, 0, words, stream)
            devices.wait(stream)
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
        devices = self._devices
        with devices.context(self._device):
            devices.start_copy(target, source, self._size, self._stream)
            if self._on_host is not None:  # Python may free the buffer at any time.
                devices.wait(self._stream)


def _refuse_capture(devices: Devices, device: int) -> None:
    if devices.is_capturing(device):
        raise NaiadError(
            "kernels cannot be timed or autotuned while a graph is being captured; "
            "launch them once before the capture begins"
        )


def _allocate(devices: Devices, size: int) -> int:
    """Device memory, or 0 if there is no room."""
    try:
        return int(devices.library.get(devices.library.names.allocate, size))
    except DriverError as error:
        if error.status != Status.OUT_OF_MEMORY:
            raise
        return 0


def _free(devices: Devices, device: int, stream: int, address: int) -> None:
    """A failure here comes from an earlier kernel, whose own error must not be hidden."""
    library, names = devices.library, devices.library.names
    with devices.context(device):
        library.attempt(names.wait_for_stream, stream)
        library.attempt(names.free, address)
