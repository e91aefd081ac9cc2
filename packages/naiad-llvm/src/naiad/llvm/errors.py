"""The errors of this package."""

from naiad.ir.errors import NaiadError


class LLVMError(NaiadError):
    """LLVM refused a module, a library, an object or a target, or would have ended the process."""
