"""The AMD backend: compiles to code objects, and launches them through HIP."""

from naiad.amd.compiler import HIPBackend, HIPOptions
from naiad.amd.driver import HIPDriver
from naiad.backends import Plugin

__all__ = ["HIPBackend", "HIPDriver", "HIPOptions", "plugin"]

plugin = Plugin(interface_version=1, compiler=HIPBackend, driver=HIPDriver)
