"""The bounds that docs/math.md states, checked against mpmath and SciPy."""

import re
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from naiad.ir import formats
from naiad.ir.evaluator import math_functions
from naiad.ir.functions import FUNCTIONS
from naiad.ir.types import f32, f64, i32
from naiad.llvm.targets import host_target, named_target

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MANUAL = (Path(__file__).parents[2] / "docs" / "math.md").read_text()
BOUNDS = {
    name: {f32: float(single), f64: float(double)}
    for names, single, double in re.findall(r"\| (`.*`) \| ([\d.]+) \| ([\d.]+) \|", MANUAL)
    for name in re.findall(r"`(\w+)`", names)
}
EVALUATOR_BOUNDS = {f32: 0.501, f64: 16}
WITH_ZEROS = {"j0", "j1", "y0", "y1", "jn", "yn", "lgamma"}
INF = np.inf
SAMPLES = 240
#: x86's baseline has no FMA.
TARGETS = (host_target(), named_target("x86-64" if host_target().features.is_x86 else "cortex-a53"))


def norm(*sides):
    return mp.sqrt(sum(side * side for side in sides))


def erfcinv(q):
    if q > 0.01:
        return mp.erfinv(1 - q)
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / q), mp.sqrt(-mp.log(q)))


def erfcx(x):
    return mp.erfc(x) * mp.exp(x * x) if x < 1e15 else 1 / (x * mp.sqrt(mp.pi))


def cbrt(x):
    return mp.sign(x) * mp.cbrt(abs(x))


#: The exact function, its domain, and the part of it where the cases of an algorithm meet.
REFERENCES = {
    "exp": (mp.exp, (-750, 715), (-105, 90)),
    "exp2": (lambda x: 2**x, (-1080, 1030), (-152, 130)),
    "exp10": (lambda x: 10**x, (-330, 310), (-47, 40)),
    "expm1": (mp.expm1, (-750, 715), (-2, 2)),
    "tanh": (mp.tanh, (-INF, INF), (-3, 3)),
    "log": (mp.log, (0, INF), (0.5, 2)),
    "log2": (lambda x: mp.log(x, 2), (0, INF), (0.5, 2)),
    "log10": (mp.log10, (0, INF), (0.5, 2)),
    "log1p": (mp.log1p, (-1, INF), (-1, 2)),
    "rsqrt": (lambda x: 1 / mp.sqrt(x), (0, INF), (1, 4)),
    "sin": (mp.sin, (-INF, INF), (-3e5, 3e5)),
    "cos": (mp.cos, (-INF, INF), (-3e5, 3e5)),
    "tan": (mp.tan, (-INF, INF), (-10, 10)),
    "erf": (mp.erf, (-30, 30), (-4.5, 4.5)),
    "pow": (mp.power, (0, 1e4), (0, 30)),
    "asin": (mp.asin, (-1, 1), (-1, 1)),
    "acos": (mp.acos, (-1, 1), (-1, 1)),
    "atan": (mp.atan, (-INF, INF), (-4, 4)),
    "atan2": (mp.atan2, (-INF, INF), (-4, 4)),
    "sinh": (mp.sinh, (-715, 715), (-4, 4)),
    "cosh": (mp.cosh, (-715, 715), (-4, 4)),
    "asinh": (mp.asinh, (-INF, INF), (-4, 4)),
    "acosh": (mp.acosh, (1, INF), (1, 4)),
    "atanh": (mp.atanh, (-1, 1), (-1, 1)),
    "cbrt": (cbrt, (-INF, INF), (-8, 8)),
    "rcbrt": (lambda x: 1 / cbrt(x), (-INF, INF), (-8, 8)),
    "erfc": (mp.erfc, (-30, 30), (-2, 11)),
    "tgamma": (mp.gamma, (-170, 175), (-6, 6)),
    "lgamma": (lambda x: mp.log(abs(mp.gamma(x))), (-170, INF), (-6, 6)),
    "sinpi": (mp.sinpi, (-INF, INF), (-4, 4)),
    "cospi": (mp.cospi, (-INF, INF), (-4, 4)),
    **dict.fromkeys(("hypot", "norm3d", "norm4d"), (norm, (-INF, INF), (-4, 4))),
    **dict.fromkeys(
        ("rhypot", "rnorm3d", "rnorm4d"), (lambda *sides: 1 / norm(*sides), (-INF, INF), (-4, 4))
    ),
    "erfcx": (erfcx, (-27, INF), (-27, 40)),
    "normcdf": (mp.ncdf, (-45, 45), (-39, 6)),
    "erfinv": (mp.erfinv, (-1, 1), (-1, 1)),
    "erfcinv": (erfcinv, (0, 2), (0, 2)),
    "normcdfinv": (lambda p: -mp.sqrt(2) * erfcinv(2 * p), (0, 1), (0, 1)),
    "cyl_bessel_i0": (lambda x: mp.besseli(0, x), (-720, 720), (-30, 30)),
    "cyl_bessel_i1": (lambda x: mp.besseli(1, x), (-720, 720), (-30, 30)),
    "j0": (mp.j0, (-1e30, 1e30), (-40, 40)),
    "j1": (mp.j1, (-1e30, 1e30), (-40, 40)),
    "jn": (mp.besselj, (-1e6, 1e6), (-40, 40)),
    "y0": (lambda x: mp.bessely(0, x), (0, 1e30), (0, 40)),
    "y1": (lambda x: mp.bessely(1, x), (0, 1e30), (0, 40)),
    "yn": (mp.bessely, (0, 1e6), (0, 40)),
}
IN_DOUBLE = {
    **{
        name: getattr(np, name)
        for name in ("exp", "exp2", "expm1", "tanh", "log", "log2", "log10", "log1p", "sin", "cos")
    },
    "exp10": special.exp10,
    "erf": special.erf,
}


