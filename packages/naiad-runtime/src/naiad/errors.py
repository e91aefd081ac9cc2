"""The base of every error that naiad raises about a kernel or a launch."""

from naiad.ir.errors import CompilationError, NaiadError

__all__ = ["CompilationError", "NaiadError", "TritonError"]

TritonError = NaiadError
