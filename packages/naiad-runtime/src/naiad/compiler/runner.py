"""Launches a kernel that is compiled already, after checking what its code takes for granted."""

from __future__ import annotations

import copy
import dataclasses
from functools import cached_property
from typing import Any

from naiad.backends import DriverBase, LoadedKernel
from naiad.compiler.building import build
from naiad.compiler.compiled import CompiledKernel, LazyDict
from naiad.compiler.compiler import UnknownKeywordError
from naiad.compiler.source import ALIAS_GROUP
from naiad.frontend import MISSING
from naiad.knobs.hooks import Hook
from naiad.runtime import profiling
from naiad.runtime._dispatch import Dispatcher
from naiad.runtime.driver import driver
from naiad.runtime.launching.calls import Call, Choice, Parameter, check_launchable
from naiad.runtime.signatures import Path, map_leaves, native_spelling


def _expectation(path: Path, spelling: str) -> str:
    if spelling.startswith("tensordesc<"):
        return ""
    return "ignored" if spelling == "constexpr" else native_spelling(spelling)


class Runner:
    """The `run` of a `CompiledKernel`, and the owner of its loaded code."""

    def __init__(self, kernel: CompiledKernel) -> None:
        self.kernel = kernel
        self.loaded: dict[tuple[DriverBase, int], LoadedKernel] = {}
        self._general: dict[bool, CompiledKernel] = {}

    @cached_property
    def dispatcher(self) -> Dispatcher:
        src = self.kernel.src
        parameters = []
        for position, (name, tree) in enumerate(src.signature.items()):
            default = src.constants.get((position,), None if tree == "constexpr" else MISSING)
            notes_one = any(path[0] == position for path in src.constants)
            expectation = map_leaves(_expectation, tree, (position,))
            parameters.append(Parameter(name, default, expectation, notes_one, True))
        return Dispatcher(self.kernel.name, parameters, self._resolve)

    @cached_property
    def _constexprs(self) -> list[bool]:
        return [param.is_constexpr for param in getattr(self.kernel.src.fn, "params", ())]

    def with_constexprs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Fill the gaps in arguments that are those of all parameters but the `tl.constexpr` ones."""
        if len(args) != self._constexprs.count(False):
            return args
        given = iter(args)
        return tuple(None if is_constexpr else next(given) for is_constexpr in self._constexprs)

    def __call__(
        self,
        grid_x: int,
        grid_y: int,
        grid_z: int,
        stream: int | None,
        function: object,
        packed_metadata: object,
        launch_metadata: LazyDict | None,
        enter_hook: Hook | None,
        exit_hook: Hook | None,
        *args: Any,
    ) -> None:
        """Launch with the arguments that PyTorch's generated code passes."""
        grid = grid_x, grid_y, grid_z
        if launch_metadata is None:
            self.dispatcher.launch_on(stream, grid, *args)
        else:
            self.launch(stream, grid, launch_metadata, enter_hook, exit_hook, args, {})

    def launch(
        self,
        stream: int | None,
        grid: Any,
        metadata: LazyDict | None,
        enter_hook: Hook | None,
        exit_hook: Hook | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        if metadata and enter_hook:
            enter_hook(metadata)
        try:
            self.dispatcher.launch_on(stream, grid, *args, **kwargs)
        finally:
            if metadata and exit_hook:
                exit_hook(metadata)

    def _resolve(self, call: Call) -> Choice:
        kernel = self.kernel
        self._check_types(call)
        target = kernel.backend.target
        if any(slot.bounds for slot in call.slots):
            on = driver.for_place(call.place)
        else:
            on = driver.for_target(target)
        if (found := on.get_target(call.device).backend) != target.backend:
            raise ValueError(
                f"{kernel.name}() is compiled for {target.backend}, but its tensors are for {found}"
            )
        wide = kernel.options.wide_offsets or (call.is_wide and self._has_source())
        if wide != kernel.options.wide_offsets or not self._keeps_promises(call):
            kernel = self._generalize(wide)
        check_launchable(kernel, call)
        loaded = kernel.load(on, call.device)
        choice = Choice(kernel, loaded, loaded.entry, (), kernel.backend.divisibility)
        return profiling.probed(choice, call, on)

    def _check_types(self, call: Call) -> None:
        kernel = self.kernel
        for name in call.options:
            raise UnknownKeywordError(f"{kernel.name}() is compiled, and has no parameter {name!r}")
        given = [*call.slots, None]
        for (path, spelling), slot in zip(kernel.src.arguments(), given, strict=False):
            expected = native_spelling(spelling)
            actual = "a constant"
            if slot and slot.parameter == path[0]:
                actual = "*" * slot.is_pointer + slot.element
            # Bytes serve as memory of any type, as for a workspace.
            if actual != expected and not (actual in ("*i8", "*u8") and expected[0] == "*"):
                raise TypeError(
                    f"{kernel.name}(): argument '{list(kernel.src.signature)[path[0]]}' was compiled "
                    f"as {spelling}, got {actual}"
                )
        hidden = getattr(kernel.metadata, "hidden_arguments", 0)
        if len(call.slots) + hidden != len(kernel.metadata.argument_types):
            raise TypeError(f"{kernel.name}() is given a descriptor of another rank")

    def _has_source(self) -> bool:
        """PyTorch strips the function from a kernel that it pickles, and a late stage has none."""
        src = self.kernel.src
        return src.stage == "ttir" and (src.fn is None or src.fn.fn is not None)

    def _keeps_promises(self, call: Call) -> bool:
        src, backend = self.kernel.src, self.kernel.backend
        # A group that only the backend assumes is no promise: such kernels run as in Triton.
        groups = {}
        arguments = zip(src.arguments(), src.facts(backend), call.slots, strict=True)
        for index, ((path, _), facts, slot) in enumerate(arguments):
            # The dispatcher tells calls apart only up to the backend's divisibility.
            if slot.bits % min(facts.divisibility, backend.divisibility):
                return False
            if path in src.constants and not slot.is_one:
                return False
            if facts.pointer_range == 32 and slot.bounds and not slot.is_small:
                return False
            is_promised = any(name == ALIAS_GROUP for name, _ in src.attrs.get(path, ()))
            if is_promised and facts.alias_group is not None:
                if slot.bounds is None:
                    return False
                groups[index] = facts.alias_group
        return all(
            groups[written] == groups[other]
            for written in groups.keys() & self.kernel.metadata.written_arguments
            for other in groups
            if call.slots[written].group == call.slots[other].group
        )

    def _generalize(self, wide: bool) -> CompiledKernel:
        """The same kernel, compiled with no promise about any argument's value."""
        kernel = self.kernel
        if wide not in self._general:
            if not self._has_source():
                raise ValueError(
                    f"{kernel.name}() was compiled for arguments with other alignment, overlap or "
                    "values, and its source is gone"
                )
            src = copy.copy(kernel.src)
            paths = [path for path, _ in src.arguments()]
            src.constants = {path: v for path, v in src.constants.items() if path not in paths}
            src.attrs = {path: [(ALIAS_GROUP, None)] for path in paths}
            options = dataclasses.replace(kernel.options, wide_offsets=wide)
            self._general[wide] = build(src, kernel.backend, options)
        return self._general[wide]
