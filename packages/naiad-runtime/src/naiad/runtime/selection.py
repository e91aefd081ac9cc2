"""The slow path of a launch: finds or compiles the kernel for a new kind of call."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from naiad import knobs
from naiad.backends import BaseBackend, Options
from naiad.compiler.compiled import CompiledKernel
from naiad.compiler.compiler import build, get_cache_key, make_backend
from naiad.compiler.source import ASTSource
from naiad.runtime import locks
from naiad.runtime.calls import Call, Choice, Guard, check_launchable
from naiad.runtime.driver import driver
from naiad.runtime.serialization import deserialize, serialize
from naiad.runtime.specialization import choose_options, specialize

if TYPE_CHECKING:
    from naiad.runtime.jit import JITFunction


def choose(kernel: JITFunction, call: Call) -> Choice | None:
    """The loaded code for a launch, or None if a hook declines to compile it."""
    bindings = kernel.dependencies().bindings
    compiled, guards = select(kernel, call, warmup=False)
    if compiled is None:
        return None
    check_launchable(compiled, call)
    loaded = compiled.load(driver.for_place(call.place), call.device)
    divisibility = compiled.backend.divisibility
    return Choice(compiled, loaded, loaded.entry, (*bindings, *guards), divisibility)


def select(
    kernel: JITFunction, call: Call, *, warmup: bool
) -> tuple[CompiledKernel | None, list[Guard]]:
    with locks.compiling:
        backend = make_backend(driver.for_place(call.place).get_target(call.device))
        options = choose_options(kernel, call, backend)
        src = specialize(kernel, call, backend, options)
        return _find_or_build(src, backend, options, call.device, warmup)


def preload(kernel: JITFunction, specialization_data: str) -> CompiledKernel | None:
    with locks.compiling:
        active = driver.active
        backend = make_backend(active.get_current_target())
        src, given = deserialize(kernel, specialization_data, backend.target)
        options = backend.parse_options(given)
        return _find_or_build(src, backend, options, active.get_current_device(), warmup=True)[0]


def _find_or_build(
    src: ASTSource, backend: BaseBackend, options: Options, device: int, warmup: bool
) -> tuple[CompiledKernel | None, list[Guard]]:
    """The kernel, and guards that fail once someone takes it out of `device_caches`."""
    key = get_cache_key(src, backend, options)
    if knobs.compilation.override:
        key += f":{knobs.cache.override_dir}"
    if hook := knobs.runtime.add_stages_inspection_hook:
        key += f":{hook!r}"
    # Each launch looks these two up, which is quickest by identity.
    key, device_key = sys.intern(key), sys.intern(f"{backend.target.backend}:{device}")
    caches = src.fn.device_caches[device_key]
    compiled = caches[0].get(key)
    if compiled is None:
        before, after = knobs.runtime.jit_cache_hook, knobs.runtime.jit_post_compile_hook
        event = _describe(src, backend, options, key, device_key, warmup) if before or after else {}
        if before and before(**event):
            return None, []
        compiled = caches[0][key] = build(src, backend, options)
        if after:
            after(**event)
    return compiled, [(src.fn.device_caches, device_key, caches), (caches[0], key, compiled)]


def _describe(
    src: ASTSource, backend: BaseBackend, options: Options, key: str, device: str, warmup: bool
) -> dict[str, Any]:
    """The keywords that the jit hooks are given."""
    kernel = src.fn
    details = vars(options) | {
        "key": key,
        "signature": src.signature,
        "device": device,
        "constants": src.constants,
        "configs": [src.attrs],
        "specialization_data": serialize(src, backend.target, options, key),
        "is_warmup": warmup,
    }
    parameters = ", ".join(f"{name}: {spelling}" for name, spelling in src.signature.items())
    names = SimpleNamespace(module=kernel.__module__, name=kernel.__qualname__, jit_function=kernel)
    return {
        "key": key,
        "repr": f"{src.name}({parameters})",
        "fn": names,
        "compile": details,
        "is_manual_warmup": warmup,
        "already_compiled": False,
    }
