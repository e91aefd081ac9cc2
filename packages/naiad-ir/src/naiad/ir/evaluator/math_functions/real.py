"""Functions that are computed in `f64`, whatever the types of their arguments and result."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from naiad.ir.evaluator.math_functions import bessel, error_function
from naiad.ir.formats import Array


def _each(function: Callable[..., float]) -> Callable[..., Array]:
    """Apply a function of floats to each element. A NaN argument gives NaN."""

    def over_arrays(*arrays: Array) -> Array:
        rows = zip(*(array.tolist() for array in arrays), strict=True)
        results = [math.nan if any(map(math.isnan, row)) else function(*row) for row in rows]
        return np.array(results, np.float64)

    return over_arrays


def _round(x: Array) -> Array:
    """Ties go away from zero."""
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _logb(x: Array) -> Array:
    return np.select([x == 0, np.isfinite(x)], [-np.inf, np.frexp(x)[1] - 1], abs(x))


def _sinpi(x: Array) -> Array:
    nearest = np.rint(x)
    return np.where(x == nearest, x * 0, np.sin(np.pi * (x - nearest)) * (1 - nearest % 2 * 2))


def _cospi(x: Array) -> Array:
    nearest = np.rint(x)
    return np.asarray(np.sin(np.pi * (0.5 - abs(x - nearest))) * (1 - nearest % 2 * 2) + 0.0)


def _power(x: Array, y: Array) -> Array:
    # NumPy lets a signalling NaN through the two cases that are 1 for any other argument.
    return np.where((x == 1) | (y == 0), 1.0, np.power(x, y))


def _norm(*sides: Array) -> Array:
    return functools.reduce(np.hypot, sides)


def _reciprocal_norm(*sides: Array) -> Array:
    scale = np.where(np.isinf(_norm(*sides)), 0.25, 1.0)
    return np.asarray(scale / _norm(*(side * scale for side in sides)))


def _remainder(x: float, y: float) -> float:
    return math.nan if math.isinf(x) or y == 0 else math.remainder(x, y)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _tgamma(x: float) -> float:
    try:
        return math.gamma(x)
    except (ValueError, OverflowError):
        return math.nan if x <= -1 else math.copysign(math.inf, x)


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "exp": np.exp,
    "exp2": np.exp2,
    "exp10": lambda x: np.power(10.0, x),
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "pow": _power,
    **dict.fromkeys(("rsqrt", "rsqrt_rn"), lambda x: 1 / np.sqrt(x)),
    "cbrt": np.cbrt,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), _norm),
    **dict.fromkeys(("rhypot", "rnorm3d", "rnorm4d"), _reciprocal_norm),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "sinpi": _sinpi,
    "cospi": _cospi,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    **dict.fromkeys(("rint", "llrint"), np.rint),
    **dict.fromkeys(("round", "llround"), _round),
    "logb": _logb,
    "ilogb": lambda x: np.where(np.isnan(x), -np.inf, _logb(x)),
    "ldexp": lambda x, exponent: np.ldexp(x, exponent.astype(np.int32)),
    "fmod": np.fmod,
    "remainder": _each(_remainder),
    "fdim": lambda x, y: np.where(x <= y, 0.0, x - y),
    "saturatef": lambda x: np.where(x > 0, np.minimum(x, 1), 0.0),
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "erfcx": _each(error_function.erfcx),
    "erfinv": _each(error_function.erfinv),
    "erfcinv": _each(error_function.erfcinv),
    "normcdf": _each(error_function.normcdf),
    "normcdfinv": _each(lambda p: 0 - math.sqrt(2) * error_function.erfcinv(2 * p)),
    "lgamma": _each(_lgamma),
    "tgamma": _each(_tgamma),
    "j0": _each(functools.partial(bessel.first_kind, 0)),
    "j1": _each(functools.partial(bessel.first_kind, 1)),
    "jn": _each(lambda order, x: bessel.first_kind(int(order), x)),
    "y0": _each(functools.partial(bessel.second_kind, 0)),
    "y1": _each(functools.partial(bessel.second_kind, 1)),
    "yn": _each(lambda order, x: bessel.second_kind(int(order), x)),
    "cyl_bessel_i0": _each(functools.partial(bessel.modified, 0)),
    "cyl_bessel_i1": _each(functools.partial(bessel.modified, 1)),
}
