"""Settings, each of which can be given in Python or by an environment variable.

Read a knob as `knobs.group.name` where it is used: tests replace whole groups.
"""

from __future__ import annotations

import sys
from types import ModuleType

from naiad.knobs import groups
from naiad.knobs.descriptors import (
    Knob,
    base_knobs,
    env,
    env_bool,
    env_class,
    env_int,
    env_opt_bool,
    env_opt_str,
    env_str,
    note_change,
)
from naiad.knobs.hooks import CompileTimes, HookChain
from naiad.knobs.tools import NvidiaTool

__all__ = [
    "CompileTimes",
    "HookChain",
    "Knob",
    "NvidiaTool",
    "all_groups",
    "amd",
    "autotuning",
    "base_knobs",
    "build",
    "cache",
    "compilation",
    "env",
    "env_bool",
    "env_class",
    "env_int",
    "env_opt_bool",
    "env_opt_str",
    "env_str",
    "language",
    "nvidia",
    "propagate_env",
    "proton",
    "redis",
    "refresh_knobs",
    "runtime",
]

#: Whether setting a knob also sets its variable, so that child processes follow.
propagate_env = True

build = groups.build_knobs()
redis = groups.redis_knobs()
cache = groups.cache_knobs()
compilation = groups.compilation_knobs()
autotuning = groups.autotuning_knobs()
runtime = groups.runtime_knobs()
language = groups.language_knobs()
nvidia = groups.nvidia_knobs()
amd = groups.amd_knobs()
proton = groups.proton_knobs()


def all_groups() -> dict[str, base_knobs]:
    return {name: group for name, group in globals().items() if isinstance(group, base_knobs)}


def refresh_knobs() -> None:
    """Read again the variables that are otherwise read once, dropping values set in Python."""
    for group in all_groups().values():
        for name, knob in group.knob_descriptors.items():
            if knob.latched:
                knob.refresh()
                delattr(group, name)


class _WatchedModule(ModuleType):
    """Tells the dispatcher when a whole group is replaced."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        note_change()


sys.modules[__name__].__class__ = _WatchedModule
