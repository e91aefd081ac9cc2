"""Loads cubins."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from naiad.backends.gpu import LaunchFacts, LoadedBinary, RetiredCode
from naiad.backends.tensor_maps import read_recipes
from naiad.nvidia._launcher import Launcher, Recipe
from naiad.nvidia.architectures import WARP_SIZE
from naiad.nvidia.devices import Devices
from naiad.nvidia.libcuda import MAP_SWIZZLES, DeviceAttribute, FunctionAttribute, MapElement
from naiad.runtime.allocation import Scratch, allocate_scratch
from naiad.runtime.errors import OutOfResources

_GRID_LIMITS = (
    DeviceAttribute.MAX_GRID_DIM_X,
    DeviceAttribute.MAX_GRID_DIM_Y,
    DeviceAttribute.MAX_GRID_DIM_Z,
)
_FIRST_WITH_DEPENDENT_LAUNCH = 90


def overlaps_previous(metadata: Mapping[str, Any]) -> bool:
    """Code for an earlier chip leaves out the waits that an overlapping launch relies on.

    Scratch memory is written before any wait, and the previous kernel may still be using it.
    """
    has_waits = metadata["capability"] >= _FIRST_WITH_DEPENDENT_LAUNCH
    return bool(metadata["launch_pdl"] and has_waits and not metadata.get("global_scratch_size"))


def _resident_programs(devices: Devices, device: int, kernel: int, *needs: int) -> int:
    with devices.context(device):
        function = devices.cuda.get("cuKernelGetFunction", kernel)
        each = devices.cuda.get("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, *needs)
    return int(each) * devices.attribute(device, DeviceAttribute.MULTIPROCESSOR_COUNT)


def _recipes(metadata: Mapping[str, Any]) -> list[Recipe]:
    return [
        Recipe(base, MapElement.of(element), sizes, strides, box, MAP_SWIZZLES[swizzle], nan_fill)
        for base, element, sizes, strides, box, swizzle, nan_fill in read_recipes(metadata)
    ]


def _scratch(
    devices: Devices, device: int, size: int, alignment: int, grid: tuple[int, ...], stream: int
) -> Scratch:
    # An allocator says "cuda", which must mean the kernel's GPU.
    torch = devices.started_torch()
    is_elsewhere = torch and torch.cuda.current_device() != device
    with torch.cuda.device(device) if is_elsewhere else nullcontext():
        return allocate_scratch(size * math.prod(grid), alignment, stream, on_host=False)


class Loader:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._retired = RetiredCode(devices)

    def load(self, cubin: bytes, metadata: Mapping[str, Any], device: int) -> LoadedBinary:
        devices, cuda = self._devices, self._devices.cuda
        limit = devices.attribute(device, DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        if metadata["shared"] > limit:
            raise OutOfResources(metadata["shared"], limit, "shared memory")
        with devices.context(device):
            self._retired.unload(device)
            library = cuda.get("cuLibraryLoadData", cubin, None, None, 0, None, None, 0)
            try:
                kernel = cuda.get("cuLibraryGetKernel", library, metadata["entry"].encode())
                # Loading is lazy. This makes it happen now, and fail now if it is going to.
                cuda.get("cuKernelGetFunction", kernel)
                launcher = self._prepare(kernel, metadata, device)
            except BaseException:
                cuda.attempt("cuLibraryUnload", library)
                raise
        loaded = LoadedBinary(launcher, library, kernel, metadata["n_regs"], metadata["n_spills"])
        return self._retired.watch(loaded, device)

    def _prepare(self, kernel: int, metadata: Mapping[str, Any], device: int) -> Launcher:
        devices = self._devices
        threads, shared = metadata["num_warps"] * WARP_SIZE, metadata["shared"]
        if shared > devices.attribute(device, DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK):
            opt_in = FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
            devices.cuda.call(
                "cuKernelSetAttribute", opt_in, shared, kernel, devices.handle(device)
            )
        limits = tuple(devices.attribute(device, axis) for axis in _GRID_LIMITS)
        resident = partial(_resident_programs, devices, device, kernel, threads, shared)
        scratch = None
        if size := metadata.get("global_scratch_size"):
            scratch = partial(_scratch, devices, device, size, metadata["global_scratch_align"])
        return Launcher(
            devices.connection,
            kernel=kernel,
            ordinal=device,
            device=devices.handle(device),
            threads=threads,
            shared_bytes=shared,
            parameter_count=len(metadata["argument_types"]),
            grid_limits=limits,
            cooperative=bool(metadata["launch_cooperative_grid"]),
            overlaps_previous=overlaps_previous(metadata),
            recipes=_recipes(metadata),
            allocate_scratch=scratch,
            refuse=LaunchFacts(devices, metadata["name"], limits, resident).refuse,
        )
