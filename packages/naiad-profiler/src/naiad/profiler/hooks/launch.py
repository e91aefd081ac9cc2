"""The hook "triton"."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from naiad.profiler import _native
from naiad.profiler.hooks.hook import Hook

_NOT_METRICS = ("name", "function", "stream")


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

    def enter(self, metadata: Any) -> None:
        from naiad.profiler.recording.hub import hub
        from naiad.profiler.scopes import COMPUTE_METADATA_SCOPE_NAME, state

        name = metadata.data["name"]
        is_left_out = self._include and not self._include.match(name)
        if is_left_out or (self._exclude and self._exclude.match(name)):
            return
        with state(COMPUTE_METADATA_SCOPE_NAME):
            found = metadata.get()
            note = hub.note({k: v for k, v in found.items() if _is_metric(k, v)})
        _native.label_launches(str(found["name"]), note)

    def exit(self, metadata: Any) -> None:
        _native.label_launches("", "")

    def deactivate(self) -> None:
        self.exit(None)


def _is_metric(name: str, value: object) -> bool:
    """Other hooks read the same metadata, so it may hold anything."""
    is_plain = isinstance(value, int | float | str | list | tuple) or hasattr(value, "tolist")
    return is_plain and name not in _NOT_METRICS
