"""Bessel functions of integer order.

Orders 0 and 1 come from their power series, summed in decimal with digits to spare for the
cancellation, or for a large argument from Hankel's expansion. Recurrences give the other orders.
"""

from __future__ import annotations

import cmath
import decimal
import math
from decimal import Decimal

#: From here on the terms of Hankel's expansion become negligible before they start to grow.
_ASYMPTOTIC = 25
_DIGITS = decimal.Context(prec=50)
_EULER_GAMMA = Decimal("0.57721566490153286060651209008240243104215933593992")


def first_kind(order: int, x: float) -> float:
    sign = math.copysign(1, x) * math.copysign(1, order) if order % 2 else 1
    order, x = abs(order), abs(x)
    if x == 0 or math.isinf(x):
        return sign * float(x == order == 0)
    # Going up in order is stable only as far as `x`. Beyond it, ratios come from above.
    stable = min(order, max(int(x), 1))
    value = _climb(_both_kinds(0, x).real, _both_kinds(1, x).real, stable, x)
    if order > stable:
        if order * (math.log(x) + 1 - math.log(2 * order)) < -750:
            return sign * 0.0
        ratio = 0.0
        for k in range(order + 30 + 10 * int(math.cbrt(order)), stable, -1):
            ratio = x / (2 * k - x * ratio)
            value *= ratio if k <= order else 1
    return sign * value


def second_kind(order: int, x: float) -> float:
    sign = -1 if order < 0 and order % 2 else 1
    if x <= 0:
        return sign * -math.inf if x == 0 else math.nan
    if math.isinf(x):
        return sign * 0.0
    return sign * _climb(_both_kinds(0, x).imag, _both_kinds(1, x).imag, abs(order), x)


def modified(order: int, x: float) -> float:
    """Of the first kind, for order 0 or 1."""
    sign, x = math.copysign(1, x) if order else 1, abs(x)
    if x > _ASYMPTOTIC:
        # The result overflows at 714.
        x = min(x, 720)
        root = math.exp(x / 2)
        return sign * _hankel_sum(order, -1 / x).real / math.sqrt(2 * math.pi * x) * root * root
    with decimal.localcontext(_DIGITS):
        return sign * float(sum(_series(order, x, 1)))


def _climb(zeroth: float, first: float, order: int, x: float) -> float:
    for k in range(1, order):
        if math.isinf(first):
            break
        zeroth, first = first, 2 * k / x * first - zeroth
    return first if order else zeroth


def _both_kinds(order: int, x: float) -> complex:
    """`J + iY` for order 0 or 1 and a positive `x`."""
    if x > _ASYMPTOTIC:
        phase = cmath.exp(1j * x) * (-1 - 1j if order else 1 - 1j)
        return phase * _hankel_sum(order, 1j / x) / math.sqrt(math.pi) / math.sqrt(x)
    with decimal.localcontext(_DIGITS):
        terms = _series(order, x, -1)
        factor = 2 * ((Decimal(x) / 2).ln() + _EULER_GAMMA) - order
        total = -2 * order / Decimal(x)
        for k, term in enumerate(terms, 1):
            total += factor * term
            factor -= Decimal(1) / k + Decimal(1) / (k + order)
        return complex(float(sum(terms)), float(total / Decimal(math.pi)))


def _series(order: int, x: float, sign: int) -> list[Decimal]:
    half = Decimal(x) / 2
    terms = [half if order else Decimal(1)]
    for k in range(1, 15 + int(2.5 * x)):
        terms.append(terms[-1] * sign * half * half / (k * (k + order)))
    return terms


def _hankel_sum(order: int, step: complex) -> complex:
    total: complex = 1
    for k in range(30, 0, -1):
        total = 1 + total * step * (4 * order - (2 * k - 1) ** 2) / (8 * k)
    return total
