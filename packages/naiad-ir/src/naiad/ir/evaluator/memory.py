"""Pointers, and the real memory that they address."""

from __future__ import annotations

import contextlib
import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from naiad.ir import formats
from naiad.ir.formats import Array
from naiad.ir.types import Element, Number

#: A pointer carries the number of its storage with it, so moving it about keeps its bounds.
POINTER = np.dtype([("address", np.uint64), ("storage", np.int64)])


def dtype_of(element: Element) -> np.dtype[Any]:
    """The dtype of the arrays that hold values of `element` during evaluation."""
    return formats.dtype_of(element) if isinstance(element, Number) else POINTER


def pointers(addresses: Array, storages: Array | int = 0) -> Array:
    """Pointers into the numbered storages. Storage 0 is the whole address space."""
    made = np.empty(np.broadcast_shapes(addresses.shape, np.shape(storages)), POINTER)
    made["address"], made["storage"] = addresses, storages
    return made


def to_bits(values: Array, element: Element) -> Array:
    """What memory holds for `values`."""
    return formats.to_bits(values, element) if isinstance(element, Number) else values["address"]


def from_bits(bits: Array, element: Element) -> Array:
    return formats.from_bits(bits, element) if isinstance(element, Number) else pointers(bits)


def byte_bounds(array: Array) -> tuple[int, int]:
    """The address of an array's lowest byte, and the one after its highest."""
    first = array.ctypes.data
    if not array.size:
        return first, first
    spans = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    below, above = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return first + below, first + above + array.itemsize


@dataclass(frozen=True)
class Storage:
    """The addresses from `begin` up to `end` that one argument may access."""

    name: str
    begin: int = 0
    end: int = 2**64 - 1
    writable: bool = True

    @staticmethod
    def of_array(name: str, array: Array) -> Storage:
        """All the memory of the outermost array or buffer that `array` is a view of."""
        owner = array
        holder: Any = array.base
        while holder is not None:
            # `as_strided` puts an object that is no buffer between a view and its array.
            with contextlib.suppress(TypeError):
                owner = holder if isinstance(holder, np.ndarray) else np.asarray(memoryview(holder))
            holder = holder.obj if isinstance(holder, memoryview) else getattr(holder, "base", None)
        return Storage(name, *byte_bounds(owner), array.flags.writeable)


class Memory:
    """The storages of one launch. Their owners must outlive it."""

    def __init__(self, strict_loads: bool = False) -> None:
        #: Whether a load out of bounds is an error, as a store is.
        self.strict_loads = strict_loads
        self.has_warned = False
        self.storages = [Storage("")]

    def pointer(self, address: int, storage: Storage | None = None) -> Array:
        """A scalar pointer that is checked against `storage`, or unchecked without one."""
        if storage is None:
            return pointers(np.array(address, np.uint64))
        self.storages.append(storage)
        return pointers(np.array(address, np.uint64), len(self.storages) - 1)

    def inside(self, lanes: Array, size: int) -> Array:
        """Which pointers have `size` bytes of their storage ahead of them."""
        bounds = np.array([(storage.begin, storage.end) for storage in self.storages], np.uint64)
        begin, end = bounds[lanes["storage"]].T
        address = lanes["address"]
        return np.asarray((begin <= address) & (address <= end) & (end - address >= size))


def _window(addresses: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """A view with an element at every byte that `addresses` span, and their indices in it."""
    first = addresses.min()
    count = int(addresses.max() - first) + 1
    span = (ctypes.c_char * (count + dtype.itemsize - 1)).from_address(int(first))
    window = np.ndarray((count,), dtype, memoryview(span), strides=(1,))
    return window, (addresses - first).astype(np.intp)


def read(addresses: Array, element: Element) -> Array:
    """The elements at a row of addresses. Nothing is checked."""
    dtype = formats.bits_dtype(element)
    if not addresses.size:
        return from_bits(np.empty(0, dtype), element)
    window, indices = _window(addresses, dtype)
    return from_bits(window[indices], element)


def write(addresses: Array, values: Array, element: Element) -> None:
    """Put a row of values at a row of addresses. Nothing is checked."""
    if addresses.size:
        window, indices = _window(addresses, formats.bits_dtype(element))
        window[indices] = to_bits(values, element)
