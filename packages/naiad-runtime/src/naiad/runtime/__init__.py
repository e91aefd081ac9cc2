"""Turning functions into kernels, launching them and tuning them."""

from naiad.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics

# As in Triton, the object `driver` hides the module that it comes from.
from naiad.runtime.driver import driver
from naiad.runtime.errors import InterpreterError, OutOfResources
from naiad.runtime.jit import JITFunction, KernelInterface
from naiad.runtime.tensors import MockTensor, TensorWrapper, reinterpret

__all__ = [
    "Autotuner",
    "Config",
    "Heuristics",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "autotune",
    "driver",
    "heuristics",
    "reinterpret",
]
