"""Lowers a kernel's Python source to the tile IR."""

from typing import TYPE_CHECKING, Any

from naiad.frontend.dependencies import MISSING, Binding, Dependencies, constant_key
from naiad.frontend.emitting import emit
from naiad.frontend.errors import CompileTimeAssertionFailure, UnsupportedLanguageConstruct
from naiad.frontend.functions import ConstexprFunction, constexpr_function
from naiad.frontend.kernel import KernelFunction, KernelParam
from naiad.language.options import Options

if TYPE_CHECKING:
    from naiad.frontend.lowering import PYTHON_FLOAT, lower
else:

    def __getattr__(name: str) -> Any:
        """A process that finds its kernels in a cache lowers none."""
        if name not in ("PYTHON_FLOAT", "lower"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from naiad.frontend import lowering

        return getattr(lowering, name)


__all__ = [
    "MISSING",
    "PYTHON_FLOAT",
    "Binding",
    "CompileTimeAssertionFailure",
    "ConstexprFunction",
    "Dependencies",
    "KernelFunction",
    "KernelParam",
    "Options",
    "UnsupportedLanguageConstruct",
    "constant_key",
    "constexpr_function",
    "emit",
    "lower",
]
