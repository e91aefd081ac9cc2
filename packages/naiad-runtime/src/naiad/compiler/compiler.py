"""`compile`: finds a kernel in the disk cache, or builds and stores it."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import time
from collections.abc import Mapping
from typing import Any

from naiad import knobs
from naiad.backends import BackendError, BaseBackend, GPUTarget, Options, backends
from naiad.backends.compiler import VENDOR_OPTIONS
from naiad.compiler.compiled import CompiledKernel, LazyDict
from naiad.compiler.idle_knobs import warn_of_idle_knobs
from naiad.compiler.source import ASTSource, IRSource, Source
from naiad.ir.errors import CompilationError
from naiad.runtime import locks
from naiad.runtime.cache import digest, load_entry, store_entry, triton_key
from naiad.runtime.driver import driver

__all__ = [
    "ASTSource",
    "CompiledKernel",
    "IRSource",
    "LazyDict",
    "compile",
    "get_cache_key",
    "make_backend",
    "max_shared_mem",
]

_LONGEST_FILE_STEM = 120


def make_backend(target: GPUTarget) -> BaseBackend:
    """The compiler for `target`, or for the architecture that TRITON_OVERRIDE_ARCH names."""
    if not isinstance(target, GPUTarget):
        raise TypeError(f"a target must be a GPUTarget, got {target!r}")
    cls = backends.for_target(target.backend).compiler
    if cls is None:
        raise BackendError(f"the backend {target.backend!r} only runs what others compile")
    arch = knobs.runtime.override_arch
    return cls(cls.retarget(target, arch) if arch else target)


def max_shared_mem(device: int) -> int:
    return int(driver.active.get_device_properties(device)["max_shared_mem"])


def check_option_names(kernel: str, backend: BaseBackend, names: Mapping[str, Any]) -> None:
    known = {member.name for member in dataclasses.fields(backend.options_class)} | VENDOR_OPTIONS
    for name in names:
        if name not in known:
            raise UnknownKeywordError(f"{kernel}() has no parameter or option {name!r}")


class UnknownKeywordError(TypeError, KeyError):
    """A `TypeError` as in Python, and a `KeyError` as in Triton."""

    __str__ = Exception.__str__


def _file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _request_key(src: Source, backend: BaseBackend, options: Options) -> str:
    significant = backend.significant_options(options)
    return digest(src.hash(), src.facts(backend), backend.target, significant)


def get_cache_key(src: Source, backend: BaseBackend, options: Options) -> str:
    """Covers everything that decides the binary."""
    files = [path for _, path in backend.significant_options(options).get("extern_libs", ())]
    files += [options.ir_override] if options.ir_override else []
    contents = [_file_digest(path) for path in files]
    stored = knobs.compilation.store_binary_only
    compiler = triton_key(), backend.hash()
    return digest(_request_key(src, backend, options), compiler, contents, stored)


def compile(
    src: Source | str | os.PathLike[str],
    target: GPUTarget | None = None,
    options: Mapping[str, Any] | None = None,
) -> CompiledKernel:
    """Compile `src` for `target`, by default the active driver's. No such device is needed.

    A path stands for the `IRSource` of that file.
    """
    if isinstance(src, str | os.PathLike):
        src = IRSource(src)
    if not isinstance(src, Source):
        raise TypeError(f"compile needs an ASTSource or an IRSource, got {type(src).__name__}")
    backend = make_backend(target or driver.active.get_current_target())
    given = dict(options or {})
    check_option_names(src.name, backend, given)
    given["debug"] = given.get("debug") or getattr(src.fn, "debug", False)
    try:
        return build(src, backend, backend.parse_options(given))
    except CompilationError as error:
        drop_compiler_frames(error)
        raise


def drop_compiler_frames(error: CompilationError) -> None:
    if not knobs.compilation.front_end_debugging:
        error.__traceback__ = None


def build(src: Source, backend: BaseBackend, options: Options) -> CompiledKernel:
    with locks.compiling:
        warn_of_idle_knobs(backend)
        start = time.perf_counter_ns()
        key = get_cache_key(src, backend, options)
        stem = src.name[:_LONGEST_FILE_STEM]
        settings = knobs.compilation
        # No key can cover what a hook or an edited file does.
        is_foreign = settings.override or knobs.runtime.add_stages_inspection_hook is not None
        must_build = is_foreign or settings.always_compile or settings.dump_ir
        entry = None if must_build else load_entry(key, stem)
        if entry:
            metadata, asm, paths = entry
            times = knobs.CompileTimes(_microseconds_since(start), [], 0)
        else:
            from naiad.compiler.stages import run_stages

            function = src.lower(backend, options)
            function.facts = dict(zip(function.body.arguments, src.facts(backend), strict=True))
            frontend_time = _microseconds_since(start)
            metadata = {"name": src.name, "hash": key, "shared": 0, **vars(options)}
            metadata["cluster_dims"] = options.num_ctas, 1, 1
            # Unlike the cache's key, this survives an edit to the compiler.
            folder = _request_key(src, backend, options)[:32]
            asm, stage_times = run_stages(function, backend, options, metadata, f"{folder}/{stem}")
            start = time.perf_counter_ns()
            metadata = json.loads(json.dumps(metadata))  # The same types as from the cache.
            paths = {} if is_foreign else store_entry(key, stem, metadata, asm)
            times = knobs.CompileTimes(frontend_time, stage_times, _microseconds_since(start))

    ignored = {name: getattr(options, name, None) for name in backend.ignored_options}
    metadata |= ignored | {"target": backend.target}
    if listener := settings.listener:
        listener(
            src=src, metadata=metadata, metadata_group=paths, times=times, cache_hit=bool(entry)
        )
    return CompiledKernel(src, backend, options, metadata, asm, paths)


def _microseconds_since(start: int) -> int:
    return (time.perf_counter_ns() - start) // 1000
