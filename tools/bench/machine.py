"""The conditions that all rivals share."""

import ctypes
import platform
from importlib.metadata import version

import torch

from naiad.runtime.driver import driver

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def keep_freed_memory() -> None:
    """Stop glibc from returning large blocks to the system.

    Every rival allocates its result from PyTorch on each call. Whether that costs a page fault
    for each page would otherwise depend on the sizes that were freed before.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def describe() -> str:
    """Name the machine, and refuse to compare rivals with different numbers of threads."""
    active = driver.active
    threads = active.get_device_properties(0)["multiprocessor_count"]
    if threads != torch.get_num_threads():
        raise SystemExit(f"naiad has {threads} threads and PyTorch {torch.get_num_threads()}")
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "llvmlite"))
    return (
        f"{active.get_current_target().arch}, {threads} threads; "
        f"Python {platform.python_version()}, {libraries}. Figures are medians over rounds."
    )
