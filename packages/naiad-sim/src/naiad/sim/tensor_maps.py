"""Tensor maps, which tell a bulk copy the shape of a tensor and of the box to move.

Their 128 bytes are opaque on a GPU. Here they hold `native/tensor_map.hpp`'s structure.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from naiad.sim.errors import LaunchError

MAX_RANK = 5

#: The fields have the names and the values that `tensormap.replace` gives them.
LAYOUT = np.dtype(
    [
        ("global_address", "<u8"),
        ("global_stride", "<u8", MAX_RANK - 1),
        ("global_dim", "<u4", MAX_RANK),
        ("box_dim", "<u4", MAX_RANK),
        ("element_stride", "<u4", MAX_RANK),
        ("rank", "<u4"),
        ("elemtype", "<u4"),
        ("interleave_layout", "<u4"),
        ("swizzle_mode", "<u4"),
        ("fill_mode", "<u4"),
        ("unused", "<u4", 2),
    ]
)
ELEMENTS = (
    *("u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f32.ftz", "f64", "bf16"),
    *("tf32", "tf32.ftz"),
)
_SWIZZLES = (0, 32, 64, 128)


def tensor_map(
    address: int,
    element: str,
    shape: Sequence[int],
    strides: Sequence[int],
    box: Sequence[int],
    *,
    swizzle: int = 0,
    nan_fill: bool = False,
) -> bytes:
    """The value of a kernel's tensor map parameter, as `cuTensorMapEncodeTiled` makes it.

    Axes come innermost first. `strides` are in bytes and leave out the first axis, and `swizzle` is
    in bytes too. The copy that uses the map checks the rest of the hardware's limits.
    """
    rank = len(shape)
    if not 1 <= rank <= MAX_RANK or len(box) != rank or len(strides) != rank - 1:
        message = f"a tensor map has 1 to {MAX_RANK} axes, and a stride for all but the first"
        raise LaunchError(f"{message}; got the shape {shape}, strides {strides} and box {box}")
    if element not in ELEMENTS or swizzle not in _SWIZZLES:
        raise LaunchError(f"no tensor map has {element} elements and a swizzle of {swizzle} bytes")
    if not all(0 <= size < 2**32 for size in (*shape, *box)) or min(strides, default=0) < 0:
        raise LaunchError(f"a tensor map cannot hold the shape {shape} and the strides {strides}")
    fields = np.zeros((), LAYOUT)
    fields["global_address"], fields["rank"] = address, rank - 1
    fields["global_stride"][: rank - 1] = strides
    fields["global_dim"][:rank], fields["box_dim"][:rank] = shape, box
    fields["element_stride"][:rank] = 1
    fields["elemtype"], fields["swizzle_mode"] = ELEMENTS.index(element), _SWIZZLES.index(swizzle)
    fields["fill_mode"] = nan_fill
    return fields.tobytes()
