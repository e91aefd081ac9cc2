"""The stages from the optimised IR to a code object."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from naiad import gpu, knobs
from naiad.amd import linking, mir, toolkit
from naiad.amd.architectures import MAX_THREADS, Architecture
from naiad.amd.compiler import HIPOptions
from naiad.amd.isa import Amd, services
from naiad.amd.resources import read_resources
from naiad.gpu.ops import Program
from naiad.ir import Function, ops
from naiad.llvm.guards import has_inline_assembly
from naiad.llvm.libraries import require_definitions
from naiad.llvm.machine import Machine
from naiad.llvm.targets import named_target
from naiad.runtime.errors import OutOfResources

Metadata = dict[str, Any]

#: A module this long may overflow the scratch memory, for which LLVM ends its process.
_LONG_TEXT = 2 << 20
_TARGET_DIRECTIVE = re.compile(r"^\s*\.amdgcn_target\b", re.MULTILINE)


def machine_for(architecture: Architecture) -> Machine:
    return Machine(named_target(architecture.name), comments=True)


def assembly_of(architecture: Architecture, llir: str, metadata: Mapping[str, Any]) -> str:
    if swapped := metadata.get("swapped_assembly"):
        return str(swapped)
    return machine_for(architecture).to_assembly(llir, isolated=_is_risky(llir, metadata))


def _is_risky(llir: str, metadata: Mapping[str, Any]) -> bool:
    """Whether LLVM may end the process over this text, so that a child must compile it."""
    is_edited = bool(metadata["overridden"]) or metadata["has_foreign_code"]
    return is_edited or len(llir) > _LONG_TEXT or _digest(llir) != metadata["llir_digest"]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@dataclass
class Stages:
    """The steps of one compilation."""

    architecture: Architecture
    options: HIPOptions
    #: The assembly that `amdgcn` gave, and the LLVM IR that it came from.
    _generated: tuple[str, str] | None = None

    def ttgir(self, function: Function, metadata: Metadata) -> Function:
        options = self.options
        isa = self._isa(function, options.num_warps)
        return gpu.schedule(function, isa, options.num_warps, options.num_stages)

    def llir(self, function: Function, metadata: Metadata) -> str:
        first = next(iter(function.body.ops), None)
        isa = self._isa(function, first.warps if type(first) is Program else 1)
        kernel = gpu.lower(function, isa, line_info=not self.options.disable_line_info)
        if kernel.shared_bytes > self.architecture.shared_bytes:
            raise OutOfResources(
                kernel.shared_bytes, self.architecture.shared_bytes, "shared memory"
            )
        text, given = kernel.text, dict(self.options.extern_libs)
        ocml = given.pop("ocml", None)
        foreign = [op for op in function.body.walk() if isinstance(op, ops.Foreign)]
        if kernel.needs_linking:
            libraries = list(dict.fromkeys([*given.values(), *kernel.libraries]))
            text = toolkit.link(machine_for(self.architecture), text, libraries, ocml, metadata)
            require_definitions(function, text, lambda symbol: False)
        metadata.update(entry=function.name, shared=kernel.shared_bytes, messages=isa.messages)
        metadata.update(num_warps=kernel.num_warps, warp_size=isa.warp_size)
        metadata["has_foreign_code"] = bool(ocml) or not all(map(services.is_query, foreign))
        metadata["llir_digest"] = _digest(text)
        return text

    def amdgcn(self, llir: str, metadata: Metadata) -> str:
        metadata.pop("swapped_assembly", None)
        machine, name = machine_for(self.architecture), f"{metadata['name']}_{_digest(llir)[:16]}"
        if folder := knobs.amd.dump_mir:
            mir.dump(machine, llir, Path(folder, f"{name}.mir"))
        if folder := knobs.amd.swap_mir:
            swapped = mir.resume(self.architecture, Path(folder, f"{name}.mir"))
            if swapped:
                metadata["swapped_assembly"] = swapped
                return swapped
        assembly = assembly_of(self.architecture, llir, metadata)
        self._generated = assembly, llir
        return assembly

    def hsaco(self, text: str, metadata: Metadata) -> bytes:
        """`text` is assembly, or LLVM IR if that stage was left out."""
        settings = knobs.amd
        is_assembly = _TARGET_DIRECTIVE.search(text) is not None
        if text != metadata.get("swapped_assembly"):
            metadata.pop("swapped_assembly", None)
        wants_assembly = settings.dump_amdgcn or settings.dump_mir or settings.swap_mir
        if not is_assembly and (wants_assembly or has_inline_assembly(text)):
            text, is_assembly = self.amdgcn(text, metadata), True
        if settings.dump_amdgcn:
            print(text)
        assembly, llir = self._generated or ("", text)
        if is_assembly and (text != assembly or has_inline_assembly(llir)):
            relocatable = toolkit.assemble(self.architecture, text)
        else:
            machine = machine_for(self.architecture)
            relocatable = machine.to_object(llir, isolated=_is_risky(llir, metadata))
        code_object = linking.link(relocatable)
        used, shared = read_resources(code_object), metadata["shared"]
        if shared + used.static_shared > self.architecture.shared_bytes:
            limit = self.architecture.shared_bytes
            raise OutOfResources(shared + used.static_shared, limit, "shared memory")
        metadata.update(n_regs=used.registers, n_scalar_regs=used.scalar_registers)
        metadata["n_spills"] = used.scratch_bytes // 4
        metadata["occupancy"] = self.architecture.occupancy(
            used.registers, shared, metadata["num_warps"]
        )
        return code_object

    def _isa(self, function: Function, warps: int) -> Amd:
        threads = warps * self.architecture.warp_size
        if threads > MAX_THREADS:
            raise OutOfResources(threads, MAX_THREADS, "threads")
        has_several_dots = sum(isinstance(op, ops.Dot) for op in function.body.walk()) > 1
        return Amd(self.architecture, self.options, warps, has_several_dots)
