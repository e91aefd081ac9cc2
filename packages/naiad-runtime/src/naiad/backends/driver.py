"""The half of the backend interface that loads and runs a binary."""

from __future__ import annotations

import ctypes
import mmap
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ClassVar, Protocol, Self

from naiad.backends.compiler import GPUTarget

#: As much as the largest last-level cache of a GPU.
_BYTES_TO_FLUSH = 256 * 2**20

_compare_memory = ctypes.CDLL(None).memcmp
_compare_memory.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


class LoadedKernel(Protocol):
    """Code that is ready to run, and is freed with this object.

    It may also have the integers `n_regs` and `n_spills`, and the vendor's handles `module` and
    `function`, which hooks are then given.
    """

    @property
    def entry(self) -> object:
        """The capsule that `naiad/launch.h` describes."""


class DriverBase(ABC):
    """Runs kernels on one kind of device. The defaults suit one that is the host."""

    #: Whether kernels take tensors in host memory, as on the CPU and in a simulator.
    takes_host_memory: ClassVar[bool] = True

    @classmethod
    def is_active(cls) -> bool:
        """Whether the machine has such a device."""
        return True

    @abstractmethod
    def get_target(self, device: int) -> GPUTarget: ...

    @abstractmethod
    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> LoadedKernel:
        """Load the last stage's result. Raises `OutOfResources` if the device is too small."""

    @abstractmethod
    def get_device_properties(self, device: int) -> dict[str, Any]:
        """At least `multiprocessor_count` and `max_shared_mem`."""

    @property
    def utils(self) -> Self:
        return self

    def get_current_target(self) -> GPUTarget:
        return self.get_target(self.get_current_device())

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        return 0

    def stage_to_load(self, target: GPUTarget) -> str | None:
        """The stage that `load` wants, as bytes, if that is not the backend's binary."""
        return None

    def device_of(self, address: int) -> int:
        """The device that holds memory whose owner does not say."""
        return self.get_current_device()

    def reaches_host_memory(self, address: int) -> bool:
        """Whether kernels can use this host address, as a GPU's can if it is pinned."""
        return self.takes_host_memory

    def on_device(self, device: int) -> AbstractContextManager[object]:
        """Make `device` the current one for a while."""
        return nullcontext()

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        """`torch.cuda` or `torch.cpu`."""
        import torch

        return torch.get_device_module(self.get_active_torch_device())

    def get_benchmarker(self) -> Callable[..., Any]:
        from naiad.testing import do_bench

        return do_bench

    def get_empty_cache_for_benchmark(self) -> Any:
        """A tensor for `clear_cache`. A CPU's caches are left as they are."""
        import torch

        size = 0 if self.takes_host_memory else _BYTES_TO_FLUSH
        return torch.empty(size, dtype=torch.int8, device=self.get_active_torch_device())

    def clear_cache(self, cache: Any) -> None:
        """Push everything else out of a GPU's L2 cache."""
        cache.zero_()

    def time_calls(
        self, call: Callable[[], object], count: int, prepare: Callable[[], object]
    ) -> list[float]:
        """The milliseconds of each of `count` calls. `prepare` runs before each, untimed."""
        durations = []
        for _ in range(count):
            prepare()
            start = time.perf_counter()
            call()
            durations.append((time.perf_counter() - start) * 1e3)
        return durations

    def synchronize(self, device: int) -> None:
        """Wait for the work on all streams of the device."""

    @contextmanager
    def borrow_memory(self, size: int, device: int) -> Iterator[int]:
        """The address of zeroed memory on the device, aligned to 16 bytes or more, for a while."""
        with mmap.mmap(-1, size + 1, mmap.MAP_PRIVATE) as memory:
            yield ctypes.addressof(ctypes.c_char.from_buffer(memory))

    def copy_memory(self, target: int, source: int, size: int, device: int) -> None:
        """Copy between the host and the device, after the work that is queued, and wait."""
        ctypes.memmove(target, source, size)

    def save_memory(self, address: int, size: int, device: int) -> Callable[[], object]:
        """Copy a range of memory, and return a function that writes the copy back."""
        saved = ctypes.create_string_buffer(size)
        ctypes.memmove(saved, address, size)

        def restore() -> None:
            # Memory that has not changed may be a mapping that cannot be written.
            if _compare_memory(address, saved, size):
                ctypes.memmove(address, saved, size)

        return restore
