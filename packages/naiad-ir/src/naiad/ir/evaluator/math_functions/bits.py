"""Integer functions, and those that depend on a float's format. The caller wraps the results."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from naiad.ir.formats import Array


def _digits(x: Array) -> Array:
    """The bits of each element along a new last axis, the least significant first."""
    return np.asarray(x[:, None] >> np.arange(8 * x.itemsize, dtype=x.dtype) & 1)


def _reverse(x: Array) -> Array:
    places = np.arange(8 * x.itemsize, dtype=x.dtype)
    return np.asarray(np.bitwise_or.reduce(_digits(x)[:, ::-1] << places, axis=1))


def _wide(x: Array) -> Array:
    return x.astype(np.int64)


def _join(high: Array, low: Array) -> Array:
    return np.asarray(_wide(high) << 32 | _wide(low) & 0xFFFFFFFF)


def _byte_perm(x: Array, y: Array, selector: Array) -> Array:
    picked = [_join(y, x) >> 8 * (selector >> 4 * place & 7) & 0xFF for place in range(4)]
    return np.asarray(sum(byte << 8 * place for place, byte in enumerate(picked)))


def _next_after(x: Array, y: Array) -> Array:
    # Between the two zeros NumPy may keep `x`.
    return np.where(x == y, y, np.nextafter(x, y))


def _high_word_only(x: Array) -> Array:
    return np.where(np.isnan(x), x, (x.view(np.int64) >> 32 << 32).view(np.float64))


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "abs": np.abs,
    "copysign": np.copysign,
    "nextafter": _next_after,
    "isnan": np.isnan,
    "isinf": np.isinf,
    **dict.fromkeys(("finitef", "isfinited"), np.isfinite),
    "signbit": np.signbit,
    "double2hiint": lambda x: x.view(np.int64) >> 32,
    "double2loint": lambda x: x.view(np.int64),
    "hiloint2double": lambda high, low: _join(high, low).view(np.float64),
    "rcp64h": lambda x: _high_word_only(1 / _high_word_only(x)),
    "brev": _reverse,
    "popc": lambda x: _digits(x).sum(axis=1),
    "clz": lambda x: np.where(x == 0, 8 * x.itemsize, _digits(x)[:, ::-1].argmax(axis=1)),
    "ffs": lambda x: np.where(x == 0, 0, _digits(x).argmax(axis=1) + 1),
    "byte_perm": _byte_perm,
    "hadd": lambda x, y: (_wide(x) + _wide(y)) >> 1,
    "rhadd": lambda x, y: (_wide(x) + _wide(y) + 1) >> 1,
    "mul24": lambda x, y: (x << 8 >> 8) * (y << 8 >> 8),
    "sad": lambda x, y, total: abs(_wide(x) - _wide(y)) + total,
}
