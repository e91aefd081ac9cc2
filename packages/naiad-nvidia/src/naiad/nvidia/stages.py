"""The stages from the optimised IR to a cubin."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from functools import partial
from typing import Any

from naiad import gpu, knobs
from naiad.ir import Function
from naiad.llvm.libraries import require_definitions
from naiad.llvm.machine import Machine, llvm_release
from naiad.llvm.targets import named_target
from naiad.nvidia import ptxas, spelling, toolkit
from naiad.nvidia.architectures import MAX_THREADS, WARP_SIZE, Architecture
from naiad.nvidia.call_chains import keeping_call_chains
from naiad.nvidia.compiler import CUDAOptions
from naiad.nvidia.isa import Nvidia
from naiad.nvidia.isa.tma import Tma
from naiad.runtime.errors import OutOfResources

Metadata = dict[str, Any]

#: The newest PTX that each version of LLVM writes. It answers a newer one with the oldest.
_PTX_OF_LLVM = {20: 87, 21: 88, 22: 90}
_PTX_VERSIONS = (80, 81, 82, 83, 84, 85, 86, 87, 88, 90)
_FIRST_BLACKWELL_PTX = 87
#: The functions that the driver defines.
_SYSTEM_CALLS = ("__assertfail", "free", "malloc", "vprintf")


@dataclass
class Stages:
    """The steps of one compilation."""

    architecture: Architecture
    options: CUDAOptions
    #: The LLVM IR, if none of it comes from a user. Other text may make LLVM end its process.
    _own_text: str | None = None

    def ttgir(self, function: Function, metadata: Metadata) -> Function:
        options = self.options
        if options.num_warps * WARP_SIZE > MAX_THREADS:
            raise OutOfResources(options.num_warps * WARP_SIZE, MAX_THREADS, "threads")
        return gpu.schedule(
            function, self._isa(), num_warps=options.num_warps, num_stages=options.num_stages
        )

    def llir(self, function: Function, metadata: Metadata) -> str:
        function.name = metadata["entry"] = spelling.entry_name(function.name)
        kernel = gpu.lower(function, self._isa(), line_info=not self.options.disable_line_info)
        limit = self.architecture.shared_bytes
        if kernel.shared_bytes > limit:
            raise OutOfResources(kernel.shared_bytes, limit, "shared memory")
        metadata.update(shared=kernel.shared_bytes, num_warps=kernel.num_warps)
        metadata.update(tensor_maps=list(kernel.maps), global_scratch_size=kernel.scratch_bytes)
        metadata["global_scratch_align"] = Tma.map_bytes
        text = kernel.text
        given = dict(self.options.extern_libs)
        libdevice = given.pop("libdevice", None)
        others = list(dict.fromkeys([*given.values(), *kernel.libraries]))
        if kernel.needs_linking:
            # libdevice comes last, since the other libraries may call it.
            text = self._machine().link(text, [*others, libdevice or toolkit.libdevice()])
            require_definitions(function, text, _SYSTEM_CALLS.__contains__)
        self._own_text = None if others else text
        return text

    def ptx(self, text: str, metadata: Metadata) -> str:
        to_ptx = partial(self._machine().to_assembly, isolated=text != self._own_text)
        ptx = spelling.escape_quotes_in_paths(keeping_call_chains(to_ptx, text))
        if knobs.nvidia.dump_nvptx:
            print(ptx)
        return ptx

    def cubin(self, ptx: str, metadata: Metadata) -> bytes:
        assemble = partial(ptxas.assemble, ptx, self.architecture)
        assembled = assemble(flags := self._ptxas_flags())
        if assembled.has_given_up and not self.options.maxnreg:
            assembled = assemble(["--minnctapersm=1", *flags])
        if knobs.nvidia.dump_ptxas_log:
            print(assembled.log, end="")
        metadata["capability"] = self.architecture.capability
        metadata.update(n_regs=assembled.registers, n_spills=assembled.spills)
        return assembled.cubin

    def _isa(self) -> Nvidia:
        return Nvidia(
            capability=self.architecture.capability,
            max_registers=self.options.maxnreg,
            flush_subnormals=self.options.enable_reflect_ftz,
            wide_offsets=self.options.wide_offsets,
            tma_for_pointers=self.options.tma_for_pointers,
        )

    def _machine(self) -> Machine:
        return Machine(named_target(self.architecture.name, f"+ptx{self._ptx_version()}"))

    def _ptx_version(self) -> int:
        major = llvm_release()
        newest = min(ptxas.newest_ptx(self.architecture), _PTX_OF_LLVM.get(major, 90))
        oldest = _FIRST_BLACKWELL_PTX if self.architecture.capability >= 100 else 0
        # LLVM ends the process over a version that is too old for the chip.
        possible = [version for version in _PTX_VERSIONS if oldest <= version <= newest]
        chosen = self.options.ptx_version or newest
        if chosen not in possible:
            raise ValueError(f"ptx_version must be one of {possible} here, got {chosen!r}")
        return chosen

    def _ptxas_flags(self) -> list[str]:
        flags = []
        if not self.options.disable_line_info:
            flags.append("--generate-line-info")
        if not self.options.enable_fp_fusion:
            flags.append("--fmad=false")
        if knobs.nvidia.disable_ptxas_opt:
            flags.append("--opt-level=0")
        flags += shlex.split(knobs.nvidia.ptxas_options or "")
        return flags + shlex.split(self.options.ptx_options)
