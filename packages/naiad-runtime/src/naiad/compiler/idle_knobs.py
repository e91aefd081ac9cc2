"""Warns of knobs that are set and cannot take effect."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from importlib.util import find_spec

from naiad import knobs
from naiad.backends import BaseBackend, backends


class KnobWarning(RuntimeWarning):
    """A knob is set, and changes nothing."""


_NO_REMOTE_CACHE = "naiad has no remote cache"
_NO_C_BUILDS = "naiad builds no C code"
_UNSUPPORTED = {
    "runtime.interpret": "naiad has no interpreter, so kernels are compiled",
    "compilation.use_ir_loc": "locations always name the Python source",
    "compilation.dump_ir_extract_di_local_variables": "binaries describe no local variables",
    "compilation.instrumentation_mode": "naiad has no instrumentation",
    "cache.remote_manager_class": _NO_REMOTE_CACHE,
    "redis": _NO_REMOTE_CACHE,
    "build.cudacrt_path": _NO_C_BUILDS,
    "build.cudart_path": _NO_C_BUILDS,
    "build.impl": _NO_C_BUILDS,
}


def _set_knobs() -> Iterator[tuple[str, str, str]]:
    for group_name, group in knobs.all_groups().items():
        for name, knob in group.knob_descriptors.items():
            if knob.source(group) != "default" and getattr(group, name) not in (knob.default, None):
                yield group_name, name, knob.key
    if knobs.build.impl:
        yield "build", "impl", "knobs.build.impl"


def _why_idle(group: str, name: str, backend: BaseBackend) -> str | None:
    if group in ("nvidia", "amd") and group not in backends:
        return f"the package naiad-{group} is not installed"
    if group == "proton" and find_spec("naiad.profiler") is None:
        return "the package naiad-profiler is not installed"
    if group == "compilation" and name in backend.ignored_options:
        return f"the {backend.target.backend} backend ignores it"
    return _UNSUPPORTED.get(f"{group}.{name}") or _UNSUPPORTED.get(group)


def warn_of_idle_knobs(backend: BaseBackend) -> None:
    for group, name, variable in _set_knobs():
        if reason := _why_idle(group, name, backend):
            warnings.warn(f"{variable} is set but has no effect: {reason}", KnobWarning, 1)
