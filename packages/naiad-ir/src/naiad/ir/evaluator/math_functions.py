"""The functions that the `math` op applies, computed in `f64` and rounded to the result type."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from naiad.ir import formats
from naiad.ir.formats import Array
from naiad.ir.types import Number, f64

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "ceil": np.ceil,
    "cos": np.cos,
    "div_rn": np.divide,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "exp": np.exp,
    "exp2": np.exp2,
    "floor": np.floor,
    "log": np.log,
    "log2": np.log2,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "sqrt": np.sqrt,
    "sqrt_rn": np.sqrt,
    "tanh": np.tanh,
}


def apply(function: str, arguments: Sequence[Array], result: Number) -> Array:
    """Apply `function` to arrays that broadcast against each other and may have rank 0."""
    wide = _FUNCTIONS[function](*(argument.astype(np.float64) for argument in arguments))
    return formats.convert(np.asarray(wide), f64, result)
