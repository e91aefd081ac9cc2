"""The allocator from which a backend takes scratch memory for a launch."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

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
