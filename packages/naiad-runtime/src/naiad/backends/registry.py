"""Finds backends through the `naiad.backends` entry point, and loads each on first use."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from naiad.backends.compiler import BaseBackend
from naiad.backends.driver import DriverBase
from naiad.ir.errors import NaiadError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

#: Rises whenever `BaseBackend`, `DriverBase` or `naiad/launch.h` changes incompatibly.
INTERFACE_VERSION = 1

_DISTRIBUTIONS = {name: f"naiad-{name}" for name in ("cpu", "nvidia", "amd", "sim")}
_PLUGIN_OF_TARGET = {"cuda": "nvidia", "hip": "amd"}


class BackendError(NaiadError, RuntimeError):
    """A backend is missing, broken, or made for another version of the runtime."""


class _MissingBackendError(BackendError, KeyError):
    __str__ = Exception.__str__


@dataclass(frozen=True)
class Plugin:
    """What an entry point names. Write the version as a literal, so that a mismatch shows."""

    interface_version: int
    #: None for a simulator, which runs what other backends compile.
    compiler: type[BaseBackend] | None
    driver: type[DriverBase]


class Registry(MutableMapping[str, Plugin]):
    """The backends by name. Iterating gives those that load, and warns about the rest."""

    def __init__(self) -> None:
        self._loaded: dict[str, Plugin] = {}

    @cached_property
    def _entry_points(self) -> dict[str, EntryPoint]:
        from importlib.metadata import entry_points

        return {point.name: point for point in entry_points(group="naiad.backends")}

    def installed(self) -> list[str]:
        """Every name, without loading anything."""
        return sorted({*self._entry_points, *self._loaded})

    def for_target(self, backend: str) -> Plugin:
        """The plug-in that serves targets whose `backend` field is the one given."""
        return self[_PLUGIN_OF_TARGET.get(backend, backend)]

    def __getitem__(self, name: str) -> Plugin:
        if name not in self._loaded:
            self[name] = self._load(name)
        return self._loaded[name]

    def _load(self, name: str) -> Plugin:
        # Reading every package's entry points costs more than all else in a first launch.
        if name in _DISTRIBUTIONS and "_entry_points" not in vars(self):
            with contextlib.suppress(Exception):  # The entry point's failure says more.
                own: Plugin = import_module(f"naiad.{name}").plugin
                return own
        point = self._entry_points.get(name)
        if point is None:
            if name in _DISTRIBUTIONS:
                advice = f"install the package {_DISTRIBUTIONS[name]}"
            else:
                advice = f"the installed ones are: {', '.join(self.installed()) or 'none'}"
            raise _MissingBackendError(f"the backend {name!r} is not installed; {advice}")
        try:
            plugin: Plugin = point.load()
        except (Exception, SystemExit) as error:  # Some modules exit when a library is missing.
            reason = f"{type(error).__name__}: {error}"
            message = f"the backend {name!r} ({point.value}) failed to load: {reason}"
            raise BackendError(message) from error
        return plugin

    def __setitem__(self, name: str, plugin: Plugin) -> None:
        if not isinstance(plugin, Plugin):
            raise BackendError(f"the backend {name!r} is {plugin!r}, not a naiad.backends.Plugin")
        if plugin.interface_version != INTERFACE_VERSION:
            older = "it" if plugin.interface_version < INTERFACE_VERSION else "naiad-runtime"
            raise BackendError(
                f"the backend {name!r} has interface version {plugin.interface_version} and "
                f"naiad-runtime has version {INTERFACE_VERSION}; upgrade {older}"
            )
        self._loaded[name] = plugin

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._loaded.pop(name, None)
        self._entry_points.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self._loaded or name in self._entry_points

    def __iter__(self) -> Iterator[str]:
        for name in self.installed():
            try:
                self[name]
            except BackendError as error:
                warnings.warn(str(error), RuntimeWarning, stacklevel=1)
            else:
                yield name

    def __len__(self) -> int:
        return sum(1 for _ in self)


backends = Registry()
