"""Errors in a kernel's source."""

from naiad.frontend import CompileTimeAssertionFailure, UnsupportedLanguageConstruct
from naiad.ir.errors import CompilationError

__all__ = ["CompilationError", "CompileTimeAssertionFailure", "UnsupportedLanguageConstruct"]
