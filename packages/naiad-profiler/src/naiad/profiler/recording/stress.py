"""Kernels that drive a device to its limits."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import naiad
import naiad.language as tl
from naiad.profiler.recording.devices import CPU, Device
from naiad.runtime.errors import OutOfResources

#: For each width: the types of a product's operands, and of its sum.
_TYPES = {
    8: (tl.int8, tl.int32),
    16: (tl.bfloat16, tl.float32),
    32: (tl.float32, tl.float32),
    64: (tl.float64, tl.float64),
}
#: The sizes M, N and K of a product, and its warps.
_CPU_PRODUCTS = [(128, 128, 64, 4), (96, 64, 128, 4)]
_GPU_PRODUCTS = [(128, 256, 64, 8), (128, 128, 32, 4), (64, 64, 16, 4)]
_CPU_SIZES = [1 << bits for bits in range(18, 30, 2)]
_GPU_SIZE = 1 << 29
_BLOCK = 4096
_MILLISECONDS = 60


@naiad.jit
def _multiply(data, out, trips, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):  # type: ignore[no-untyped-def]
    rows, columns, inner = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    a = tl.load(data + rows * K + inner[None, :])
    b = tl.load(data + inner[:, None] * N + columns)
    total = tl.zeros((M, N), out.dtype.element_ty)
    for _ in range(trips):
        total = tl.dot(a, b, total, out_dtype=total.dtype)
    tl.store(out + (tl.program_id(0) * M + rows) * N + columns, total)


@naiad.jit
def _copy(source, target, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + offsets, tl.load(source + offsets))


@naiad.jit
def _read(source, target, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    values = tl.load(source + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.store(target + tl.program_id(0), tl.sum(values))


@contextmanager
def _memory(device: Device, size: int, dtype: Any) -> Iterator[Any]:
    if device.type == CPU:
        # Pages that were never written would all be one page.
        whole = np.full(size + 64, 0, np.uint8)
        yield naiad.reinterpret(whole[-whole.ctypes.data % 64 :][:size], dtype)
        return
    with device.driver.borrow_memory(size, device.number) as address:
        interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
        yield naiad.reinterpret(SimpleNamespace(__cuda_array_interface__=interface), dtype)


def _seconds(device: Device, launch: Callable[[], object]) -> float:
    """The best of many runs, which is the one that the rest of the machine disturbed least."""
    with device.driver.on_device(device.number):
        launch()
        first = min(device.driver.time_calls(launch, 2, lambda: None))
        count = min(max(int(_MILLISECONDS / first), 3), 2000)
        return min(first, *device.driver.time_calls(launch, count, lambda: None)) / 1e3


def flops(device: Device, width: int) -> float:
    """Of products whose operands stay in registers or the nearest cache."""
    operand, total = _TYPES[width]
    is_cpu = device.type == CPU
    programs = device.describe()["num_sms"] * (1 if is_cpu else 4)
    trips = 200 if is_cpu else 1000
    rates: list[float] = []
    for *sizes, warps in _CPU_PRODUCTS if is_cpu else _GPU_PRODUCTS:
        with (
            _memory(device, 256 * 128 * 8, operand) as data,
            _memory(device, programs * sizes[0] * sizes[1] * 8, total) as out,
        ):
            launch = partial(_multiply[(programs,)], data, out, trips, *sizes, num_warps=warps)
            try:
                seconds = _seconds(device, launch)
            except OutOfResources:
                continue
        rates.append(2 * math.prod(sizes) * trips * programs / seconds)
    return max(rates)


def _bandwidth(device: Device, size: int) -> float:
    """The better of copying and of only reading, for `size` bytes in all."""
    with (
        _memory(device, size, tl.float32) as source,
        _memory(device, size // 2, tl.float32) as target,
    ):
        blocks = size // 4 // _BLOCK
        copying = _seconds(device, lambda: _copy[(blocks // 2,)](source, target, _BLOCK))
        reading = _seconds(device, lambda: _read[(blocks,)](source, target, _BLOCK))
    return size / min(copying, reading)


def bandwidths(device: Device) -> dict[str, float]:
    sizes = _CPU_SIZES if device.type == CPU else [_GPU_SIZE]
    return {str(size): _bandwidth(device, size) for size in sizes}
