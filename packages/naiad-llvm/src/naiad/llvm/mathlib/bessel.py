"""Modified Bessel functions of the first kind, in `double`."""

from __future__ import annotations

import math

from naiad.llvm.expressions import Expr, polynomial, where
from naiad.llvm.mathlib.exponential import exp

#: The least term of the asymptotic series is about `e^(-2 x)`, which is negligible from here on.
_ASYMPTOTIC = 19


def modified(order: int, x: Expr) -> Expr:
    """Order 0 or 1."""
    # The result overflows at 714.
    a = abs(x).at_most(720)
    series = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(35)]
    small = polynomial(a * a * 0.25, series)
    terms = [1 / math.sqrt(2 * math.pi)]
    for k in range(1, 30):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    root = exp(a * 0.5)
    large = polynomial(1 / a, terms) / a.intrinsic("sqrt") * root * root
    if order == 0:
        return where(a > _ASYMPTOTIC, large, small)
    return where(a > _ASYMPTOTIC, large, small * 0.5 * a).with_sign_of(x)
