"""naiad: the Triton kernel language, its compiler and its runtime.

Names resolve on first use, so importing `naiad.ir` never runs the runtime.
"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# The other distributions add their subpackages to this one.
__path__ = extend_path(__path__, __name__)

__version__ = "0.1.0"

if TYPE_CHECKING:
    from naiad.compiler.compiler import compile
    from naiad.errors import CompilationError, NaiadError, TritonError
    from naiad.frontend import constexpr_function
    from naiad.language.core import aggregate, must_use_result
    from naiad.runtime._async_compile import AsyncCompileMode, FutureKernel
    from naiad.runtime.allocation import set_allocator
    from naiad.runtime.arithmetic import cdiv, next_power_of_2
    from naiad.runtime.autotuner import Config, autotune, heuristics
    from naiad.runtime.errors import InterpreterError, OutOfResources
    from naiad.runtime.ir_kernels import jit_ir
    from naiad.runtime.jit import JITFunction, KernelInterface, jit, jit_source
    from naiad.runtime.tensors import MockTensor, TensorWrapper, reinterpret

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "Config",
    "FutureKernel",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "NaiadError",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "aggregate",
    "autotune",
    "cdiv",
    "compile",
    "constexpr_function",
    "heuristics",
    "jit",
    "jit_ir",
    "jit_source",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "set_allocator",
]

_NAMES_BY_MODULE = {
    "compiler.compiler": ("compile",),
    "errors": ("CompilationError", "NaiadError", "TritonError"),
    "frontend": ("constexpr_function",),
    "language.core": ("aggregate", "must_use_result"),
    "runtime._async_compile": ("AsyncCompileMode", "FutureKernel"),
    "runtime.allocation": ("set_allocator",),
    "runtime.arithmetic": ("cdiv", "next_power_of_2"),
    "runtime.autotuner": ("Config", "autotune", "heuristics"),
    "runtime.errors": ("InterpreterError", "OutOfResources"),
    "runtime.ir_kernels": ("jit_ir",),
    "runtime.jit": ("JITFunction", "KernelInterface", "jit", "jit_source"),
    "runtime.tensors": ("MockTensor", "TensorWrapper", "reinterpret"),
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
_SUBMODULES = {"backends", "compiler", "errors", "knobs", "language", "runtime", "testing", "tools"}


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"naiad.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'naiad' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"naiad.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES})
