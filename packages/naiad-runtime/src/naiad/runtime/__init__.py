"""Turning functions into kernels, launching them and tuning them."""

from typing import TYPE_CHECKING

# As in Triton, the object `driver` hides the module that it comes from.
from naiad.runtime.driver import driver
from naiad.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from naiad.runtime.autotuner import Autotuner, Config, Heuristics, autotune, heuristics
    from naiad.runtime.cache.remote import RedisRemoteCacheBackend, RemoteCacheBackend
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
    "RedisRemoteCacheBackend",
    "RemoteCacheBackend",
    "TensorWrapper",
    "autotune",
    "driver",
    "heuristics",
    "reinterpret",
]

# A compile worker imports this package, and needs neither the language nor the dispatcher.
__getattr__ = lazy_names(
    __name__,
    {
        "autotuner": "Autotuner Config Heuristics autotune heuristics",
        "errors": "InterpreterError OutOfResources",
        "jit": "JITFunction KernelInterface",
        "cache.remote": "RedisRemoteCacheBackend RemoteCacheBackend",
        "tensors": "MockTensor TensorWrapper reinterpret",
    },
)
