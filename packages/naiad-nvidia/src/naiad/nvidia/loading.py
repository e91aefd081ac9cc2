"""Loads cubins, and unloads them when that is safe."""

from __future__ import annotations

import math
import weakref
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from naiad.nvidia._launcher import Launcher
from naiad.nvidia.architectures import WARP_SIZE
from naiad.nvidia.devices import Devices
from naiad.nvidia.libcuda import DeviceAttribute, FunctionAttribute, Status
from naiad.runtime.errors import OutOfResources

_GRID_LIMITS = (
    DeviceAttribute.MAX_GRID_DIM_X,
    DeviceAttribute.MAX_GRID_DIM_Y,
    DeviceAttribute.MAX_GRID_DIM_Z,
)
_FIRST_WITH_DEPENDENT_LAUNCH = 90


def overlaps_previous(metadata: Mapping[str, Any]) -> bool:
    """Code for an earlier chip leaves out the waits that an overlapping launch relies on."""
    return bool(metadata["launch_pdl"] and metadata["capability"] >= _FIRST_WITH_DEPENDENT_LAUNCH)


@dataclass(eq=False)
class LoadedCubin:
    launcher: Launcher
    #: The driver's `CUlibrary` and `CUkernel`.
    module: int
    function: int
    n_regs: int
    n_spills: int

    @property
    def entry(self) -> object:
        return self.launcher.entry


@dataclass(frozen=True)
class _Launch:
    """What all launches of a kernel have in common."""

    devices: Devices
    device: int
    name: str
    kernel: int
    threads: int
    shared_bytes: int
    grid_limits: tuple[int, ...]

    def refuse(self, status: int | None, grid: tuple[int, int, int]) -> Exception:
        if status is None:
            return ValueError(
                f"{self.name}(): the grid {grid} is beyond this GPU's limit of {self.grid_limits}; "
                "put the largest size first, or fold it into the first axis"
            )
        if status == Status.COOPERATIVE_LAUNCH_TOO_LARGE:
            resource = "programs that run at once, which a cooperative grid must"
            return OutOfResources(math.prod(grid), self._resident_programs(), resource)
        return self.devices.cuda.error(status, f"launching {self.name}")

    def _resident_programs(self) -> int:
        devices, needs = self.devices, (self.threads, self.shared_bytes)
        with devices.context(self.device):
            function = devices.cuda.get("cuKernelGetFunction", self.kernel)
            each = devices.cuda.get("cuOccupancyMaxActiveBlocksPerMultiprocessor", function, *needs)
        return int(each) * devices.attribute(self.device, DeviceAttribute.MULTIPROCESSOR_COUNT)


class Loader:
    """A kernel is collected at any moment: while it still runs, or in the middle of a capture,
    which waiting for it would ruin. So its code is only noted then, and a later load unloads it.
    """

    def __init__(self, devices: Devices) -> None:
        self._devices = devices
        self._retired: defaultdict[int, deque[tuple[int, Launcher]]] = defaultdict(deque)

    def load(self, cubin: bytes, metadata: Mapping[str, Any], device: int) -> LoadedCubin:
        devices, cuda = self._devices, self._devices.cuda
        limit = devices.attribute(device, DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
        if metadata["shared"] > limit:
            raise OutOfResources(metadata["shared"], limit, "shared memory")
        with devices.context(device):
            self._unload_retired(device)
            library = cuda.get("cuLibraryLoadData", cubin, None, None, 0, None, None, 0)
            try:
                kernel = cuda.get("cuLibraryGetKernel", library, metadata["entry"].encode())
                # Loading is lazy. This makes it happen now, and fail now if it is going to.
                cuda.get("cuKernelGetFunction", kernel)
                launcher = self._prepare(kernel, metadata, device)
            except BaseException:
                cuda.attempt("cuLibraryUnload", library)
                raise
        loaded = LoadedCubin(launcher, library, kernel, metadata["n_regs"], metadata["n_spills"])
        weakref.finalize(loaded, self._retired[device].append, (library, launcher))
        return loaded

    def _prepare(self, kernel: int, metadata: Mapping[str, Any], device: int) -> Launcher:
        devices = self._devices
        threads, shared = metadata["num_warps"] * WARP_SIZE, metadata["shared"]
        if shared > devices.attribute(device, DeviceAttribute.MAX_SHARED_MEMORY_PER_BLOCK):
            opt_in = FunctionAttribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
            devices.cuda.call(
                "cuKernelSetAttribute", opt_in, shared, kernel, devices.handle(device)
            )
        limits = tuple(devices.attribute(device, axis) for axis in _GRID_LIMITS)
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
            refuse=_Launch(
                devices, device, metadata["name"], kernel, threads, shared, limits
            ).refuse,
        )

    def _unload_retired(self, device: int) -> None:
        retired = self._retired[device]
        if not retired or self._devices.is_capturing(device):
            return
        # A graph may be replayed at any time, so the code that one refers to stays.
        kernels = [retired.popleft() for _ in range(len(retired))]
        libraries = [library for library, launcher in kernels if not launcher.captured]
        if libraries:
            self._devices.cuda.call("cuCtxSynchronize")
        for library in libraries:
            self._devices.cuda.call("cuLibraryUnload", library)
