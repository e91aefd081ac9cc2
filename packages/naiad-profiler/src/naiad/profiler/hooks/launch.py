"""The hook "triton"."""

from __future__ import annotations

import re
from typing import ClassVar

from naiad.profiler.hooks.hook import Hook


class LaunchHook(Hook):
    """Names each launch, and gives it metrics, from its kernel's `launch_metadata`.

    There is one instance, so `configure` applies to every profile that has the hook.
    """

    _instance: ClassVar[LaunchHook | None] = None
    _include: re.Pattern[str] | None = None
    _exclude: re.Pattern[str] | None = None

    def __new__(cls) -> LaunchHook:  # noqa: PYI034
        if not isinstance(cls._instance, cls):
            cls._instance = super().__new__(cls)
        return cls._instance

    def configure(self, *, include: str | None = None, exclude: str | None = None) -> None:
        """Ask only the kernels whose names match `include`, and do not match `exclude`."""
        self._include, self._exclude = (re.compile(p) if p else None for p in (include, exclude))

    def asks(self, name: str) -> bool:
        is_included = not self._include or self._include.match(name)
        return bool(is_included and not (self._exclude and self._exclude.match(name)))
