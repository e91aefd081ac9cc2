"""The allocator from which a backend takes scratch memory for a launch."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, NoReturn

#: Takes a size, an alignment and a stream, and gives a tensor on the current device.
Allocator = Callable[[int, int, int | None], Any]


class NullAllocator:
    def __call__(self, size: int, alignment: int, stream: int | None) -> NoReturn:
        raise RuntimeError("the kernel needs scratch memory; call naiad.set_allocator first")


_NULL_ALLOCATOR = NullAllocator()
_allocator: ContextVar[Allocator] = ContextVar("allocator", default=_NULL_ALLOCATOR)


def set_allocator(allocator: Allocator) -> None:
    """Choose the allocator for this thread. Kernels on the CPU never need one."""
    _allocator.set(allocator)


def get_allocator() -> Allocator:
    return _allocator.get()


class Scratch(NamedTuple):
    """Memory for one launch. It lasts for as long as `owner` does."""

    address: int
    owner: object


def allocate_scratch(size: int, alignment: int, stream: int | None, *, on_host: bool) -> Scratch:
    """Ask this thread's allocator, and refuse an answer that a kernel would crash on."""
    owner = get_allocator()(size, alignment, stream)
    if hasattr(owner, "data_ptr"):
        address, is_host = owner.data_ptr(), getattr(owner, "is_cpu", on_host)
    elif hasattr(owner, "__cuda_array_interface__"):
        address, is_host = owner.__cuda_array_interface__["data"][0], False
    elif hasattr(owner, "__array_interface__"):
        address, is_host = owner.__array_interface__["data"][0], True
    else:
        raise TypeError(f"the allocator must give a tensor, not {type(owner).__name__}")
    if is_host != on_host:
        place = "host memory" if on_host else "the GPU"
        raise ValueError(f"the allocator must give a tensor in {place}, where the kernel runs")
    if (given := getattr(owner, "nbytes", size)) < size:
        raise ValueError(f"the allocator was asked for {size} bytes, and gave {given}")
    if address % alignment and not on_host:
        raise ValueError(f"the allocator gave {address:#x}, which is no multiple of {alignment}")
    return Scratch(address, owner)
