"""Finds a kernel in the cache, or builds and stores it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from naiad import knobs
from naiad.backends import BaseBackend, Options
from naiad.compiler.compiled import CompiledKernel
from naiad.compiler.idle_knobs import warn_of_idle_knobs
from naiad.compiler.source import IRSource, Source
from naiad.ir.errors import CompilationError
from naiad.runtime import locks, profiling
from naiad.runtime.cache import (
    Entry,
    FileCacheManager,
    claim_entry,
    digest,
    file_digest,
    load_entry,
    release_nothing,
    store_entry,
    triton_key,
)

if TYPE_CHECKING:
    from naiad.compiler.stages import Job, Product
    from naiad.ir import Function

_LONGEST_FILE_STEM = 120


def _digests(paths: Iterable[str]) -> dict[str, str]:
    return {path: file_digest(path) for path in paths if os.path.isfile(path)}


def _called_libraries(function: Function) -> Iterator[str]:
    from naiad.ir.ops import ExternCall

    return (op.library_path for op in function.body.walk() if type(op) is ExternCall)


def _request_key(src: Source, backend: BaseBackend, options: Options) -> str:
    significant = backend.significant_options(options)
    return digest(src.hash(), src.facts(backend), backend.target, significant)


def get_cache_key(src: Source, backend: BaseBackend, options: Options) -> str:
    """Covers everything that decides the binary."""
    files = [path for _, path in backend.significant_options(options).get("extern_libs", ())]
    files += [options.ir_override] if options.ir_override else []
    contents = [file_digest(path) for path in files]
    contents.append(src.lowered_key(backend, options))
    settings = knobs.compilation
    # Such locations name a file in the cache.
    stored = (
        settings.store_binary_only,
        settings.use_ir_loc and (settings.use_ir_loc, knobs.cache.dir),
    )
    compiler = triton_key(), backend.hash()
    if options.instrumentation_mode:
        contents.append(profiling.profiler().version())
    return digest(_request_key(src, backend, options), compiler, contents, stored)


def drop_compiler_frames(error: CompilationError) -> None:
    if not knobs.compilation.front_end_debugging:
        error.__traceback__ = None


class Build:
    """One kernel on its way from the source or the cache. Its methods need `locks.compiling`."""

    def __init__(self, src: Source, backend: BaseBackend, options: Options) -> None:
        warn_of_idle_knobs(backend)
        self._start = time.perf_counter_ns()
        self.src, self.backend, self.options = src, backend, options
        self.key = get_cache_key(src, backend, options)
        self._stem = src.name[:_LONGEST_FILE_STEM]
        settings = knobs.compilation
        # No key can cover what a hook or an edited file does.
        is_foreign = settings.override or knobs.runtime.add_stages_inspection_hook is not None
        self._writes_cache = not is_foreign
        self.reads_cache = not (is_foreign or settings.always_compile or settings.dump_ir)
        self.error: Exception | None = None
        self._entry: Entry | None = None
        self._was_found = False
        self._times = knobs.CompileTimes(0, [], 0)

    @property
    def is_done(self) -> bool:
        return self._entry is not None or self.error is not None

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """Keep the block's error for whoever asks for the kernel."""
        try:
            yield
        except Exception as error:  # noqa: BLE001
            if isinstance(error, CompilationError):
                drop_compiler_frames(error)
            self.error = self.error or error

    def find(self) -> bool:
        """Look in the cache."""
        entry = load_entry(self.key, self._stem) if self.reads_cache else None
        # Only the frontend finds the libraries that a kernel names itself, so no key covers them.
        if entry and _digests(called := entry.record["called_libraries"]) == called:
            self._entry, self._was_found, self.src.previewed = entry, True, None
            self._times = knobs.CompileTimes(_microseconds_since(self._start), [], 0)
        return self._was_found

    def lower(self) -> Job:
        """Run the frontend."""
        from naiad.compiler.stages import Job

        src, backend, options = self.src, self.backend, self.options
        start = time.perf_counter_ns()
        first: Function | str
        if isinstance(src, IRSource) and src.stage != "ttir":
            first = src.text
        else:
            first = src.lower(backend, options)
            first.facts = dict(zip(first.body.arguments, src.facts(backend), strict=True))
            # A user's Python may have answered otherwise than when the key was made.
            self.key = get_cache_key(src, backend, options)
        metadata = {"shared": 0, **src.metadata, **vars(options), "name": src.name}
        called = () if isinstance(first, str) else _called_libraries(first)
        metadata["called_libraries"] = _digests(called)
        metadata.update(hash=self.key, cluster_dims=(options.num_ctas, 1, 1))
        metadata.update(warp_size=backend.target.warp_size, backend_name=backend.target.backend)
        # Unlike the cache's key, this survives an edit to the compiler.
        folder = _request_key(src, backend, options)[:32]
        stored_stem = os.path.join(FileCacheManager(self.key).cache_dir, self._stem)
        self._times = knobs.CompileTimes(_microseconds_since(start), [], 0)
        return Job(src.stage, first, options, metadata, f"{folder}/{self._stem}", stored_stem)

    def store(self, product: Product) -> None:
        start = time.perf_counter_ns()
        metadata = json.loads(json.dumps(product.metadata))  # The same types as from the cache.
        paths = {}
        if self._writes_cache:
            paths = store_entry(self.key, self._stem, metadata, product.asm)
        self._entry = Entry(metadata, product.asm, paths)
        frontend_time = self._times.ir_initialization
        self._times = knobs.CompileTimes(frontend_time, product.times, _microseconds_since(start))

    def run(self, *, seconds: float | None = None, insist: bool = True) -> None:
        """Do whatever is left, after waiting for up to `seconds` while another process is at it.

        If that one is still at it, the build is done here too, or without `insist` stays undone.
        """
        if self.is_done:
            return
        # A build that has waited may meet other knobs, and so belong under another key.
        self.key = get_cache_key(self.src, self.backend, self.options)
        from naiad.compiler.stages import run_stages

        wait = knobs.cache.wait if seconds is None else seconds
        release = claim_entry(self.key, wait) if self.reads_cache else release_nothing
        if not (release or insist):
            return
        try:
            if not self.find():
                self.store(run_stages(self.lower(), self.backend))
        finally:
            if release:
                release()

    def kernel(self) -> CompiledKernel:
        """The result of a build that is done. The listener hears of it."""
        if self.error:
            raise self.error
        assert self._entry is not None
        metadata, asm, paths = self._entry
        src, backend, options = self.src, self.backend, self.options
        ignored = {name: getattr(options, name, None) for name in backend.ignored_options}
        metadata |= ignored | {"target": backend.target}
        if listener := knobs.compilation.listener:
            listener(
                src=src,
                metadata=metadata,
                metadata_group=paths,
                times=self._times,
                cache_hit=self._was_found,
            )
        return CompiledKernel(src, backend, options, metadata, asm, paths)


def build(src: Source, backend: BaseBackend, options: Options) -> CompiledKernel:
    with locks.compiling:
        pending = Build(src, backend, options)
        if not pending.find():
            pending.run()
    return pending.kernel()


def _microseconds_since(start: int) -> int:
    return (time.perf_counter_ns() - start) // 1000
