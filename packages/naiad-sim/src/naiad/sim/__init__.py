"""Runs compiled GPU kernels on the host, checks them and counts what they do."""

from naiad.backends import Plugin
from naiad.sim.amdgpu.module import load_amdgpu
from naiad.sim.counts import Counts, Report, record
from naiad.sim.driver import SimulatorDriver
from naiad.sim.errors import (
    AddressError,
    BarrierError,
    DeadlockError,
    DecodeError,
    DivergenceError,
    EarlyReuseError,
    KernelError,
    LaunchError,
    MisalignedError,
    MissingFenceError,
    MissingWaitError,
    RaceError,
    ScatterWarning,
    UninitialisedError,
)
from naiad.sim.findings import MemoryRange
from naiad.sim.kernel import Kernel, Module, Parameter
from naiad.sim.ptx.module import load_ptx
from naiad.sim.tensor_maps import tensor_map

__all__ = [
    "AddressError",
    "BarrierError",
    "Counts",
    "DeadlockError",
    "DecodeError",
    "DivergenceError",
    "EarlyReuseError",
    "Kernel",
    "KernelError",
    "LaunchError",
    "MemoryRange",
    "MisalignedError",
    "MissingFenceError",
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
    "tensor_map",
]

plugin = Plugin(interface_version=1, compiler=None, driver=SimulatorDriver)
