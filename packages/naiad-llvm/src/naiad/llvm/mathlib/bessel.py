"""Bessel functions in `double`: the modified ones, and those of any order from the first two."""

from __future__ import annotations

import math
from collections.abc import Callable

from naiad.llvm.emitter import Reg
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


#: Gives "j0", "j1", "y0" or "y1" of a `double`.
Lowest = Callable[[str, Expr], Expr]


def first_kind(order: Expr, x: Expr, lowest: Lowest) -> Expr:
    """`jn`, for one lane. Below the order the recurrence is stable only downwards, as ratios."""
    n, a = abs(order), abs(x).resize(64)
    zeroth, first, count = lowest("j0", a), lowest("j1", a), n.cast("uitofp", "double")
    start = n + (count * 160).intrinsic("sqrt").cast("fptosi", "i32") + 20

    def fall(index: Reg, carried: list[Reg]) -> list[Reg]:
        ratio, product = (Expr(x.e, reg) for reg in carried)
        k = start - Expr(x.e, index)
        ratio = a / (k.cast("uitofp", "double") * 2 - a * ratio)
        return [ratio.reg, where(k <= n, product * ratio, product).reg]

    ratios = x.e.loop(0, (start - 1).reg, 1, fall, [a.like(0).reg, a.like(1).reg])
    ratio, product = (Expr(x.e, reg) for reg in ratios)
    scale = where(abs(zeroth) > abs(first), a / (2 - a * ratio) * zeroth, first)
    value = where((a >= count) | (n < 2), _rise(n, a, zeroth, first), product * scale)
    is_odd = (order & 1).differs(0) & ((order < 0) ^ (x.bits() < 0))
    return where(is_odd, -value, value).resize(x.width)


def second_kind(order: Expr, x: Expr, lowest: Lowest) -> Expr:
    """`yn`, for one lane."""
    a = x.resize(64)
    value = _rise(abs(order), a, lowest("y0", a), lowest("y1", a))
    return where((order & 1).differs(0) & (order < 0), -value, value).resize(x.width)


def _rise(n: Expr, x: Expr, zeroth: Expr, first: Expr) -> Expr:
    def step(k: Reg, carried: list[Reg]) -> list[Reg]:
        before, last = (Expr(x.e, reg) for reg in carried)
        following = Expr(x.e, k).cast("uitofp", "double") * 2 / x * last - before
        return [last.reg, where(abs(last) < math.inf, following, last).reg]

    _, last = x.e.loop(1, n.reg, 1, step, [zeroth.reg, first.reg])
    return where(n.equals(0), zeroth, Expr(x.e, last))
