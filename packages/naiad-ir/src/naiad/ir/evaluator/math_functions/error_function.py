"""The relatives of `math.erf` that the standard library lacks."""

import math
from fractions import Fraction

_ROOT_PI = math.sqrt(math.pi)
_ROOT_HALF = Fraction(math.isqrt(1 << 255), 1 << 128)


def _rounded_and_rest(exact: Fraction) -> tuple[float, float]:
    return float(exact), float(exact - Fraction(float(exact)))


def erfcx(x: float) -> float:
    if x > 25:
        # `erfc` is about to underflow, and its asymptotic series is exact by now.
        terms = (math.prod((0.5 - j) / x / x for j in range(1, k + 1)) for k in range(9))
        return math.fsum(terms) / _ROOT_PI / x
    if x < -26.64:
        return math.inf
    square, rest = _rounded_and_rest(Fraction(x) ** 2)
    return math.exp(square) * math.erfc(x) * (1 + rest)


def normcdf(x: float) -> float:
    if abs(x) > 40:
        return float(x > 0)
    # In the tail, erfc magnifies the rounding of its argument by about twice that argument.
    t, rest = _rounded_and_rest(-Fraction(x) * _ROOT_HALF)
    return math.erfc(t) / 2 * (1 - 2 * max(t, 0) * rest)


def erfinv(p: float) -> float:
    return math.copysign(_inverse(abs(p), 1 - abs(p)), p)


def erfcinv(q: float) -> float:
    return math.copysign(_inverse(abs(1 - q), min(q, 2 - q)), 1 - q)


def _inverse(p: float, q: float) -> float:
    """The `x` with `erf(x) = p` and `erfc(x) = q`, where the smaller of the two is exact.

    Both `erf` and `log(erfc)` are concave there, so Newton's method converges from these bounds.
    """
    if q <= 0:
        return math.inf if q == 0 else math.nan
    x = p * _ROOT_PI / 2 if p < 0.5 else math.sqrt(-math.log(q))
    for _ in range(6):
        if p < 0.5:
            x += (p - math.erf(x)) * math.exp(x * x) * _ROOT_PI / 2
        else:
            scaled = erfcx(x)
            x += (math.log(scaled) - (x * x + math.log(q))) * scaled * _ROOT_PI / 2
    return x
