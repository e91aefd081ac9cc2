"""The machine's GPUs of one vendor, and the streams that work on them goes to."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from ctypes import c_int
from typing import Any, ClassVar, Protocol

from naiad.backends.gpu.library import Library, Status


class Connection(Protocol):
    """What a backend's native launchers share."""

    current_stream: Callable[[int], int]


class Devices(ABC):
    """A device goes by its ordinal, which is PyTorch's index."""

    #: "cuda" or "hip", as in `torch.version`.
    platform: ClassVar[str]
    connection: Connection

    def __init__(self, library: Library) -> None:
        self.library = library
        self.count: int = library.get(library.names.count_devices)

    @abstractmethod
    def context(self, device: int) -> AbstractContextManager[None]:
        """Send this thread's calls to `device` for a while."""

    @abstractmethod
    def current_without_torch(self) -> int: ...

    @abstractmethod
    def bytes_that_flush(self, device: int) -> int:
        """Overwriting so many empties the device's caches."""

    @abstractmethod
    def start_copy(self, target: int, source: int, size: int, stream: int) -> None: ...

    def require(self, device: int) -> int:
        if not 0 <= device < self.count:
            raise ValueError(
                f"there is no GPU {device}; {self.platform.upper()} finds {self.count}"
            )
        return device

    def started_torch(self) -> Any:
        """PyTorch if it has started on these GPUs. From then on its device and streams count."""
        torch = sys.modules.get("torch")
        is_ours = torch and getattr(torch.version, self.platform)
        return torch if torch and is_ours and torch.cuda.is_initialized() else None

    def current(self) -> int:
        if torch := self.started_torch():
            return int(torch.cuda.current_device())
        return self.current_without_torch()

    def stream(self, device: int) -> int:
        return self.connection.current_stream(device)

    def stream_before_torch(self, device: int) -> int:
        """What the connection's `current_stream` is at first."""
        torch = self.started_torch()
        if torch is None:
            return 0
        # From now on the launcher calls PyTorch's native function directly.
        self.connection.current_stream = torch._C._cuda_getCurrentRawStream
        return self.stream(device)

    def is_capturing(self, device: int, stream: int | None = None) -> bool:
        """Whether work on a stream, by default the device's current one, is going into a graph."""
        capture, name = c_int(), self.library.names.is_capturing
        with self.context(device):
            stream = self.stream(device) if stream is None else stream
            status = self.library.attempt(name, stream, capture)
        if status and status != Status.STREAM_CAPTURE_IMPLICIT:
            raise self.library.error(status, name)
        return bool(status or capture.value)

    def wait(self, stream: int) -> None:
        self.library.call(self.library.names.wait_for_stream, stream)
