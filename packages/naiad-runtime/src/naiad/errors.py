"""The errors that naiad raises about a kernel. `NaiadError` is the base of all but the warning."""

from naiad.ir.errors import (
    CompilationError,
    DeviceAssertionError,
    NaiadError,
    OutOfBoundsError,
    OutOfBoundsWarning,
)

__all__ = [
    "CompilationError",
    "DeviceAssertionError",
    "NaiadError",
    "OutOfBoundsError",
    "OutOfBoundsWarning",
    "TritonError",
]

TritonError = NaiadError
