"""From LLVM IR text to assembly or an object file.

Every function here may be called from any thread: each compilation has its own LLVM context, and
llvmlite lets one call into LLVM run at a time.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from llvmlite import binding

from naiad.llvm import guards, slow_passes
from naiad.llvm.errors import LLVMError
from naiad.llvm.libraries import link_libraries
from naiad.llvm.targets import Target, initialize

Pipeline = Literal["none", "light", "full"]
Output = Literal["assembly", "object"]


def llvm_release() -> int:
    """The major version of llvmlite's LLVM."""
    return int(binding.llvm_version_info[0])


@functools.cache
def _target_machine(target: Target, level: int, comments: bool) -> binding.TargetMachine:
    initialize(target.triple)
    machine = binding.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.attributes, opt=level, reloc="pic", codemodel="small"
    )
    if comments:
        machine.set_asm_verbosity(True)
    return machine


@dataclass(frozen=True, slots=True)
class Machine:
    """A target and how hard to work for it. Modules need not state a triple or a data layout.

    The "light" pipeline inlines `alwaysinline` functions, promotes `alloca`s to registers and
    combines instructions. "full" is LLVM's O2 without vectorising. `level` is the code generator's.
    """

    target: Target
    pipeline: Pipeline = "none"
    level: Literal[0, 1, 2, 3] = 2
    #: Whether a CPU's assembly marks spills, loops and constants.
    comments: bool = False

    def link(self, text: str, libraries: Sequence[str | os.PathLike[str]]) -> str:
        """Bring in what `text` declares and the bitcode or `.ll` files define, and inline it."""
        with self._parsed(text) as (module, context):
            linked = link_libraries(module, context, libraries)
        return Machine(self.target, "light", self.level).optimize(linked)

    def optimize(self, text: str) -> str:
        """The module as the code generator would get it."""
        with self._parsed(text) as (module, _):
            self._run_passes(module, self.pipeline)
            return str(module)

    def to_assembly(self, text: str, *, isolated: bool = False) -> str:
        """Compile to assembly. `isolated` is as for `to_object`."""
        return self._compile(text, "assembly", isolated).decode()

    def to_object(self, text: str, *, isolated: bool = False) -> bytes:
        """Compile to a position-independent object file.

        With `isolated`, a child process does the work, so that a fatal error of LLVM becomes an
        `LLVMError`. Use it for text that a user wrote. Inline assembly that LLVM has to parse
        implies it.
        """
        if self.target.features.architecture == "nvptx64":
            raise LLVMError("LLVM writes no object files for NVIDIA; give the assembly to ptxas")
        return self._compile(text, "object", isolated)

    def _compile(self, text: str, output: Output, isolated: bool) -> bytes:
        if self.target.features.is_gpu and slow_passes.would_be_slow(text):
            return guards.call_in_child(self._generate_without_slow_passes, text, output)
        parses_assembly = output == "object" or not self.target.features.is_gpu
        if isolated or (parses_assembly and guards.has_inline_assembly(text)):
            return guards.call_in_child(self._generate, text, output)
        return self._generate(text, output)

    def _generate_without_slow_passes(self, text: str, output: Output) -> bytes:
        slow_passes.switch_off(llvm_release())
        return self._generate(text, output)

    def _generate(self, text: str, output: Output) -> bytes:
        machine = _target_machine(self.target, self.level, self.comments)
        with self._parsed(text) as (module, _):
            guards.check_intrinsics(module, self.target)
            if self.target.features.architecture == "amdgcn":
                guards.check_local_memory(module, self.target, machine.target_data)
            self._run_passes(module, self.pipeline)
            emit = machine.emit_object if output == "object" else machine.emit_assembly
            code: bytes | str = emit(module)
        return code.encode() if isinstance(code, str) else code

    @contextmanager
    def _parsed(self, text: str) -> Iterator[tuple[binding.ModuleRef, binding.ContextRef]]:
        # A context keeps every constant and type that it has seen, so sharing one would leak.
        layout = _target_machine(self.target, self.level, self.comments).target_data
        with binding.create_context() as context:
            try:
                with binding.parse_assembly(text, context) as module:
                    module.triple, module.data_layout = self.target.triple, str(layout)
                    module.verify()
                    yield module, context
            except RuntimeError as error:
                raise LLVMError(str(error).strip()) from None

    def _run_passes(self, module: binding.ModuleRef, pipeline: Pipeline) -> None:
        if pipeline == "none":
            return
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
        machine = _target_machine(self.target, self.level, self.comments)
        builder = binding.create_pass_builder(machine, tuning)
        if pipeline == "full":
            passes = builder.getModulePassManager()
        else:
            passes = binding.create_new_module_pass_manager()
            passes.add_always_inliner_pass()
            passes.add_global_dead_code_eliminate_pass()
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
        with builder, passes:
            passes.run(module, builder)
