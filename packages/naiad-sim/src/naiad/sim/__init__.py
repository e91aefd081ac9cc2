"""Runs compiled GPU kernels on the host, checks them and counts what they do."""

from naiad.backends import Plugin
from naiad.sim.amdgpu.module import load_amdgpu
from naiad.sim.counts import Counts, Report, record
from naiad.sim.driver import SimulatorDriver
from naiad.sim.errors import (
    AddressError,
    DeadlockError,
    DecodeError,
    DivergenceError,
    KernelError,
    LaunchError,
    MisalignedError,
    MissingWaitError,
    RaceError,
    ScatterWarning,
    UninitialisedError,
)
from naiad.sim.findings import MemoryRange
from naiad.sim.kernel import Kernel, Parameter
from naiad.sim.ptx.module import Module, load_ptx

__all__ = [
    "AddressError",
    "Counts",
    "DeadlockError",
    "DecodeError",
    "DivergenceError",
    "Kernel",
    "KernelError",
    "LaunchError",
    "MemoryRange",
    "MisalignedError",
    "MissingWaitError",
    "Module",
    "Parameter",
    "RaceError",
    "Report",
    "ScatterWarning",
    "UninitialisedError",
    "load_amdgpu",
    "load_ptx",
    "plugin",
    "record",
]

plugin = Plugin(interface_version=1, compiler=None, driver=SimulatorDriver)
