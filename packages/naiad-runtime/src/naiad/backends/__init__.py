"""The interface between the runtime and a backend, and the backends that are installed."""

from naiad.backends.compiler import BaseBackend, GPUTarget, Options, Stage, View, source_digest
from naiad.backends.driver import DriverBase, LoadedKernel
from naiad.backends.registry import INTERFACE_VERSION, BackendError, Plugin, backends

__all__ = [
    "INTERFACE_VERSION",
    "BackendError",
    "BaseBackend",
    "DriverBase",
    "GPUTarget",
    "LoadedKernel",
    "Options",
    "Plugin",
    "Stage",
    "View",
    "backends",
    "source_digest",
]
