"""The functions that the `math` op applies, from NumPy and the standard library alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from naiad.ir import formats
from naiad.ir.evaluator import arithmetic
from naiad.ir.evaluator.math_functions import bits, real, rounding
from naiad.ir.formats import Array
from naiad.ir.functions import CONVERSIONS, REINTERPRETATIONS, ROUNDED, SYNONYMS
from naiad.ir.types import Number, f64


def apply(function: str, arguments: Sequence[Array], result: Number) -> Array:
    """Apply `function` to arrays that broadcast against each other and may have rank 0."""
    spread = np.broadcast_arrays(*arguments)
    with np.errstate(all="ignore"):
        flat = _apply_flat(SYNONYMS.get(function, function), [a.ravel() for a in spread], result)
        return flat.astype(formats.dtype_of(result), copy=False).reshape(spread[0].shape)


def _apply_flat(name: str, arguments: list[Array], result: Number) -> Array:
    if name in real.FUNCTIONS:
        wide = real.FUNCTIONS[name](*(argument.astype(np.float64) for argument in arguments))
        return formats.convert(wide, f64, result)
    if name in ROUNDED:
        return rounding.operate(*ROUNDED[name], arguments, result)
    if name in CONVERSIONS:
        return rounding.convert(arguments[0], CONVERSIONS[name])
    if name in REINTERPRETATIONS:
        return arguments[0].view(formats.dtype_of(result))
    if name == "mulhi":
        return arithmetic.binary("mulhi", arguments[0], arguments[1], result)
    return bits.FUNCTIONS[name](*arguments)
