"""The slow path of a launch: finds or compiles the kernel for a new kind of call."""

from __future__ import annotations

import json
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from naiad import knobs
from naiad.backends import Options
from naiad.compiler.compiled import CompiledKernel
from naiad.compiler.compiler import build, get_cache_key, make_backend
from naiad.compiler.source import ASTSource
from naiad.frontend import constant_key
from naiad.runtime import locks
from naiad.runtime.calls import Call, Choice, check_launchable
from naiad.runtime.driver import driver
from naiad.runtime.specialization import choose_options, specialize

if TYPE_CHECKING:
    from naiad.runtime.jit import JITFunction


def select(
    kernel: JITFunction, call: Call, *, warmup: bool
) -> tuple[CompiledKernel | None, list[tuple[Any, Any, Any]]]:
    """The compiled kernel, or None if a hook declines it, and the guards under which it stands."""
    with locks.compiling:
        guards = [(b.holder, b.name, b.value) for b in kernel.dependencies().bindings]
        target = driver.for_place(call.place).get_target(call.device)
        backend = make_backend(target)
        options = choose_options(kernel, call, backend)
        src = specialize(kernel, call, backend, options)
        key = get_cache_key(src, backend, options)
        if knobs.compilation.override:
            key += f":{knobs.cache.override_dir}"
        if hook := knobs.runtime.add_stages_inspection_hook:
            key += f":{hook!r}"
        device = f"{target.backend}:{call.device}"
        caches = kernel.device_caches[device]
        compiled = caches[0].get(key)
        if compiled is None:
            before, after = knobs.runtime.jit_cache_hook, knobs.runtime.jit_post_compile_hook
            if before and before(**_hook_arguments(src, options, key, device, warmup)):
                return None, []
            compiled = caches[0][key] = build(src, backend, options)
            if after:
                after(**_hook_arguments(src, options, key, device, warmup))
        # Whoever empties these caches expects the next launch to compile.
        return compiled, [*guards, (kernel.device_caches, device, caches), *_entry(caches[0], key)]


def _entry(table: dict[str, Any], key: str) -> list[tuple[Any, Any, Any]]:
    """A guard that holds the table's own key object, which a lookup matches by identity."""
    return [(table, own, value) for own, value in table.items() if own == key]


def choose(kernel: JITFunction, call: Call) -> Choice | None:
    compiled, guards = select(kernel, call, warmup=False)
    if compiled is None:
        return None
    check_launchable(compiled, call)
    loaded = compiled.load(driver.for_place(call.place), call.device)
    return Choice(compiled, loaded, loaded.entry, tuple(guards), compiled.backend.divisibility)


def _hook_arguments(
    src: ASTSource, options: Options, key: str, device: str, warmup: bool
) -> dict[str, Any]:
    kernel = src.fn
    summary = {
        "name": kernel.__qualname__,
        "key": key,
        "signature": src.signature,
        "constants": [[path, constant_key(value)] for path, value in src.constants.items()],
        "attrs": list(src.attrs.items()),
        "options": vars(options),
    }
    details = vars(options) | {
        "key": key,
        "signature": src.signature,
        "device": device,
        "constants": src.constants,
        "configs": [src.attrs],
        "specialization_data": json.dumps(summary),
        "is_warmup": warmup,
    }
    parameters = ", ".join(f"{name}: {spelling}" for name, spelling in src.signature.items())
    return {
        "key": key,
        "repr": f"{src.name}({parameters})",
        "fn": SimpleNamespace(
            module=kernel.__module__, name=kernel.__qualname__, jit_function=kernel
        ),
        "compile": details,
        "is_manual_warmup": warmup,
        "already_compiled": False,
    }
