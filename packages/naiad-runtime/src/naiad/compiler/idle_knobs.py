"""Warns of knobs that are set and cannot take effect."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from importlib.util import find_spec

from naiad import knobs
from naiad.backends import BaseBackend, backends


class KnobWarning(RuntimeWarning):
    """A knob is set, and changes nothing."""


_UNSUPPORTED = {
    "compilation.dump_ir_extract_di_local_variables": "binaries describe no local variables",
}


def _set_knobs() -> Iterator[tuple[str, str, str]]:
    for group_name, group in knobs.all_groups().items():
        for name, knob in group.knob_descriptors.items():
            if knob.source(group) != "default" and getattr(group, name) not in (knob.default, None):
                yield group_name, name, knob.key


def _why_remote_is_idle(group: str) -> str | None:
    from naiad.runtime.cache.remote import RemoteCacheManager

    manager = knobs.cache.manager_class
    if not knobs.cache.remote_manager_class:
        return "TRITON_REMOTE_CACHE_BACKEND is not set"
    if group == "cache" and manager and not issubclass(manager, RemoteCacheManager):
        return "TRITON_CACHE_MANAGER names a class that is no RemoteCacheManager"
    return None


def _why_idle(group: str, name: str, backend: BaseBackend) -> str | None:
    if group == "redis" or (group == "cache" and name.startswith("remote_")):
        return _why_remote_is_idle(group)
    if name == "use_ir_loc":
        stages = ["ttir"] if backend.target.backend == "cpu" else ["ttir", "ttgir"]
        is_known = knobs.compilation.use_ir_loc in stages
        return None if is_known else f"it must be {' or '.join(stages)} for this target"
    if name == "override" and not os.path.isdir(knobs.cache.override_dir):
        return f"there is no folder {knobs.cache.override_dir}"
    if group in ("nvidia", "amd") and group not in backends:
        return f"the package naiad-{group} is not installed"
    if group == "proton" and find_spec("naiad.profiler") is None:
        return "the package naiad-profiler is not installed"
    if group == "compilation" and name in backend.ignored_options:
        return f"the {backend.target.backend} backend ignores it"
    return _UNSUPPORTED.get(f"{group}.{name}")


def warn_of_idle_knobs(backend: BaseBackend) -> None:
    for group, name, variable in _set_knobs():
        if reason := _why_idle(group, name, backend):
            warnings.warn(f"{variable} is set but has no effect: {reason}", KnobWarning, 1)
