"""Fits the polynomials of the CPU's vector math, and rewrites `mathlib/coefficients.py`.

Each is a weighted minimax fit on a grid: a linear program, solved again on its own residual to get
beyond the solver's precision. Coefficients are rounded one at a time from the lowest order up, and
the rest are fitted again to absorb each rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
from scipy.optimize import linprog

OUTPUT = Path(__file__).parents[1] / "packages/naiad-llvm/src/naiad/llvm/mathlib/coefficients.py"
GRID_SIZE = 300
REFINEMENTS = 3

Real = Any
Curve = Callable[[Real], Real]


class Fit(NamedTuple):
    """Minimise the largest `weight * (P - curve)` over an interval."""

    name: str
    formula: str
    curve: Curve
    weight: Curve
    interval: tuple[float, float]
    terms: dict[int, int]  # By the width of the float.


def exponential(name: str, base: Real, spelling: str) -> Fit:
    reach = float(0.5002 * mp.log(2, base))
    return Fit(
        name,
        f"{spelling}^r = 1 + r P(r)",
        lambda r: (base**r - 1) / r,
        lambda r: abs(r) / base**r,
        (-reach, reach),
        {32: 6 if base == 10 else 5, 64: 11},
    )


def logarithm(base: int) -> Fit:
    slope = float(np.float32(1 / mp.log(base)))
    return Fit(
        f"LOG{base}",
        f"log{base}(1 + f) = f float(1 / log({base})) + f P(f)",
        lambda f: mp.log(1 + f, base) / f - slope,
        lambda f: f / mp.log(1 + f, base),
        (-0.2929, 0.4143),
        {32: 10},
    )


def fits() -> list[Fit]:
    sqrt = mp.sqrt
    return [
        exponential("EXP", mp.e, "e"),
        exponential("EXP2", mp.mpf(2), "2"),
        exponential("EXP10", mp.mpf(10), "10"),
        Fit(
            "EXPM1",
            "e^r - 1 = r + r^2 P(r)",
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / abs(mp.expm1(r)),
            (-0.3467, 0.3467),
            {32: 5, 64: 11},
        ),
        Fit(
            "LOG1P",
            "log(1 + f) = f + f^2 P(f)",
            lambda f: (mp.log1p(f) - f) / f**2,
            lambda f: f**2 / abs(mp.log1p(f)),
            (-0.2929, 0.4143),
            {32: 9},
        ),
        logarithm(2),
        logarithm(10),
        Fit(
            "ATANH",
            "2 atanh(s) = 2 s + s^3 P(s^2)",
            lambda z: 2 * (mp.atanh(sqrt(z)) / sqrt(z) - 1) / z,
            lambda z: z / 2,
            (0, 0.02944),
            {64: 7},
        ),
        Fit(
            "SIN",
            "sin(r) = r + r^3 P(r^2)",
            lambda z: (mp.sinc(sqrt(z)) - 1) / z,
            lambda z: z / mp.sinc(sqrt(z)),
            (0, 1.59**2),
            {32: 4},
        ),
        Fit(
            "ERF",
            "erf(x) = x + x P(x^2) below 1",
            lambda z: mp.erf(sqrt(z)) / sqrt(z) - 1,
            lambda z: sqrt(z) / mp.erf(sqrt(z)),
            (0, 1),
            {32: 6},
        ),
        Fit(
            "LOG2_ERFC",
            "erfc(1 + u) = 2^P(u) up to u = 3",
            lambda u: mp.log(mp.erfc(1 + u), 2),
            lambda u: mp.erfc(1 + u) * mp.ln2,
            (0, 3),
            {32: 7},
        ),
    ]


def minimax(columns: list[list[Real]], wanted: list[Real]) -> list[Real]:
    """The mix of `columns` whose largest distance from `wanted` is least."""
    basis, triangle = np.linalg.qr(np.array(columns, float).T)
    ones = np.ones((len(wanted), 1))
    constraints = np.block([[basis, -ones], [-basis, -ones]])
    mix = [mp.mpf(0)] * len(columns)
    for _ in range(REFINEMENTS):
        rows = zip(wanted, *columns, strict=True)
        left = np.array([goal - mp.fdot(mix, row) for goal, *row in rows], float)
        size = abs(left).max()
        limits = np.concatenate([left, -left]) / size
        best = linprog([0] * len(columns) + [1], constraints, limits, bounds=(None, None))
        steps = np.linalg.solve(triangle, best.x[:-1]) * size
        mix = [old + float(step) for old, step in zip(mix, steps, strict=True)]
    return mix


def solve(fit: Fit, width: int) -> tuple[list[float], float]:
    """The coefficients, and the largest weighted error that is left."""
    low, high = fit.interval
    angles = [mp.pi * (step + 0.5) / GRID_SIZE for step in range(GRID_SIZE)]
    points = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    left = [fit.weight(x) * fit.curve(x) for x in points]
    columns = [[fit.weight(x) * x**power for x in points] for power in range(fit.terms[width])]
    coefficients = []
    for power, column in enumerate(columns):
        exact = minimax(columns[power:], left)[0]
        with mp.workprec({32: 24, 64: 53}[width]):
            coefficients.append(float(+exact))
        left = [rest - coefficients[-1] * term for rest, term in zip(left, column, strict=True)]
    return coefficients, float(max(map(abs, left)))


def main() -> None:
    mp.mp.dps = 50
    lines = [
        '"""Written by tools/fit_polynomials.py. Keys are widths, and constant terms come first."""'
    ]
    for fit in fits():
        lines += ["", f"#: {fit.formula}", f"{fit.name}: dict[int, tuple[float, ...]] = {{"]
        for width in fit.terms:
            coefficients, error = solve(fit, width)
            print(f"{fit.name} in {width} bits is within {error:.1e}")
            numbers = [
                f"        {float(f'{c:.9g}') if width == 32 else c!r}," for c in coefficients
            ]
            lines += [f"    {width}: (", *numbers, "    ),"]
        lines.append("}")
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
