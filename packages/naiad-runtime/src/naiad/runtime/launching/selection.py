"""The slow path of a launch: finds or compiles the kernel for a new kind of call."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from naiad import knobs
from naiad.backends import BaseBackend, Options
from naiad.compiler.building import Build, get_cache_key
from naiad.compiler.compiled import CompiledKernel
from naiad.compiler.compiler import make_backend
from naiad.compiler.source import ASTSource
from naiad.runtime import locks, profiling
from naiad.runtime._async_compile import FutureKernel, active_mode, resolved
from naiad.runtime.driver import driver
from naiad.runtime.launching.calls import Call, Choice, check_launchable
from naiad.runtime.launching.serialization import deserialize, serialize
from naiad.runtime.launching.specialization import backend_for, choose_options, specialize

if TYPE_CHECKING:
    from naiad.runtime.jit import JITFunction

_Found = CompiledKernel | FutureKernel | None
#: Where a kernel is kept: the device's key in `device_caches`, that entry, and the kernel's key.
_Place = tuple[str, Any, str]


def choose(kernel: JITFunction, call: Call) -> Choice | None:
    """The loaded code for a launch, or None if a hook declines to compile it."""
    if kernel.is_interpreted:
        from naiad.runtime.interpreter import kernels

        return profiling.probed(kernels.choose(kernel, call), call, driver.for_place(call.place))
    bindings = kernel.dependencies().bindings
    found, place = _select(kernel, call, warmup=False)
    if (compiled := resolved(found)) is None:
        return None
    check_launchable(compiled, call)
    on = driver.for_place(call.place)
    loaded = compiled.load(on, call.device)
    # These fail once someone takes the kernel out of `device_caches`.
    device_key, caches, key = place
    guards = (kernel.device_caches, device_key, caches), (caches[0], key, compiled)
    divisibility = compiled.backend.divisibility
    choice = Choice(compiled, loaded, loaded.entry, (*bindings, *guards), divisibility)
    return profiling.probed(choice, call, on)


def warm_up(kernel: JITFunction, call: Call) -> Any:
    """The compiled kernel. While a compile mode is active it may be a `FutureKernel`."""
    if kernel.is_interpreted:
        from naiad.runtime.interpreter import kernels

        return kernels.InterpretedKernel(kernel, call)
    found, _ = _select(kernel, call, warmup=True)
    return found if active_mode.get() else resolved(found)


def _select(kernel: JITFunction, call: Call, *, warmup: bool) -> tuple[_Found, _Place]:
    # A future is waited for outside the lock, which the thread that compiles it needs.
    with locks.compiling:
        backend = backend_for(call)
        options = choose_options(kernel, call, backend)
        src = specialize(kernel, call, backend, options)
        return _find_or_build(src, backend, options, call.device, warmup)


def preload(kernel: JITFunction, specialization_data: str) -> Any:
    with locks.compiling:
        active = driver.active
        backend = make_backend(active.get_current_target())
        src, given = deserialize(kernel, specialization_data, backend.target)
        options = backend.parse_options(given)
        found, _ = _find_or_build(src, backend, options, active.get_current_device(), warmup=True)
    return found if active_mode.get() else resolved(found)


def _find_or_build(
    src: ASTSource, backend: BaseBackend, options: Options, device: int, warmup: bool
) -> tuple[_Found, _Place]:
    key = get_cache_key(src, backend, options)
    if knobs.compilation.override:
        key += f":{knobs.cache.override_dir}"
    if hook := knobs.runtime.add_stages_inspection_hook:
        key += f":{hook!r}"
    # Each launch looks these two up, which is quickest by identity.
    key, device_key = sys.intern(key), sys.intern(f"{backend.target.backend}:{device}")
    caches = src.fn.device_caches[device_key]
    kernels, place = caches[0], (device_key, caches, key)
    if key in kernels:
        return kernels[key], place
    before, after = knobs.runtime.jit_cache_hook, knobs.runtime.jit_post_compile_hook
    event = _describe(src, backend, options, key, device_key, warmup) if before or after else {}
    if before and before(**event):
        return None, place

    def settle(compiled: CompiledKernel | None) -> None:
        if compiled is None or not key.startswith(compiled.hash):
            kernels.pop(key, None)
            return
        kernels[key] = compiled
        if after:
            after(**event)

    pending = Build(src, backend, options)
    if not pending.find():
        if warmup and (mode := active_mode.get()):
            future = kernels[key] = FutureKernel(pending, settle)
            mode.submit(future)
            return future, place
        pending.run()
    settle(compiled := pending.kernel())
    return compiled, place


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
