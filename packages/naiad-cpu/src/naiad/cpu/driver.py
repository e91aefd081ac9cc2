"""Loads compiled kernels into this process."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from naiad.backends.compiler import GPUTarget
from naiad.backends.driver import DriverBase
from naiad.cpu import _native, abi
from naiad.cpu.backend import processor_named
from naiad.cpu.reports import Reporter
from naiad.ir.errors import NaiadError
from naiad.llvm.targets import host_target


class LoadedKernel:
    def __init__(self, binary: bytes, metadata: Mapping[str, Any]) -> None:
        from naiad.llvm.loading import LoadedObject

        if not processor_named(metadata["processor"]).runs_here:
            raise NaiadError(
                f"{metadata['name']} was compiled for {metadata['processor']}, which has "
                f"instructions that this machine's {host_target().cpu} lacks"
            )
        self._code = LoadedObject(binary, [abi.ENTRY])
        #: Where the code starts.
        self.address = self._code.address(abi.ENTRY)
        self._kernel = _native.Kernel(
            address=self.address,
            arena_bytes=metadata["arena_bytes"],
            work=metadata["work"],
            sites=len(metadata["sites"]),
            cooperative=metadata["launch_cooperative_grid"],
            communicates=metadata["communicates"],
            loads_must_be_inside=metadata["enable_asan"],
            reporter=Reporter(metadata),
        )
        self.entry = self._kernel.entry


class CPUDriver(DriverBase):
    def get_target(self, device: int) -> GPUTarget:
        return GPUTarget("cpu", host_target().cpu, 1)

    def load(self, binary: bytes, metadata: Mapping[str, Any], device: int) -> LoadedKernel:
        return LoadedKernel(binary, metadata)

    def get_device_properties(self, device: int) -> dict[str, Any]:
        """Programs run on threads as they would on multiprocessors, with no limit on their tiles."""
        return {
            "multiprocessor_count": _native.default_thread_count(),
            "max_shared_mem": 2**31 - 1,
        }
