"""The driver that `NAIAD_SIMULATE` puts in the place of the CPU's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from naiad import knobs
from naiad.backends import BackendError, DriverBase, GPUTarget
from naiad.runtime._dispatch import PythonEntry
from naiad.runtime.errors import OutOfResources
from naiad.sim import _engine
from naiad.sim.code import WORD, Dimensions
from naiad.sim.findings import MemoryRange
from naiad.sim.kernel import Kernel
from naiad.sim.ptx.module import load_ptx
from naiad.sim.ptx.translator import WARP_SIZE

#: For each compute capability, the KiB of shared memory that one program can have.
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}

#: Persistent kernels start one program for each. A few make them loop even on small inputs.
_MULTIPROCESSORS = 4


def _capability() -> int:
    names = {f"sm_{capability}": capability for capability in _SHARED_KIB}
    if (name := knobs.runtime.simulate) not in names:
        raise BackendError(f"NAIAD_SIMULATE is {name!r}, but must be one of {', '.join(names)}")
    return names[name]


class SimulatedKernel:
    def __init__(self, kernel: Kernel, metadata: Mapping[str, Any]) -> None:
        self.kernel = kernel
        self._metadata = metadata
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
        self.kernel.launch(
            grid,
            metadata["num_warps"] * WARP_SIZE,
            self.kernel.pack([bits for bits, _, _ in arguments]),
            memory,
            shared_bytes=metadata["shared"],
            cooperative=metadata["launch_cooperative_grid"],
            strict_loads=metadata["enable_asan"],
        )


class SimulatorDriver(DriverBase):
    @classmethod
    def is_active(cls) -> bool:
        return bool(knobs.runtime.simulate)

    def get_target(self, device: int) -> GPUTarget:
        return GPUTarget("cuda", _capability(), WARP_SIZE)

    def get_device_properties(self, device: int) -> dict[str, Any]:
        return {
            "max_shared_mem": _SHARED_KIB[_capability()] * 1024,
            "max_num_regs": 65536,
            "max_threads_per_sm": _engine.MAX_THREADS,
            "multiprocessor_count": _MULTIPROCESSORS,
            "warpSize": WARP_SIZE,
        }

    def stage_to_load(self, target: GPUTarget) -> str:
        return "ptx"

    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> SimulatedKernel:
        kernel = load_ptx(binary.decode(), f"{metadata['name']}.ptx").kernel()
        shared = metadata["shared"] + kernel.static_shared_bytes
        if shared > (limit := self.get_device_properties(device)["max_shared_mem"]):
            raise OutOfResources(shared, limit, "shared memory")
        return SimulatedKernel(kernel, metadata)
