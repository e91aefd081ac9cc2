"""Arithmetic for grids and block sizes. Kernels may call it on constants too."""

from __future__ import annotations

from typing import Any

from naiad.frontend import constexpr_function


@constexpr_function
def cdiv(x: Any, y: Any) -> Any:
    """`x / y` rounded up, for a positive `y`."""
    return (x + y - 1) // y


@constexpr_function
def next_power_of_2(n: Any) -> int:
    """The least power of 2 that is at least `n`, or 0 if `n` is not positive."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0
