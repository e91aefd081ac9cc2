"""The `naiad info` subcommand."""

import argparse
import platform
import sys
from collections.abc import Callable, Iterable

from naiad import knobs
from naiad.backends import backends
from naiad.backends.compiler import GPUTarget
from naiad.cli.versions import installed_version, naiad_versions
from naiad.runtime.driver import driver

_LIBRARIES = ("llvmlite", "numpy", "ml_dtypes", "torch")
_PROGRAMS = ("ptxas", "cuobjdump", "nvdisasm")


def info(arguments: list[str]) -> int:
    """Print the backends, devices and tools that naiad finds."""
    argparse.ArgumentParser("naiad info", description=info.__doc__).parse_args(arguments)
    print(naiad_versions())
    print(f"Python {platform.python_version()} ({sys.executable}) on {platform.platform()}")
    _section("Backends and devices", backends.installed(), _backend)
    _section("Tools", _LIBRARIES, lambda name: installed_version(name) or "not installed")
    _rows(_PROGRAMS, _program)
    settings = {
        "target": lambda: _target(driver.active.get_current_target()),
        "cache": lambda: knobs.cache.dir,
    }
    _section("In use", settings, lambda name: settings[name]())
    return 0


def _section(title: str, names: Iterable[str], describe: Callable[[str], str]) -> None:
    print(f"\n{title}")
    _rows(names, describe)


def _rows(names: Iterable[str], describe: Callable[[str], str]) -> None:
    for name in names:
        try:
            text = describe(name)
        except Exception as error:  # noqa: BLE001 - people run this command when things are broken
            text = f"error: {error}"
        print(f"  {name:<11}{text}")


def _target(target: GPUTarget) -> str:
    return f"{target.backend} {target.arch}"


def _backend(name: str) -> str:
    plugin = backends[name]
    if not plugin.driver.is_active():
        return "no device" if plugin.compiler else "not selected"
    found = plugin.driver()
    device = found.get_current_device()
    properties = (f"{key}={value}" for key, value in found.get_device_properties(device).items())
    return f"device {device}: {_target(found.get_target(device))} ({', '.join(properties)})"


def _program(name: str) -> str:
    tool: knobs.NvidiaTool | None = getattr(knobs.nvidia, name)
    return "not found" if tool is None else f"{tool.version} ({tool.path})"
