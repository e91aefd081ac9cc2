"""Functions of AMD GPUs."""

from naiad.ir import ops
from naiad.language import dtypes, target_info
from naiad.language.context import Builtin
from naiad.language.errors import RuleError
from naiad.language.extra.hip import libdevice
from naiad.language.extra.threads import num_threads, num_warps
from naiad.language.tensors import emit, tensor

__all__ = ["libdevice", "memrealtime", "num_threads", "num_warps", "smid"]


def _query(name: str, returns: dtypes.dtype) -> tensor:
    """The instructions differ by architecture, so the backend defines the symbol."""
    if not target_info.is_hip():
        raise RuleError(f"{name} needs an AMD GPU", "guard it with tl.target_info.is_hip()")
    return emit(ops.ExternCall(f"__naiad_hip_{name}", (), returns.element, pure=False))


@Builtin
def memrealtime() -> tensor:
    """The GPU's constant-rate clock, as int64."""
    return _query("memrealtime", dtypes.int64)


@Builtin
def smid() -> tensor:
    """The index of the compute unit that runs this program."""
    return _query("smid", dtypes.int32)
