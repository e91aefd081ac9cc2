"""The settings that change how a kernel is lowered."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    """The frontend reads no knobs: its caller passes these."""

    #: Keep `device_assert` and `assert`.
    debug: bool = False
    #: With `debug`, also assert that integer `+`, `-` and `*` below 64 bits do not overflow.
    sanitize_overflow: bool = True
    default_dot_input_precision: str = "ieee"
    allowed_dot_input_precisions: tuple[str, ...] = ("ieee", "tf32", "tf32x3", "bf16x3", "bf16x6")
    max_num_imprecise_acc_default: int = 0
    #: Say by a `block` op which array the pointers of a descriptor or a block pointer lie in.
    marks_blocks: bool = False
    #: Let kernels read global numbers and strings that are not wrapped in `tl.constexpr`.
    allow_non_constexpr_globals: bool = False
    #: Keep the traceback through the compiler on errors.
    front_end_debugging: bool = False
    #: What `tl.target_info` reports: an object with `backend`, `arch` and `warp_size`.
    target: Any = None
    num_warps: int = 4
    #: How a profiler wants the kernel instrumented. Its scopes emit nothing if this is empty.
    instrumentation_mode: str = ""
