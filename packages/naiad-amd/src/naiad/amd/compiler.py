"""The compiling half of the backend. A cache hit imports this module, but not `stages`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from naiad import knobs
from naiad.amd.architectures import architecture_of
from naiad.backends import BackendError, BaseBackend, GPUTarget, Options, Stage, View, source_digest
from naiad.backends.compiler import OptionError

#: The knobs that change the code. They become options, so that each kernel records its own.
_KNOBS = (
    "use_buffer_ops",
    "use_buffer_atomics",
    "buffer_ops_analyze_small_tensor_range",
    "use_block_pingpong",
    "use_in_thread_transpose",
    "use_async_copy",
    "scalarize_packed_fops",
)


@dataclass(frozen=True)
class HIPOptions(Options):
    num_stages: int = 2
    #: The least number of waves that a SIMD must have registers for. Zero leaves it open.
    waves_per_eu: int = 0
    #: The rows and columns of an MFMA instruction, 16 or 32. Zero chooses by the tile.
    matrix_instr_nonkdim: int = 0
    #: For how many MFMA instructions a lane reads its operands at once. Zero fills 16 bytes.
    kpack: int = 0
    use_buffer_ops: bool = True
    use_buffer_atomics: bool = True
    buffer_ops_analyze_small_tensor_range: bool = False
    use_block_pingpong: bool | None = None
    use_in_thread_transpose: bool | None = None
    use_async_copy: bool | None = None
    scalarize_packed_fops: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("num_stages", "waves_per_eu"):
            if not isinstance(value := getattr(self, name), int) or value < 0:
                raise OptionError(f"{name} must be 0 or more, got {value!r}")
        for name, allowed in (("matrix_instr_nonkdim", (0, 16, 32)), ("kpack", (0, 1, 2, 4))):
            if not isinstance(value := getattr(self, name), int) or value not in allowed:
                raise OptionError(f"{name} must be one of {allowed}, got {value!r}")


class HIPBackend(BaseBackend):
    binary_ext = "hsaco"
    options_class = HIPOptions
    ignored_options = frozenset({"num_ctas", "maxnreg", "launch_pdl"})
    divisibility = 16
    assumes_overlap = False
    notes_pointer_range = True
    # LLVM writes the object directly, and would have to generate the code twice.
    optional_stages = frozenset({"amdgcn"})

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self.architecture = architecture_of(target.arch)
        if target.warp_size != self.architecture.warp_size:
            lanes = self.architecture.warp_size
            raise BackendError(f"{target.arch} needs warp_size {lanes}, got {target.warp_size!r}")

    @classmethod
    def retarget(cls, target: GPUTarget, arch: str) -> GPUTarget:
        architecture = architecture_of(arch)
        return GPUTarget(target.backend, architecture.name, architecture.warp_size)

    def parse_options(self, options: Mapping[str, Any]) -> Options:
        chosen = {name: getattr(knobs.amd, name) for name in _KNOBS}
        given = {name: value for name, value in options.items() if value is not None}
        return super().parse_options(chosen | given)

    def hash(self) -> str:
        import llvmlite

        from naiad.amd import mir

        sources = source_digest("naiad.amd", "naiad.gpu", "naiad.llvm")
        return repr((sources, llvmlite.__version__, mir.fingerprint()))

    def add_stages(self, stages: dict[str, Stage], options: HIPOptions) -> None:
        from naiad.amd.stages import Stages

        steps = Stages(self.architecture, options)
        stages.update(ttgir=steps.ttgir, llir=steps.llir, amdgcn=steps.amdgcn, hsaco=steps.hsaco)

    def add_views(self, views: dict[str, View]) -> None:
        def amdgcn(asm: Mapping[str, Any], metadata: Mapping[str, Any]) -> str:
            from naiad.amd.stages import assembly_of

            return assembly_of(self.architecture, asm["llir"], metadata)

        views["amdgcn"] = amdgcn
