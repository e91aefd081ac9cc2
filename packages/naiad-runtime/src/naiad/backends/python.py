"""For a backend that launches in Python, on host memory."""

from __future__ import annotations

import ctypes

import numpy as np

from naiad.ir import Element, Number, formats
from naiad.ir.evaluator.launch import Argument
from naiad.runtime._dispatch import PythonEntry

__all__ = ["NO_END", "PythonEntry", "as_numpy"]

#: The end of a storage whose size is unknown.
NO_END = 2**64 - 1


def as_numpy(element: Element, bits: int, begin: int, end: int) -> Argument:
    """One of the arguments that a `PythonEntry` is given, as the evaluator takes it.

    A number becomes a NumPy scalar. A pointer becomes the array from there to the end of its
    storage, or stays an address if that is unknown.
    """
    if isinstance(element, Number):
        number: Argument = formats.from_bits(np.array(bits, formats.bits_dtype(element)), element)[
            ()
        ]
        return number
    if end == NO_END:
        return bits
    pointee = element.pointee
    dtype = formats.dtype_of(pointee) if isinstance(pointee, Number) else np.dtype(np.uint64)
    if begin == end:
        return np.empty(0, dtype)
    memory = memoryview((ctypes.c_char * (end - begin)).from_address(begin))
    storage = np.frombuffer(memory, np.uint8)
    return storage[bits - begin :][: (end - bits) // pointee.bytes * pointee.bytes].view(dtype)
