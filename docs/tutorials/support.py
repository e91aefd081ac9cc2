"""What the tutorials share: treating NumPy arrays and PyTorch tensors alike, and timing."""

import statistics
import timeit

import numpy as np

import naiad


def empty(like, shape=None, dtype=None):
    """Allocate an array of the same kind as `like`. `dtype` is a name such as "float32"."""
    if isinstance(like, np.ndarray):
        return np.empty(like.shape if shape is None else shape, dtype or like.dtype)

    import torch

    dtype = getattr(torch, dtype) if dtype else None
    if shape is None:
        return torch.empty_like(like, dtype=dtype, memory_format=torch.contiguous_format)
    return like.new_empty(shape, dtype=dtype)


def strides(array):
    """Strides in elements, which is what pointer arithmetic counts. NumPy's own are in bytes."""
    if isinstance(array, np.ndarray):
        return tuple(stride // array.itemsize for stride in array.strides)
    return array.stride()


def require_contiguous_rows(*arrays):
    """Refuse views such as `x.T` for kernels that take neighbours in a row to be adjacent."""
    for array in arrays:
        if strides(array)[-1] != 1 and array.shape[-1] > 1 and 0 not in array.shape:
            raise ValueError(f"the last axis must be contiguous, but strides are {strides(array)}")


def require_aligned_rows(*arrays):
    """Refuse what a tensor descriptor cannot describe: its rows start at multiples of 16 bytes."""
    require_contiguous_rows(*arrays)
    for array in arrays:
        start = array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr()
        if start % 16 or any(stride * array.itemsize % 16 for stride in strides(array)[:-1]):
            raise ValueError(f"rows must be aligned to 16 bytes, but strides are {strides(array)}")


def multiprocessors():
    """How many programs run at once: a GPU's multiprocessors, or the CPU's threads."""
    driver = naiad.runtime.driver.active
    return driver.utils.get_device_properties(driver.get_current_device())["multiprocessor_count"]


def milliseconds(call):
    call()  # The first launch of a kernel compiles it.
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=9))


def report(title, with_naiad, with_numpy):
    ours, theirs = milliseconds(with_naiad), milliseconds(with_numpy)
    print(f"{title}: naiad {ours:.2f} ms, NumPy {theirs:.2f} ms, {theirs / ours:.2f} x NumPy")
