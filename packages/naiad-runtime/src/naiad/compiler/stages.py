"""Runs the stages from the frontend's IR to the binary, dumping and overriding them on request."""

from __future__ import annotations

import dataclasses
import json
import os
import time
from functools import partial
from typing import Any, NamedTuple

from naiad import ir, knobs
from naiad.backends import BaseBackend, Options, Stage
from naiad.ir.errors import InternalError, NaiadError
from naiad.ir.origins import written_arguments
from naiad.ir.passes import optimize
from naiad.runtime import profiling
from naiad.runtime.cache import write_atomically

Result = ir.Function | str | bytes


class Job(NamedTuple):
    #: The IR before any pass if `stage` is "ttir", and otherwise that stage's text.
    stage: str
    start: ir.Function | str
    options: Options
    metadata: dict[str, Any]
    #: The path of the kernel's files, less the extension, within the dump and override folders.
    stem: str
    #: The same in the disk cache, from the root.
    stored_stem: str


class Product(NamedTuple):
    metadata: dict[str, Any]
    #: Each stage's text or bytes, and its time in microseconds.
    asm: dict[str, str | bytes]
    times: list[tuple[str, int]]


def _make_ttir(
    backend: BaseBackend, options: Options, function: ir.Function, metadata: dict[str, Any]
) -> ir.Function:
    optimize(
        function, fuse_multiply_add=options.enable_fp_fusion, wide_offsets=options.wide_offsets
    )
    if options.instrumentation_mode:
        profiling.profiler().instrument(function, backend.target, options, metadata)
    return function


def _list_stages(backend: BaseBackend, options: Options) -> dict[str, Stage]:
    stages: dict[str, Stage] = {"ttir": partial(_make_ttir, backend, options)}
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
    # Only here, since it would make every compile worker import the language.
    from naiad.compiler.source import read_stage

    if isinstance(original, bytes):
        with open(path, "rb") as file:
            return file.read()
    text = read_stage(path)
    return text if isinstance(original, str) else _parse_like(original, text, path)


def _parse_like(original: ir.Function, text: str, path: str) -> ir.Function:
    function = ir.parse_function(text, path)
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


def _locate_in_own_text(function: ir.Function, path: str) -> None:
    """Give each op the line on which it is printed, in place of its line of Python."""
    ops = list(function.body.walk())
    for op in ops:
        op.location = ir.Location("op", 1)
    function.location = ir.Location(path, 1, function=function.name)
    marked = ir.print_function(function, locations=True).splitlines()
    plain = ir.print_function(function).splitlines()
    numbers = (number for number in range(1, len(plain)) if marked[number] != plain[number])
    for op, number in zip(ops, numbers, strict=True):
        line = plain[number]
        op.location = ir.Location(
            path, number + 1, len(line) - len(line.lstrip()), len(line), function.name
        )


def _describe_arguments(function: ir.Function, metadata: dict[str, Any]) -> None:
    arguments = function.body.arguments
    metadata["argument_types"] = _types(function)
    metadata["argument_names"] = [argument.name for argument in arguments]
    metadata["written_arguments"] = sorted(written_arguments(function))
    bodiless = ir.Function(function.name, ir.Region(arguments), function.facts)
    metadata["declaration"] = ir.print_function(bodiless)


def _resume(job: Job, backend: BaseBackend, stages: dict[str, Stage]) -> dict[str, Stage]:
    """The stages from the job's on. The first just reads the text."""
    names, path = list(stages), job.metadata["source_path"]
    if job.stage not in names or job.stage == backend.binary_ext:
        raise ValueError(f"{path} must end in a text stage's name: {', '.join(names[:-1])}")

    def read(text: str, metadata: dict[str, Any]) -> Result:
        metadata["overridden"].append(job.stage)
        if job.stage not in metadata["ir_stages"]:
            return text
        function = _parse_like(ir.parse_function(metadata["declaration"]), text, path)
        metadata["written_arguments"] = sorted(written_arguments(function))
        return function

    return {job.stage: read} | {name: stages[name] for name in names[names.index(job.stage) + 1 :]}


def run_stages(job: Job, backend: BaseBackend) -> Product:
    settings = knobs.compilation
    stages = _list_stages(backend, job.options)
    # `ir_stages` lists those whose text is the tile IR's.
    metadata = {"ir_stages": [], **job.metadata, "overridden": []}
    if job.stage != "ttir":
        stages = _resume(job, backend, stages)
    is_edited = settings.override or job.options.ir_override
    if not (is_edited or settings.dump_ir or knobs.runtime.add_stages_inspection_hook):
        skipped = backend.optional_stages - {job.stage}
        stages = {name: stage for name, stage in stages.items() if name not in skipped}
    product = Product(metadata, {}, [])
    dumped = os.path.join(knobs.cache.dump_dir, job.stem)
    result: Any = job.start
    for name, stage in stages.items():
        start = time.perf_counter_ns()
        try:
            result = stage(result, metadata)
        except ir.IRError as error:
            raise InternalError(f"stage {name} of {metadata['name']}: {error}") from error
        if settings.dump_ir:
            write_atomically(f"{dumped}.{name}", _render(result, locations=True))
        if override := _find_override(name, job.options, job.stem):
            result = _read_like(result, override)
            metadata["overridden"].append(name)
        if name == "ttir":
            _describe_arguments(result, metadata)
        if isinstance(result, ir.Function):
            metadata["ir_stages"] = sorted({*metadata["ir_stages"], name})
            if name == settings.use_ir_loc:
                _locate_in_own_text(result, f"{job.stored_stem}.{name}")
        if name in (backend.binary_ext, settings.use_ir_loc) or not settings.store_binary_only:
            product.asm[name] = _render(result)
        product.times.append((name, (time.perf_counter_ns() - start) // 1000))
    if settings.dump_ir:
        described = metadata | {"target": dataclasses.asdict(backend.target)}
        write_atomically(f"{dumped}.json", json.dumps(described, indent=1))
    return product