def draw(name, number, count, random):
    """Half spread evenly over the busy part, and half over the domain's bit patterns."""
    if number is i32:
        return random.integers(-12, 13, count, np.int32)
    _, (low, high), busy = REFERENCES[name]
    unsigned, dtype = formats.bits_dtype(number), formats.dtype_of(number)
    spread = random.integers(0, 1 << number.bits, 6 * count, unsigned).view(dtype)
    spread = spread[(spread > low) & (spread < high)][: count // 2]
    return np.concatenate([spread, random.uniform(*busy, count - spread.size).astype(dtype)])


def ulps(actual, high, low, number, floor=0.0):
    """The distances from `high + low`, where `high` is the exact value rounded to `f64`."""
    least = 1 - number.exponent_bias
    exponent = np.frexp(np.maximum(abs(high), max(floor, 2.0**least)))[1] - 1
    distance = abs(actual - high - low) / np.ldexp(1.0, exponent - number.mantissa_bits)
    rightly_infinite = np.isinf(actual) & (actual == high.astype(actual.dtype))
    return np.where(rightly_infinite, 0, np.nan_to_num(distance, nan=INF, posinf=INF))


def bound_on(target, name, number):
    return BOUNDS[name][number] + (not target.features.has_fma)


def assert_within(bound, errors, arguments):
    worst = errors.argmax()
    assert errors[worst] <= bound, f"{errors[worst]} ulp at {[a[worst] for a in arguments]}"


def test_the_manual_has_a_bound_for_every_reference():
    assert BOUNDS.keys() == REFERENCES.keys()


@pytest.mark.parametrize(
    ("name", "elements"),
    [(name, elements) for name in REFERENCES for elements in FUNCTIONS[name]],
    ids=str,
)
def test_against_mpmath(name, elements, loop_of):
    number, random = FUNCTIONS[name][elements], np.random.default_rng(1)
    # mpmath takes milliseconds for a Bessel function of the second kind.
    count = SAMPLES // 6 if name.startswith("y") else SAMPLES
    arguments = [draw(name, element, count, random) for element in elements]
    with mp.workprec(130):
        rows = zip(*(array.tolist() for array in arguments), strict=True)
        exact = [REFERENCES[name][0](*map(mp.mpf, row)) for row in rows]
        high = np.array([float(value) for value in exact])
        low = np.array([float(value - float(value)) for value in exact])
    floor = float(name in WITH_ZEROS)

    for target in TARGETS:
        (compiled,) = loop_of([name], elements, 8, target).run(target, *arguments)
        errors = ulps(compiled, high, low, number, floor)
        assert_within(bound_on(target, name, number), errors, arguments)
    evaluated = math_functions.apply(name, arguments, number)
    assert_within(EVALUATOR_BOUNDS[number], ulps(evaluated, high, low, number, floor), arguments)


@pytest.mark.parametrize("name", IN_DOUBLE)
def test_single_precision_polynomials_densely(name, loop_of):
    x = draw(name, f32, 1_000_000, np.random.default_rng(2))
    exact = IN_DOUBLE[name](x.astype(np.float64))
    for target in TARGETS:
        (actual,) = loop_of([name], (f32,), 8, target).run(target, x)
        assert_within(bound_on(target, name, f32), ulps(actual, exact, 0, f32), [x])


@pytest.mark.parametrize(("name", "phase"), [("sin", 0), ("cos", 0.5)])
def test_sine_and_cosine_next_to_their_zeros(name, phase, loop_of):
    x = ((np.arange(100_000) + phase) * np.pi).astype(np.float32)
    (actual,) = loop_of([name], (f32,)).run(host_target(), x)
    assert_within(BOUNDS[name][f32], ulps(actual, IN_DOUBLE[name](x.astype(float)), 0, f32), [x])


@pytest.mark.parametrize(("order", "x"), [(40, 3.0), (100, 99.5), (300, 200.0), (2, 1e-100)])
def test_the_evaluator_keeps_the_digits_of_small_bessel_values(order, x):
    actual = math_functions.apply("jn", [np.int32(order), np.float64(x)], f64)
    assert actual == pytest.approx(float(mp.besselj(order, x)), rel=1e-13, abs=0)
