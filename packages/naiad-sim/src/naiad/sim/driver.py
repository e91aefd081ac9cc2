"""The driver that `NAIAD_SIMULATE` puts in the place of the CPU's."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from naiad import knobs
from naiad.backends import BackendError, DriverBase, GPUTarget
from naiad.backends.device_log import LOG_BYTES, DeviceLog
from naiad.backends.tensor_maps import MAP_BYTES, Recipe, can_map, read_recipes
from naiad.runtime._dispatch import PythonEntry
from naiad.runtime.allocation import allocate_scratch
from naiad.runtime.errors import OutOfResources
from naiad.sim import _engine
from naiad.sim.amdgpu.chips import CHIPS
from naiad.sim.amdgpu.module import load_amdgpu
from naiad.sim.code import WORD, Dimensions
from naiad.sim.findings import MemoryRange
from naiad.sim.kernel import Kernel
from naiad.sim.ptx.module import load_ptx
from naiad.sim.ptx.translator import WARP_SIZE
from naiad.sim.tensor_maps import tensor_map

#: For each compute capability, the KiB of shared memory that one program can have.
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}

#: Persistent kernels start one program for each. A few make them loop even on small inputs.
_MULTIPROCESSORS = 4

#: By name, each GPU's target and the KiB of shared memory that one program can have.
_GPUS = {f"sm_{sm}": (GPUTarget("cuda", sm, WARP_SIZE), kib) for sm, kib in _SHARED_KIB.items()}
_GPUS |= {name: (GPUTarget("hip", name, c.lanes), c.shared_kib) for name, c in CHIPS.items()}


def _chosen_gpu() -> tuple[GPUTarget, int]:
    if (name := knobs.runtime.simulate) not in _GPUS:
        raise BackendError(f"NAIAD_SIMULATE is {name!r}, but must be one of {', '.join(_GPUS)}")
    return _GPUS[name]


def encode_map(recipe: Recipe, arguments: Sequence[int]) -> bytes:
    address = arguments[recipe.base]
    sizes = [each.value(arguments) for each in recipe.sizes]
    strides = [each.value(arguments) for each in recipe.strides]
    if not can_map(address, sizes, strides):
        return bytes(MAP_BYTES)
    element, nan_fill = recipe.element.replace("i", "s"), recipe.nan_fill.value(arguments) != 0
    return tensor_map(
        address, element, sizes, strides, recipe.box, swizzle=recipe.swizzle, nan_fill=nan_fill
    )


class SimulatedKernel:
    def __init__(self, kernel: Kernel, metadata: Mapping[str, Any], warp_size: int) -> None:
        self.kernel = kernel
        self._warp_size = warp_size
        self._metadata = metadata
        self._recipes = read_recipes(metadata)
        self._python_entry = PythonEntry(self._launch)

    @property
    def entry(self) -> object:
        return self._python_entry.entry

    def _launch(
        self, arguments: Sequence[tuple[int, int, int]], grid: Dimensions, *_place: object
    ) -> None:
        metadata = self._metadata
        described = zip(metadata["argument_names"], metadata["argument_types"], strict=True)
        memory = [
            MemoryRange(begin, end - begin, name, parameter=index)
            for index, ((name, type), (_, begin, end)) in enumerate(
                zip(described, arguments, strict=True)
            )
            if type.startswith("*") and end != WORD
        ]
        values: list[Any] = [bits for bits, _, _ in arguments]
        values += [encode_map(recipe, values) for recipe in self._recipes]
        if size := metadata.get("global_scratch_size", 0) * math.prod(grid):
            # A host's allocator aligns less than a GPU's, on which the user's allocator may rely.
            alignment = metadata["global_scratch_align"]
            scratch = allocate_scratch(size + alignment, alignment, None, on_host=True)
            address = scratch.address + -scratch.address % alignment
            memory.append(MemoryRange(address, size, "scratch memory", parameter=len(values)))
            values.append(address)
        self._run(grid, values, memory)

    def _run(self, grid: Dimensions, values: list[Any], memory: list[MemoryRange]) -> None:
        metadata = self._metadata
        self.kernel.launch(
            grid,
            metadata["num_warps"] * self._warp_size,
            self.kernel.pack(values),
            memory,
            shared_bytes=metadata["shared"],
            cooperative=metadata["launch_cooperative_grid"],
            strict_loads=metadata["enable_asan"],
        )


class LoggingKernel(SimulatedKernel):
    """Prints and asserts through a log, whose address is its last argument."""

    def _run(self, grid: Dimensions, values: list[Any], memory: list[MemoryRange]) -> None:
        words = np.empty(LOG_BYTES, np.uint8)
        log = DeviceLog(self._metadata["messages"], words)
        extent = MemoryRange(words.ctypes.data, LOG_BYTES, "the log", parameter=len(values))
        try:
            super()._run(grid, [*values, words], [*memory, extent])
        finally:
            # A failed assertion ends its wave, so it is the cause of any later fault.
            log.drain()


class SimulatorDriver(DriverBase):
    @classmethod
    def is_active(cls) -> bool:
        return bool(knobs.runtime.simulate)

    def get_target(self, device: int) -> GPUTarget:
        return _chosen_gpu()[0]

    def get_device_properties(self, device: int) -> dict[str, Any]:
        target, shared_kib = _chosen_gpu()
        return {
            "max_shared_mem": shared_kib * 1024,
            "max_num_regs": 65536,
            "max_threads_per_sm": _engine.MAX_THREADS,
            "multiprocessor_count": _MULTIPROCESSORS,
            "warpSize": target.warp_size,
        } | ({"arch": target.arch} if target.backend == "hip" else {})

    def stage_to_load(self, target: GPUTarget) -> str:
        return "llir" if target.backend == "hip" else "ptx"

    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> SimulatedKernel:
        target, text = self.get_target(device), binary.decode()
        name = f"{metadata['name']}.{self.stage_to_load(target)}"
        is_amd = target.backend == "hip"
        module = load_amdgpu(text, str(target.arch), name) if is_amd else load_ptx(text, name)
        kernel = module.kernel()
        shared = metadata["shared"] + kernel.static_shared_bytes
        if shared > (limit := self.get_device_properties(device)["max_shared_mem"]):
            raise OutOfResources(shared, limit, "shared memory")
        kind = LoggingKernel if metadata.get("messages") else SimulatedKernel
        return kind(kernel, metadata, target.warp_size)
