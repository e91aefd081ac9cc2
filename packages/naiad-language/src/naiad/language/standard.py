"""Functions made of other functions of the language, under the names that libraries import."""

from __future__ import annotations

from typing import Any

from naiad.language import math
from naiad.language.constants import Tuple, unwrap
from naiad.language.context import Builtin
from naiad.language.elementwise import cdiv, minimum
from naiad.language.reductions import (
    argmax,
    argmin,
    bitonic_merge,
    cumprod,
    cumsum,
    max,
    min,
    reduce_or,
    softmax,
    sort,
    sum,
    topk,
    xor_sum,
)
from naiad.language.shapes import flip, interleave, ravel, squeeze, unsqueeze, zeros, zeros_like
from naiad.language.tensors import method, tensor

__all__ = [
    "argmax", "argmin", "bitonic_merge", "cdiv", "cumprod", "cumsum", "flip", "interleave", "max",
    "min", "ravel", "reduce_or", "sigmoid", "softmax", "sort", "squeeze", "sum", "swizzle2d",
    "topk", "unsqueeze", "xor_sum", "zeros", "zeros_like",
]  # fmt: skip


def _log2(i: int) -> int:
    """The base-2 logarithm of a compile-time integer, rounded down. Inductor imports it."""
    return (int(unwrap(i)) | 1).bit_length() - 1


@method
def sigmoid(x: Any) -> tensor:
    """The logistic function of each element."""
    return 1 / (1 + math.exp(-x))


@Builtin
def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> Tuple:
    """Map a position in a row-major grid to one that goes column by column in bands of `size_g` rows."""
    position, band_size = i * size_j + j, size_g * size_j
    top, in_band = position // band_size * size_g, position % band_size
    height = minimum(size_i - top, size_g)
    return Tuple((top + in_band % height, in_band // height))
