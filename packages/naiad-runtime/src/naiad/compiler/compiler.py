"""`compile`: chooses the backend and the options for a source, and builds it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from naiad import knobs
from naiad.backends import BackendError, BaseBackend, GPUTarget, backends
from naiad.backends.compiler import VENDOR_OPTIONS
from naiad.compiler.building import build, drop_compiler_frames, get_cache_key
from naiad.compiler.compiled import CompiledKernel, LazyDict
from naiad.compiler.source import ASTSource, IRSource, Source
from naiad.ir.errors import CompilationError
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


def make_backend(target: GPUTarget, arch: str | None = None) -> BaseBackend:
    """The compiler for `target`, or for the architecture that `arch` or TRITON_OVERRIDE_ARCH names."""
    if not isinstance(target, GPUTarget):
        raise TypeError(f"a target must be a GPUTarget, got {target!r}")
    cls = backends.for_target(target.backend).compiler
    if cls is None:
        raise BackendError(f"the backend {target.backend!r} only runs what others compile")
    arch = arch or knobs.runtime.override_arch
    return cls(cls.retarget(target, arch) if arch else target)


def max_shared_mem(device: int) -> int:
    return int(driver.active.get_device_properties(device)["max_shared_mem"])


def check_option_names(kernel: str, backend: BaseBackend, names: Mapping[str, Any]) -> None:
    known = {member.name for member in dataclasses.fields(backend.options_class)} | VENDOR_OPTIONS
    for name in names:
        if name not in known and name != "arch":
            raise UnknownKeywordError(f"{kernel}() has no parameter or option {name!r}")


class UnknownKeywordError(TypeError, KeyError):
    """A `TypeError` as in Python, and a `KeyError` as in Triton."""

    __str__ = Exception.__str__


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
    if src.target and target and target != src.target:
        raise ValueError(f"the {src.stage} of {src.name} is for {src.target}, not for {target}")
    target = target or src.target or driver.active.get_current_target()
    backend = make_backend(target, (options or {}).get("arch"))
    fields = dataclasses.fields(backend.options_class)
    given = {each.name: src.metadata[each.name] for each in fields if each.name in src.metadata}
    given.update(options or {})
    check_option_names(src.name, backend, given)
    given["debug"] = given.get("debug") or getattr(src.fn, "debug", False)
    try:
        return build(src, backend, backend.parse_options(given))
    except CompilationError as error:
        drop_compiler_frames(error)
        raise
