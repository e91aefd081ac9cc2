"""What a launch finds in place of compiled code."""

from __future__ import annotations

import bdb
import itertools
import math
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from types import FrameType, TracebackType
from typing import Any

from naiad import frontend
from naiad.backends import BaseBackend, DriverBase, LoadedKernel, Options, Stage
from naiad.compiler.compiled import CompiledKernel
from naiad.compiler.source import ASTSource, frontend_options
from naiad.frontend.errors import diagnose
from naiad.ir import Location, expand_macros, ops
from naiad.ir.errors import CompilationError, Diagnostic, NaiadError, ProgramId
from naiad.ir.origins import written_arguments
from naiad.runtime._dispatch import PythonEntry
from naiad.runtime.driver import driver
from naiad.runtime.errors import InterpreterError
from naiad.runtime.interpreter.arguments import Arguments, RawArgument, copied_to_host
from naiad.runtime.interpreter.bodies import Body, Interpreter, location_in
from naiad.runtime.interpreter.tracing import Checker
from naiad.runtime.interpreter.values import Evaluator, LaunchMemory
from naiad.runtime.jit import JITFunction
from naiad.runtime.launching.calls import HOST, Call, Choice, check_launchable
from naiad.runtime.launching.specialization import backend_for, choose_options, typed_source


class NotCompilableWarning(Diagnostic, RuntimeWarning):
    """A kernel ran in the interpreter, and the compiler would refuse it."""

    severity = "warning"


class InterpretedFunction(JITFunction):
    """A kernel that is interpreted whatever TRITON_INTERPRET says."""

    is_interpreted = True


class _NoBackend(BaseBackend):
    """Has the target that the kernel would be compiled for, and makes nothing."""

    binary_ext = "python"

    def hash(self) -> str:
        return ""

    def add_stages(self, stages: dict[str, Stage], options: Any) -> None:
        pass


def _stack_below(outermost: FrameType) -> Location:
    frames, frame = [], sys._getframe()
    while frame is not outermost and frame.f_back is not None:
        frames.append((frame, frame.f_lasti))
        frame = frame.f_back
    return location_in(reversed(frames))


def _entries_of(error: Exception) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next


def _drop_last_own_frames(error: Exception) -> None:
    """End the traceback in the user's code, where a post-mortem debugger then starts."""
    for entry in reversed(list(_entries_of(error))):
        if not entry.tb_frame.f_globals.get("__name__", "").startswith("naiad."):
            entry.tb_next = None
            return


class InterpretedKernel(CompiledKernel):
    """One specialisation. It has no stages, and `objection` is what the compiler would raise."""

    src: ASTSource
    is_interpreted = True

    def __init__(self, kernel: JITFunction, call: Call) -> None:
        real = backend_for(call)
        options: Options = choose_options(kernel, call, real)
        src = typed_source(kernel, call)
        self.settings = frontend_options(real, options)
        self._has_warned = self._has_read_outside = False
        self._on_host = call.place == HOST
        self._read_only = {n for n, slot in enumerate(call.slots) if slot.read_only}
        names = [kernel.arg_names[slot.parameter] for slot in call.slots]
        self._pointers = {n: names[n] for n, slot in enumerate(call.slots) if slot.is_pointer}
        written = self._pointers.keys() - self._read_only
        self._may_wait = True
        try:
            function = frontend.lower(
                kernel, src.signature, src.constants, {}, self.settings, inliner=Checker
            )
            expand_macros(function)
            written = set(written_arguments(function))
            self._may_wait = any(isinstance(op, ops.While) for op in function.body.walk())
        except frontend.CompileTimeAssertionFailure:
            raise
        except CompilationError as error:
            self.objection = error
        metadata = vars(options) | {"name": src.name, "hash": src.hash(), "shared": 0}
        metadata |= {"argument_names": names, "written_arguments": sorted(written)}
        metadata |= {"argument_types": [each for _, each in src.arguments()], "target": real.target}
        stages = {_NoBackend.binary_ext: kernel.src.encode()}
        super().__init__(src, _NoBackend(real.target), options, metadata, stages, {})

    def load(self, on: DriverBase, device: int) -> LoadedKernel:
        from naiad.compiler.runner import Runner

        loaded: LoadedKernel = PythonEntry(partial(self._launch, on))
        self.run, self.module, self.n_regs, self.n_spills = Runner(self), loaded, 0, 0
        return loaded

    def _launch(
        self, on: DriverBase, given: Sequence[Any], grid: ProgramId, device: int, stream: object
    ) -> None:
        if self.options.launch_cooperative_grid and self._may_wait and math.prod(grid) > 1:
            raise NaiadError(
                f"{self.name}() needs a cooperative launch, but the interpreter runs one program "
                "at a time"
            )
        memory = LaunchMemory(strict_loads=self.options.enable_asan)
        memory.has_warned = self._has_read_outside
        raw = [RawArgument(*each) for each in given]
        copies = copied_to_host(raw, self._pointers, memory, on, device)
        with nullcontext(raw) if self._on_host else copies as arguments:
            try:
                self._run_programs(arguments, grid, memory)
            except Exception as error:
                if not self.settings.front_end_debugging:
                    _drop_last_own_frames(error)
                is_final = isinstance(error, NaiadError | Warning | bdb.BdbQuit)
                if is_final and not isinstance(error, CompilationError):
                    raise
                raise self._explain(error).with_traceback(error.__traceback__) from error
            finally:
                self._has_read_outside = memory.has_warned
        if self.objection and not self._has_warned:
            self._has_warned, refusal = True, self.objection
            message = f"the interpreter ran this, but it does not compile: {refusal.message}"
            warning = NotCompilableWarning(refusal.location, message, refusal.notes, refusal.help)
            warnings.warn(warning, stacklevel=2)

    def _run_programs(
        self, raw: Sequence[RawArgument], grid: ProgramId, memory: LaunchMemory
    ) -> None:
        kernel, src = self.src.fn, self.src
        locate = partial(_stack_below, sys._getframe())
        evaluator = Evaluator(memory, grid, self.options.wide_offsets, locate)
        # A check that got to the end has shown what `static_print` shows.
        interpreter = Interpreter(evaluator, self.settings, self.objection is not None)
        with interpreter.activate():
            declare = Arguments(src.constants, raw, self._read_only, memory).declare
            arguments = [declare(param, src.signature[param.name]) for param in kernel.params]
            function = Body.of(kernel).function
            for z, y, x in itertools.product(*map(range, reversed(grid))):
                evaluator.program.program_id = x, y, z
                function(*arguments)

    def _explain(self, error: Exception) -> InterpreterError:
        frames = [(entry.tb_frame, entry.tb_lasti) for entry in _entries_of(error)]
        found = diagnose(error, location_in(frames))
        # The compiler names the operands and their types, where this error would show their values.
        if self.objection and self.objection.location.line == found.location.line:
            found = self.objection
        return InterpreterError(found.location, found.message, found.notes, found.help)


def choose(kernel: JITFunction, call: Call) -> Choice:
    bindings = kernel.dependencies().bindings
    interpreted = InterpretedKernel(kernel, call)
    check_launchable(interpreted, call)
    loaded = interpreted.load(driver.for_place(call.place), call.device)
    return Choice(interpreted, loaded, loaded.entry, bindings, 1)
