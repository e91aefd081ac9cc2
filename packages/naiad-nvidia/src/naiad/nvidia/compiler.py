"""The compiling half of the backend. A cache hit imports this module, but not `stages`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from naiad import knobs
from naiad.backends import BaseBackend, GPUTarget, Options, Stage, View, source_digest
from naiad.backends.compiler import OptionError
from naiad.nvidia import toolkit
from naiad.nvidia.architectures import HOPPER, architecture_of

_MAX_REGISTERS = 255


@dataclass(frozen=True)
class CUDAOptions(Options):
    default_dot_input_precision: str = "tf32"
    #: The version of PTX to write, such as 87. By default, the newest that the tools share.
    ptx_version: int | None = None
    #: More arguments for `ptxas`, as a shell would split them.
    ptx_options: str = ""
    #: Whether libdevice's fp32 functions may take subnormal numbers for zero.
    enable_reflect_ftz: bool = True
    #: Whether block pointers and tiles of pointers may use TMA, as descriptors do.
    tma_for_pointers: bool = True
    #: How many fp8 products `wgmma` may sum in its own precision, where a dot does not say.
    max_num_imprecise_acc_default: int = 0
    marks_blocks: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.num_stages, int) or self.num_stages < 0:
            raise OptionError(f"num_stages must be 0 or more, got {self.num_stages!r}")
        limit = self.maxnreg
        if limit is not None and not (isinstance(limit, int) and 1 <= limit <= _MAX_REGISTERS + 1):
            raise OptionError(f"maxnreg must be from 1 to {_MAX_REGISTERS + 1}, got {limit!r}")


class CUDABackend(BaseBackend):
    binary_ext = "cubin"
    options_class = CUDAOptions
    # A program is always one thread block, which gives the same results as a cluster would.
    ignored_options = frozenset({"num_ctas"})
    divisibility = 16
    assumes_overlap = False

    def __init__(self, target: GPUTarget) -> None:
        super().__init__(target)
        self.architecture = architecture_of(target.arch)

    @classmethod
    def retarget(cls, target: GPUTarget, arch: str) -> GPUTarget:
        return dataclasses.replace(target, arch=architecture_of(arch).capability)

    def parse_options(self, options: Mapping[str, Any]) -> Options:
        given = {name: value for name, value in options.items() if value is not None}
        if self.architecture.capability == HOPPER:
            given = {"max_num_imprecise_acc_default": 1 << 30, "marks_blocks": True} | given
        return super().parse_options(given)

    def hash(self) -> str:
        import llvmlite

        settings = knobs.nvidia
        # With a version to assume, a machine that lacks the tools can still read a cache.
        tools = settings.mock_ptx_version or toolkit.fingerprint(self.architecture)
        sources = source_digest("naiad.nvidia", "naiad.gpu", "naiad.llvm")
        flags = settings.ptxas_options, settings.disable_ptxas_opt
        return repr((sources, llvmlite.__version__, tools, flags))

    def add_stages(self, stages: dict[str, Stage], options: CUDAOptions) -> None:
        from naiad.nvidia.stages import Stages

        steps = Stages(self.architecture, options)
        stages.update(ttgir=steps.ttgir, llir=steps.llir, ptx=steps.ptx, cubin=steps.cubin)

    def add_views(self, views: dict[str, View]) -> None:
        from naiad.nvidia.disassembly import sass

        views["sass"] = lambda asm, metadata: sass(asm["cubin"])
