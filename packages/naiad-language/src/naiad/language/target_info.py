"""Compile-time tests of the target, for use inside kernels and outside."""

from __future__ import annotations

from typing import Any

from naiad.language.context import ACTIVE


def _driver() -> Any:
    """The runtime's driver, which arrives by entry point, or None without a runtime."""
    from importlib.metadata import entry_points

    return next(
        (found.load() for found in entry_points(group="naiad.language", name="driver")), None
    )


def __getattr__(name: str) -> Any:
    if name != "driver":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found = _driver()
    return found


def current_target() -> Any:
    """The target of the kernel being compiled; outside one, that of the active driver, if any."""
    semantic = ACTIVE.get()
    if semantic is not None:
        return semantic.options.target
    driver = globals().get("driver") or __getattr__("driver")
    return None if driver is None else driver.active.get_current_target()


def is_cuda() -> bool:
    return getattr(current_target(), "backend", None) == "cuda"


def cuda_capability_geq(major: int, minor: int = 0) -> bool:
    """Whether the target is an NVIDIA GPU of at least this compute capability."""
    return is_cuda() and bool(current_target().arch >= major * 10 + minor)


def is_hip() -> bool:
    return getattr(current_target(), "backend", None) == "hip"


def is_hip_cdna3() -> bool:
    return is_hip() and bool(current_target().arch == "gfx942")


def is_hip_cdna4() -> bool:
    return is_hip() and bool(current_target().arch == "gfx950")


def is_hip_gfx1250() -> bool:
    return is_hip() and bool(current_target().arch == "gfx1250")
