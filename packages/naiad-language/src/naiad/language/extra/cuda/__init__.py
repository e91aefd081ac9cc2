"""Functions of NVIDIA GPUs."""

from typing import Any

from naiad.language import dtypes, target_info
from naiad.language.context import Builtin
from naiad.language.elementwise import cast
from naiad.language.errors import RuleError
from naiad.language.extra.cuda import libdevice
from naiad.language.extra.threads import num_threads, num_warps
from naiad.language.foreign import inline_asm_elementwise
from naiad.language.tensors import tensor

__all__ = [
    "convert_custom_float8_sm70", "convert_custom_float8_sm80", "gdc_launch_dependents", "gdc_wait",
    "globaltimer", "libdevice", "num_threads", "num_warps", "smid",
]  # fmt: skip


def _require_cuda(name: str) -> None:
    if not target_info.is_cuda():
        raise RuleError(f"{name} needs an NVIDIA GPU", "guard it with tl.target_info.is_cuda()")


@Builtin
def globaltimer() -> Any:
    """The GPU's time in nanoseconds, as int64."""
    _require_cuda("globaltimer")
    return inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", (), dtypes.int64, False, 1)


@Builtin
def smid() -> Any:
    """The index of the multiprocessor that runs this program."""
    _require_cuda("smid")
    return inline_asm_elementwise("mov.u32 $0, %smid;", "=r", (), dtypes.int32, False, 1)


def _control_dependent_launch(action: str) -> None:
    # Other targets never overlap two launches, so they have nothing to wait for or release.
    if target_info.cuda_capability_geq(9):
        inline_asm_elementwise(f"griddepcontrol.{action};", "=r", (), dtypes.int32, False, 1)


@Builtin
def gdc_wait() -> None:
    """Wait until the launch before this one has finished and its writes are visible."""
    _control_dependent_launch("wait")


@Builtin
def gdc_launch_dependents() -> None:
    """Let the next launch begin before this one has finished."""
    _control_dependent_launch("launch_dependents")


@Builtin
def convert_custom_float8_sm80(
    arg: tensor, dst_ty: dtypes.dtype, fp_downcast_rounding: str | None = None
) -> tensor:
    """Convert to or from fp8e4b15, as `cast` does."""
    return cast(arg, dst_ty, fp_downcast_rounding)


convert_custom_float8_sm70 = convert_custom_float8_sm80
