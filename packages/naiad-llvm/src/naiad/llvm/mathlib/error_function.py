"""The error function and its relatives. All but `erf` take `double` only."""

from __future__ import annotations

import math
from fractions import Fraction

from naiad.llvm.emitter import Reg
from naiad.llvm.expressions import Expr, fma, muladd, polynomial, where
from naiad.llvm.mathlib import coefficients, libm
from naiad.llvm.mathlib.exponential import exp, exp2_of_moderate
from naiad.llvm.mathlib.floats import split
from naiad.llvm.mathlib.logarithm import log

_ROOT_PI = math.sqrt(math.pi)
_ROOT_HALF = Fraction(math.isqrt(1 << 255), 1 << 128)
#: From here on `erfc` nears underflow, and its asymptotic series is exact in eight terms.
_ASYMPTOTIC = 25
_NEWTON_STEPS = 4


def erf(x: Expr) -> Expr:
    if x.width == 64:
        return libm.call("erf", x)
    # Beyond 4 the result rounds to 1.
    a = abs(x).at_most(4)
    small = muladd(a, polynomial(a * a, coefficients.ERF[32]), a)
    large = 1 - exp2_of_moderate(polynomial(a - 1, coefficients.LOG2_ERFC[32]))
    return where(a >= 1, large, small).with_sign_of(x)


def erfcx(x: Expr) -> Expr:
    near = x.at_least(-27).at_most(_ASYMPTOTIC)
    square = near * near
    product = exp(square) * libm.call("erfc", near)
    corrected = where(product < math.inf, fma(product, fma(near, near, -square), product), product)
    terms = [math.prod(0.5 - j for j in range(1, k + 1)) / _ROOT_PI for k in range(8)]
    return where(x > _ASYMPTOTIC, polynomial(1 / (x * x), terms) / x, corrected)


def normcdf(x: Expr) -> Expr:
    high, low = split(-_ROOT_HALF, 53, 53)
    x = x.at_least(-40).at_most(40)
    t = x * high
    # In the tail, erfc magnifies the rounding of its argument by about twice that argument.
    lost = muladd(x, low, fma(x, high, -t))
    value = libm.call("erfc", t) * 0.5
    return muladd(value, t.at_least(0) * lost * -2, value)


def erfinv(p: Expr) -> Expr:
    return _inverse(abs(p), 1 - abs(p)).with_sign_of(p)


def erfcinv(q: Expr) -> Expr:
    return _inverse(abs(1 - q), where(q > 1, 2 - q, q)).with_sign_of(1 - q)


def normcdfinv(p: Expr) -> Expr:
    return 0 - erfcinv(p + p) * math.sqrt(2)


def _inverse(p: Expr, q: Expr) -> Expr:
    """The `x` with `erf(x) = p` and `erfc(x) = q`, where the smaller of the two is exact.

    Newton's method runs on `erf` in the centre, and in the tail on `log(erfc)`, which never
    underflows.
    """
    e, is_central, log_q = p.e, p < 0.5, log(q)
    central = p * muladd(p * p, math.pi / 12, 1) * (_ROOT_PI / 2)
    tail = (log(1 - log_q * math.pi) * -0.5 - log_q).intrinsic("sqrt")

    def improve(_: Reg, carried: list[Reg]) -> list[Reg]:
        x = Expr(e, carried[0])
        scaled = erfcx(x)
        central_step = (p - erf(x)) * exp(x * x)
        tail_step = (log(scaled) - fma(x, x, log_q)) * scaled
        return [muladd(where(is_central, central_step, tail_step), _ROOT_PI / 2, x).reg]

    (root,) = e.loop(0, _NEWTON_STEPS, 1, improve, [where(is_central, central, tail).reg])
    return where(q.equals(0), math.inf, Expr(e, root))
