"""Arithmetic for grids and block sizes. Kernels may call it on constants too."""

from __future__ import annotations

from typing import Any

from naiad.frontend import ConstexprFunction


class _Arithmetic(ConstexprFunction):
    """A launch's grid calls these, so plain integers skip the unwrapping of constexprs."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and type(result := self.fn(*args)) is int:
            return result
        return super().__call__(*args, **kwargs)


@_Arithmetic
def cdiv(x: Any, y: Any) -> Any:
    """`x / y` rounded up, for a positive `y`."""
    return (x + y - 1) // y


@_Arithmetic
def next_power_of_2(n: Any) -> int:
    """The least power of 2 that is at least `n`, or 0 if `n` is not positive."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0
