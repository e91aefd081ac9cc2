"""The machine's AMD GPUs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from naiad.amd import _launcher
from naiad.amd.libhip import COPY_BY_ADDRESS, DeviceAttribute, Library
from naiad.backends import gpu

#: HIP reports only the L2 cache. The Infinity Cache behind it has up to this many bytes.
_LAST_CACHE_BYTES = 256 << 20


class Devices(gpu.Devices):
    platform = "hip"
    connection: _launcher.Connection

    def __init__(self, hip: Library) -> None:
        super().__init__(hip)
        self.hip = hip
        self.connection = _launcher.Connection(hip.address_of, self.stream_before_torch)
        self.architecture = cache(lambda device: hip.architecture(self.require(device)))

    def attribute(self, device: int, attribute: DeviceAttribute) -> int:
        value: int = self.hip.get("hipDeviceGetAttribute", attribute, self.require(device))
        return value

    def current_without_torch(self) -> int:
        return int(self.hip.get("hipGetDevice"))

    def bytes_that_flush(self, device: int) -> int:
        return self.attribute(device, DeviceAttribute.L2_CACHE_SIZE) + _LAST_CACHE_BYTES

    def start_copy(self, target: int, source: int, size: int, stream: int) -> None:
        self.hip.call("hipMemcpyAsync", target, source, size, COPY_BY_ADDRESS, stream)

    @contextmanager
    def context(self, device: int) -> Iterator[None]:
        before = self.current_without_torch()
        self.hip.call("hipSetDevice", self.require(device))
        try:
            yield
        finally:
            self.hip.attempt("hipSetDevice", before)
