"""A GPU's clocks and peak rates, to compare a measurement with."""

from __future__ import annotations

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from naiad.backends.data_sheets import MATRIX_FLOPS, memory_bandwidth
from naiad.ir.errors import NaiadError
from naiad.runtime.driver import driver
from naiad.runtime.signatures import element_name

#: Operations in one cycle of one multiprocessor, by compute capability. A multiply-add is two.
_SIMD_OPS = {
    70: {"fp32": 128, "fp16": 256},
    75: {"fp32": 128, "fp16": 256},
    80: {"fp32": 128, "fp16": 512, "bf16": 256},
    86: {"fp32": 256, "fp16": 256, "bf16": 256},
    89: {"fp32": 256, "fp16": 256, "bf16": 256},
    90: {"fp32": 256, "fp16": 512, "bf16": 512},
}
#: Each type's width, and the first capability whose tensor cores take it. fp32 runs as TF32.
_TENSOR_TYPES = {
    "fp16": (16, 70),
    "i8": (8, 75),
    "bf16": (16, 80),
    "fp32": (32, 80),
    "fp8e4nv": (8, 89),
    "fp8e5": (8, 89),
}


def _nvidia_smi(*arguments: str) -> str:
    command = ["nvidia-smi", "-i", "0", *arguments]
    return subprocess.check_output(command, text=True, timeout=60)


def nvsmi(attrs: Iterable[str]) -> list[int]:
    """Whole numbers that `nvidia-smi` knows of the first GPU, such as "clocks.max.sm"."""
    answer = _nvidia_smi(f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits")
    return [int(field) for field in answer.split(",")]


@contextmanager
def set_gpu_clock(ref_sm_clock: int = 1350, ref_mem_clock: int = 1215) -> Iterator[None]:
    """Lock the first GPU's clocks, in MHz, until the block ends. It takes root's rights."""
    with ExitStack() as undo:
        for part, clock in (("gpu", ref_sm_clock), ("memory", ref_mem_clock)):
            _nvidia_smi(f"--lock-{part}-clocks={clock},{clock}")
            undo.callback(_nvidia_smi, f"--reset-{part}-clocks")
        yield


def _describe(device: Any) -> tuple[Any, dict[str, Any]]:
    """The architecture and the properties of a GPU's index, a `torch.device` or the current one."""
    active = driver.active
    index = getattr(device, "index", device)
    index = active.get_current_device() if index is None else index
    return active.get_target(index).arch, active.get_device_properties(index)


def get_dram_gbps(device: Any = None) -> float:
    """The peak bandwidth of a GPU's memory, in GB/s."""
    arch, properties = _describe(device)
    if "mem_bus_width" not in properties:
        raise NaiadError(f"the driver for {arch} does not know the bandwidth of its memory")
    return memory_bandwidth(arch, properties["mem_bus_width"], properties["mem_clock_rate"]) / 1e9


def _peak(ops: float | None, clock_rate: float, device: Any, dtype: object) -> float:
    arch, properties = _describe(device)
    if not ops:
        raise NaiadError(f"naiad knows no such peak rate for {dtype} on {arch}")
    return float(ops * properties["multiprocessor_count"] * clock_rate * 1e-9)


def get_max_tensorcore_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """The peak of an NVIDIA GPU's tensor cores at `clock_rate` kHz, without sparsity."""
    arch, _ = _describe(device)
    bits, first = _TENSOR_TYPES.get(element_name(dtype), (0, 0))
    halves = MATRIX_FLOPS["cuda"].get(str(arch))
    # The cores take twice the elements at half the width.
    ops = halves * 16 / bits if halves and bits and arch >= first else None
    return _peak(ops, clock_rate, device, dtype)


def get_max_simd_tflops(dtype: Any, clock_rate: float, device: Any = None) -> float:
    """The peak of an NVIDIA GPU's ordinary cores at `clock_rate` kHz."""
    arch, _ = _describe(device)
    return _peak(_SIMD_OPS.get(arch, {}).get(element_name(dtype)), clock_rate, device, dtype)
