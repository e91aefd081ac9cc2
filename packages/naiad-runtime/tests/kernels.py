"""Kernels for the tests. Each function gives a new one, with nothing compiled."""

import numpy as np

import naiad
import naiad.language as tl


def make_add(**settings):
    @naiad.jit(**settings)
    def add(x, y, out, n, BLOCK: tl.constexpr = 8):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

    return add


def make_put():
    @naiad.jit
    def put(out, value):
        tl.store(out, value)

    return put


def make_idle(**settings):
    @naiad.jit(**settings)
    def idle(value, constant: tl.constexpr = None):
        pass

    return idle


def vectors(n=8):
    x = np.arange(n, dtype=np.float32)
    return x, x * 10, np.zeros(n, np.float32)


class CudaArray:
    """Shows a NumPy array through `__cuda_array_interface__`."""

    def __init__(self, array):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__


class Address:
    """Shows a NumPy array through `data_ptr()`, which tells nothing of its size."""

    def __init__(self, array, **attributes):
        self.array = array
        self.dtype = array.dtype
        vars(self).update(attributes)

    def data_ptr(self):
        return self.array.ctypes.data
