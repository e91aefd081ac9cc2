"""The machine's GPUs, and the contexts and streams that work on them goes to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_void_p

from naiad.backends import gpu
from naiad.nvidia import _launcher
from naiad.nvidia.libcuda import DeviceAttribute, Library

#: Overwriting this many times the L2 cache empties it.
_FLUSHED_CACHES = 5


class Devices(gpu.Devices):
    platform = "cuda"
    connection: _launcher.Connection

    def __init__(self, cuda: Library) -> None:
        super().__init__(cuda)
        self.cuda = cuda
        self._handles: list[int] = [cuda.get("cuDeviceGet", each) for each in range(self.count)]
        self._primary_contexts: dict[int, int] = {}
        self.connection = _launcher.Connection(
            cuda.address_of, self._primary_context, self.stream_before_torch
        )

    def handle(self, device: int) -> int:
        return self._handles[self.require(device)]

    def attribute(self, device: int, attribute: DeviceAttribute) -> int:
        value: int = self.cuda.get("cuDeviceGetAttribute", attribute, self.handle(device))
        return value

    def capability(self, device: int) -> int:
        major = self.attribute(device, DeviceAttribute.COMPUTE_CAPABILITY_MAJOR)
        return 10 * major + self.attribute(device, DeviceAttribute.COMPUTE_CAPABILITY_MINOR)

    def current_without_torch(self) -> int:
        return self._device_of_context() or 0

    def bytes_that_flush(self, device: int) -> int:
        return _FLUSHED_CACHES * self.attribute(device, DeviceAttribute.L2_CACHE_SIZE)

    def start_copy(self, target: int, source: int, size: int, stream: int) -> None:
        self.cuda.call("cuMemcpyAsync", target, source, size, stream)

    def _device_of_context(self) -> int | None:
        handle = c_int()
        if self.cuda.attempt("cuCtxGetDevice", handle):
            return None
        return self._handles.index(handle.value)

    def _primary_context(self, device: int) -> int:
        """The context that PyTorch and the CUDA runtime use. It is kept until the process ends."""
        if device not in self._primary_contexts:
            context = self.cuda.get("cuDevicePrimaryCtxRetain", self.handle(device))
            self._primary_contexts[device] = context
        return self._primary_contexts[device]

    @contextmanager
    def context(self, device: int) -> Iterator[None]:
        """Work in the thread's context if that is the device's, and else in the primary one."""
        if self._device_of_context() == device:
            yield
            return
        self.cuda.call("cuCtxPushCurrent", self._primary_context(device))
        try:
            yield
        finally:
            self.cuda.attempt("cuCtxPopCurrent", c_void_p())
