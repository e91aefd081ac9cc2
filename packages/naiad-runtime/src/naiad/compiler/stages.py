"""Runs the stages from the frontend's IR to the binary, dumping and overriding them on request."""

from __future__ import annotations

import os
import time
from functools import partial
from pathlib import Path
from typing import Any

from naiad import ir, knobs
from naiad.backends import BaseBackend, Options, Stage
from naiad.compiler.source import read_function
from naiad.ir.errors import InternalError, NaiadError
from naiad.ir.origins import written_arguments
from naiad.ir.passes import optimize
from naiad.runtime.cache import write_atomically

Result = ir.Function | str | bytes


def _make_ttir(options: Options, function: ir.Function, metadata: dict[str, Any]) -> ir.Function:
    optimize(
        function, fuse_multiply_add=options.enable_fp_fusion, wide_offsets=options.wide_offsets
    )
    return function


def _list_stages(backend: BaseBackend, options: Options) -> dict[str, Stage]:
    stages: dict[str, Stage] = {"ttir": partial(_make_ttir, options)}
    backend.add_stages(stages, options)
    if hook := knobs.runtime.add_stages_inspection_hook:
        hook(backend, stages, options, "triton", backend.target.arch)
    if options.ir_override and _extension(options.ir_override) not in stages:
        raise ValueError(
            f"ir_override={options.ir_override!r} must end in a stage's name: {', '.join(stages)}"
        )
    return stages


def _extension(path: str) -> str:
    return path.rpartition(".")[2]


def _find_override(stage: str, options: Options, stem: str) -> str | None:
    if options.ir_override and _extension(options.ir_override) == stage:
        return options.ir_override
    path = os.path.join(knobs.cache.override_dir, f"{stem}.{stage}")
    return path if knobs.compilation.override and os.path.exists(path) else None


def _read_like(original: Result, path: str) -> Result:
    if isinstance(original, bytes):
        return Path(path).read_bytes()
    if isinstance(original, str):
        return Path(path).read_text(encoding="utf-8")
    function = read_function(path)
    if function.name != original.name or _types(function) != _types(original):
        raise NaiadError(
            f"{path} must keep the kernel's name and argument types, "
            f"{original.name}({', '.join(_types(original))})"
        )
    return function


def _types(function: ir.Function) -> list[str]:
    return [str(argument.type) for argument in function.body.arguments]


def _render(result: Result, locations: bool = False) -> str | bytes:
    return result if isinstance(result, str | bytes) else ir.print_function(result, locations)


def run_stages(
    function: ir.Function,
    backend: BaseBackend,
    options: Options,
    metadata: dict[str, Any],
    stem: str,
) -> tuple[dict[str, str | bytes], list[tuple[str, int]]]:
    """Each stage's text or bytes, and its time in microseconds.

    `stem` is the path, without an extension, of the kernel's files in the dump and override folders.
    """
    asm: dict[str, str | bytes] = {}
    times = []
    result: Any = function
    metadata["overridden"] = []
    for name, stage in _list_stages(backend, options).items():
        start = time.perf_counter_ns()
        try:
            result = stage(result, metadata)
        except ir.IRError as error:
            raise InternalError(f"stage {name} of {function.name}: {error}") from error
        if knobs.compilation.dump_ir:
            path = os.path.join(knobs.cache.dump_dir, f"{stem}.{name}")
            write_atomically(path, _render(result, locations=True))
        if override := _find_override(name, options, stem):
            result = _read_like(result, override)
            metadata["overridden"].append(name)
        if name == "ttir":
            metadata["argument_types"] = _types(result)
            metadata["argument_names"] = [argument.name for argument in result.body.arguments]
            metadata["written_arguments"] = sorted(written_arguments(result))
        if name == backend.binary_ext or not knobs.compilation.store_binary_only:
            asm[name] = _render(result)
        times.append((name, (time.perf_counter_ns() - start) // 1000))
    return asm, times
