"""`triton._internal_testing`: the names under which Triton's tests know `naiad.testing`."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from naiad import language as tl
from naiad.compat.private._utils import canonicalize_dtype
from naiad.testing.fresh_knobs import fresh_knobs
from naiad.testing.inputs import *
from naiad.testing.processes import *
from naiad.testing.targets import *
from naiad.testing.targets import is_hip_gfx11, is_hip_gfx12, supports_tma, tma_skip_msg

is_hip_rdna3 = is_hip_gfx11
is_hip_rdna4 = is_hip_gfx12


def str_to_triton_dtype(x: str) -> tl.dtype:
    dtype: tl.dtype = tl.str_to_ty(canonicalize_dtype(x))
    return dtype


def _fresh_knobs_impl(
    skipped_attr: Collection[str] | None = None,
) -> tuple[Callable[[], ModuleType], Callable[[], None]]:
    """Split `fresh_knobs` into a function that resets the knobs and one that restores them."""
    stack = ExitStack()
    return lambda: stack.enter_context(fresh_knobs(keep=skipped_attr or ())), stack.close


def __getattr__(name: str) -> Any:
    # Made on demand, so that the rest works without pytest.
    if name == "requires_tma":
        import pytest

        return pytest.mark.skipif(not supports_tma(), reason=tma_skip_msg())
    raise AttributeError(f"module 'triton._internal_testing' has no attribute {name!r}")
