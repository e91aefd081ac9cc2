"""The machine's GPUs, and the contexts and streams that work on them goes to."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int, c_void_p
from typing import Any

from naiad.nvidia import _launcher
from naiad.nvidia.libcuda import DeviceAttribute, Library, Status


def torch_on_cuda() -> Any:
    """PyTorch if it has started CUDA, else None. From then on its device and streams count."""
    torch = sys.modules.get("torch")
    return torch if torch and torch.version.cuda and torch.cuda.is_initialized() else None


class Devices:
    """A device goes by its ordinal, which is PyTorch's index."""

    def __init__(self, cuda: Library) -> None:
        self.cuda = cuda
        self._handles: list[int] = [
            cuda.get("cuDeviceGet", ordinal) for ordinal in range(cuda.get("cuDeviceGetCount"))
        ]
        self._primary_contexts: dict[int, int] = {}
        self.connection = _launcher.Connection(
            cuda.address_of, self._primary_context, self._stream_before_torch
        )

    def handle(self, device: int) -> int:
        if not 0 <= device < len(self._handles):
            raise ValueError(f"there is no GPU {device}; CUDA finds {len(self._handles)}")
        return self._handles[device]

    def attribute(self, device: int, attribute: DeviceAttribute) -> int:
        value: int = self.cuda.get("cuDeviceGetAttribute", attribute, self.handle(device))
        return value

    def capability(self, device: int) -> int:
        major = self.attribute(device, DeviceAttribute.COMPUTE_CAPABILITY_MAJOR)
        return 10 * major + self.attribute(device, DeviceAttribute.COMPUTE_CAPABILITY_MINOR)

    def current(self) -> int:
        if torch := torch_on_cuda():
            return int(torch.cuda.current_device())
        return self._device_of_context() or 0

    def stream(self, device: int) -> int:
        return self.connection.current_stream(device)

    def _stream_before_torch(self, device: int) -> int:
        torch = torch_on_cuda()
        if torch is None:
            return 0
        # From now on the launcher calls PyTorch's native function directly.
        self.connection.current_stream = torch._C._cuda_getCurrentRawStream
        return self.stream(device)

    def is_capturing(self, device: int) -> bool:
        """Whether work on the device's current stream is going into a CUDA graph."""
        capture = c_int()
        with self.context(device):
            status = self.cuda.attempt("cuStreamIsCapturing", self.stream(device), capture)
        if status and status != Status.STREAM_CAPTURE_IMPLICIT:
            raise self.cuda.error(status, "cuStreamIsCapturing")
        return bool(status or capture.value)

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
