"""Launches of kernels that print or assert, whose log lies in host memory that the GPU can write.

Such a launch waits for its kernel, so that it can print the lines and raise the error. That is not
possible in a graph. What its replays write is read by the kernel's next launch outside one, by the
driver's `synchronize`, and when the process ends.
"""

from __future__ import annotations

import atexit
import ctypes
import threading
import weakref
from collections.abc import Sequence

from naiad.amd._launcher import Launcher
from naiad.amd.devices import Devices
from naiad.amd.libhip import COHERENT, RELAXED_CAPTURE
from naiad.backends.device_log import LOG_BYTES, DeviceLog, Message
from naiad.runtime._dispatch import PythonEntry


class Logs:
    """The logs of one device. Their memory is used again, since freeing it would ruin a capture."""

    def __init__(self, devices: Devices, device: int) -> None:
        self.devices, self.device = devices, device
        self.spare: list[int] = []
        self._in_graphs: list[_KernelLog] = []

    def allocate(self) -> int:
        if self.spare:
            return self.spare.pop()
        hip, mode = self.devices.hip, ctypes.c_int(RELAXED_CAPTURE)
        hip.call("hipThreadExchangeStreamCaptureMode", mode)
        try:
            return int(hip.get("hipHostMalloc", LOG_BYTES, COHERENT))
        finally:
            hip.attempt("hipThreadExchangeStreamCaptureMode", mode)

    def keep(self, log: _KernelLog) -> None:
        if not self._in_graphs:
            atexit.register(self.drain)
        self._in_graphs.append(log)

    def drain(self) -> None:
        for log in self._in_graphs:
            with log.lock:
                log.drain()


class LoggingLauncher:
    def __init__(self, launcher: Launcher, messages: Sequence[Message], logs: Logs) -> None:
        self._launcher = launcher
        self._entry = PythonEntry(_KernelLog(launcher, messages, logs).launch)

    @property
    def captured(self) -> bool:
        return self._launcher.captured

    @property
    def entry(self) -> object:
        return self._entry.entry


class _KernelLog:
    def __init__(self, launcher: Launcher, messages: Sequence[Message], logs: Logs) -> None:
        self._launcher, self._logs = launcher, logs
        self._address = logs.allocate()
        self._log = DeviceLog(messages, (ctypes.c_char * LOG_BYTES).from_address(self._address))
        weakref.finalize(self, logs.spare.append, self._address)
        #: Held from a launch until its log is read.
        self.lock = threading.Lock()

    def launch(
        self,
        arguments: Sequence[tuple[int, int, int]],
        grid: tuple[int, int, int],
        _device: int,
        stream: int | None,
    ) -> None:
        devices, device = self._logs.devices, self._logs.device
        stream = devices.stream(device) if stream is None else stream
        with self.lock:
            was_captured = self._launcher.captured
            self._launcher.launch(
                [*(bits for bits, _, _ in arguments), self._address], grid, stream
            )
            if not self._launcher.captured:
                with devices.context(device):
                    devices.wait(stream)
                self._log.drain()
            elif not was_captured:
                self._logs.keep(self)
            elif not devices.is_capturing(device, stream):
                self.drain()

    def drain(self) -> None:
        """A graph may be running on any stream."""
        devices = self._logs.devices
        with devices.context(self._logs.device):
            devices.hip.call("hipDeviceSynchronize")
        self._log.drain()
