"""The CPU's compiler, as the runtime sees it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from naiad.backends.compiler import BaseBackend, Options, Stage, View, source_digest
from naiad.ir import Effect, Function, Op, clone, ops
from naiad.llvm.errors import LLVMError
from naiad.llvm.targets import Target, host_target, named_target

if TYPE_CHECKING:
    from naiad.llvm.machine import Machine


def processor_named(arch: int | str) -> Target:
    """LLVM's name for a processor. An empty one means the host."""
    host = host_target()
    processor = host if arch in ("", host.cpu) else named_target(str(arch))
    if processor.features.is_gpu:
        raise LLVMError(f"{arch} is a GPU, but the kernel is being compiled for the CPU")
    return processor


def _may_wait(op: Op) -> bool:
    """Whether the op could be part of a wait for another program."""
    if op.regions:
        return type(op) is ops.While
    return type(op) is not ops.Barrier and Effect.ORDER in op.effects


class CPUBackend(BaseBackend):
    binary_ext = "obj"
    ignored_options = frozenset(
        {"num_warps", "num_ctas", "num_stages", "maxnreg", "launch_pdl", "disable_line_info"}
    )

    @cached_property
    def processor(self) -> Target:
        return processor_named(self.target.arch)

    @cached_property
    def machine(self) -> Machine:
        from naiad.llvm.machine import Machine

        return Machine(self.processor)

    def hash(self) -> str:
        import llvmlite

        sources = source_digest("naiad.cpu", "naiad.llvm")
        return f"{sources} {llvmlite.__version__} {self.processor.key}"

    def add_stages(self, stages: dict[str, Stage], options: Options) -> None:
        stages["llir"] = lambda function, metadata: self.make_llir(function, metadata, options)
        stages["obj"] = self.make_object

    def add_views(self, views: dict[str, View]) -> None:
        def assembly(stages: Mapping[str, Any], _: Mapping[str, Any]) -> str:
            return self.machine.to_assembly(stages["llir"])

        views["asm"] = assembly

    def make_object(self, text: str, metadata: dict[str, Any]) -> bytes:
        # LLVM ends the process on some mistakes, so code that naiad did not write compiles apart.
        foreign = metadata["links_libraries"] or "llir" in metadata["overridden"]
        return self.machine.to_object(text, isolated=foreign)

    def make_llir(
        self,
        function: Function,
        metadata: dict[str, Any],
        options: Options,
        line_info: bool = False,
    ) -> str:
        from naiad.cpu.lowering import lower_function
        from naiad.cpu.preparing import prepare
        from naiad.llvm.libraries import require_definitions
        from naiad.llvm.lines import LineTable, NumberedLines
        from naiad.llvm.loading import process_defines

        function, features = clone(function), self.processor.features
        merged_programs = prepare(function, features, reorder_float_sums=options.enable_fp_fusion)
        lines = LineTable(function, line_info)
        if options.instrumentation_mode and not line_info:
            lines = NumberedLines(function)
            metadata["call_chains"] = lines.call_chains
        lowered = lower_function(function, features, options.enable_asan, lines)
        metadata.update(
            processor=self.target.arch,
            arena_bytes=lowered.arena_bytes,
            work=lowered.work,
            sites=lowered.sites,
            merged_programs=merged_programs,
            communicates=any(map(_may_wait, function.body.walk())),
        )
        calls = [op for op in function.body.walk() if type(op) is ops.ExternCall]
        paths = [call.library_path for call in calls] + [path for _, path in options.extern_libs]
        libraries = [path for path in dict.fromkeys(paths) if path]
        metadata["links_libraries"] = bool(calls and libraries)
        if not calls:
            return lowered.text
        text = self.machine.link(lowered.text, libraries) if libraries else lowered.text
        require_definitions(function, text, process_defines)
        return text
