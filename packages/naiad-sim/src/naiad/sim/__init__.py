"""Runs compiled GPU kernels on the host, checks them and counts what they do."""

from naiad.sim.counts import Counts, Report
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
    "load_ptx",
]
