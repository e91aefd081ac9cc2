"""Lowers a kernel's Python source to the tile IR."""

from naiad.frontend.dependencies import MISSING, Binding, Dependencies, constant_key
from naiad.frontend.errors import CompileTimeAssertionFailure, UnsupportedLanguageConstruct
from naiad.frontend.functions import ConstexprFunction, constexpr_function
from naiad.frontend.kernel import KernelFunction, KernelParam
from naiad.frontend.lowering import PYTHON_FLOAT, lower
from naiad.language.options import Options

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
    "lower",
]
