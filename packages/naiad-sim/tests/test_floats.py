"""Floating-point instructions against exact fractions."""

import bisect
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
MODES = ["rn", "rz", "rm", "rp"]
NAN, INF = math.nan, math.inf


def rounded(value, dtype, mode):
    info = ml_dtypes.finfo(dtype)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    direction = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode]
    result, sign = direction(value / unit) * unit, 1 if value > 0 else -1
    if abs(result) <= float(info.max):
        return float(result)
    return sign * (INF if mode in ("rn", "rp" if sign > 0 else "rm") else float(info.max))


def finite(random, dtype, count=256):
    """Half are of any magnitude, and half are near 1, where operands interact."""
    values = np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype).copy()
    values[::2] = random.standard_normal(count // 2)
    with np.errstate(invalid="ignore"):
        values[~np.isfinite(values) | (values == 0)] = 1
    return values


@pytest.mark.parametrize(
    ("type", "mode"), [(t, m) for t in TYPES for m in (MODES if t in ("f32", "f64") else ["rn"])]
)
def test_arithmetic_rounds_once(apply, random, type, mode):
    dtype = TYPES[type]
    arrays = [finite(random, dtype) for _ in range(3)]
    rows = [[Fraction(float(each)) for each in row] for row in zip(*arrays)]
    formulas = {"add": lambda a, b: a + b, "sub": lambda a, b: a - b, "mul": lambda a, b: a * b}
    formulas["fma"] = lambda a, b, c: a * b + c
    if type in ("f32", "f64"):
        formulas |= {"div": lambda a, b: a / b, "rcp": lambda a: 1 / a}
    for name, formula in formulas.items():
        arity = formula.__code__.co_argcount
        results = apply(f"{name}.{mode}.{type} d, {', '.join('abc'[:arity])}", dtype, *arrays)
        expected = [rounded(formula(*row[:arity]), dtype, mode) for row in rows]
        assert_array_equal(results.astype(float), expected, name)


def test_a_tiny_addend_breaks_a_tie(apply):
    a, b, c = np.array([[1.0625] * 2, [1.0625] * 2, [2.0**-100, -(2.0**-100)]], ml_dtypes.bfloat16)
    assert apply("fma.rn.bf16 d, a, b, c", a.dtype, a, b, c).tolist() == [1.1328125, 1.125]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("target", "source"),
    [("f16", "f32"), ("bf16", "f32"), ("f32", "f64"), ("f16", "f64"), ("bf16", "f64")],
)
def test_narrowing(apply, random, target, source, mode):
    values = finite(random, TYPES[source])
    values[:64:2] *= float(ml_dtypes.finfo(TYPES[target]).tiny)
    results = apply(f"cvt.{mode}.{target}.{source} d, a", TYPES[target], values)
    expected = [rounded(Fraction(each), TYPES[target], mode) for each in values.tolist()]
    assert_array_equal(results.astype(float), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("target", TYPES)
@pytest.mark.parametrize(("source", "dtype"), [("s64", np.int64), ("u64", np.uint64)])
def test_from_integers(apply, random, source, dtype, target, mode):
    values = np.frombuffer(random.bytes(8 * 128), dtype) >> np.arange(128, dtype=dtype) % 64
    results = apply(f"cvt.{mode}.{target}.{source} d, a", TYPES[target], values)
    expected = [rounded(Fraction(each), TYPES[target], mode) for each in values.tolist()]
    assert_array_equal(results.astype(float), expected)


@pytest.mark.parametrize(("name", "dtype"), [("e4m3", "float8_e4m3fn"), ("e5m2", "float8_e5m2")])
def test_every_fp8_value(apply, name, dtype):
    codes = np.arange(256, dtype=np.uint8)
    values = codes.view(getattr(ml_dtypes, dtype)).astype(np.float16)
    widened = apply(f"cvt.rn.f16x2.{name}x2 d, a", np.uint32, codes.view(np.uint16))
    assert_array_equal(widened.view(np.float16), values)

    # Each value, each tie between two, and the neighbours of each tie.
    ladder = values[:128][np.isfinite(values[:128])].astype(np.float32)
    ties = (ladder[1:] + ladder[:-1]) / 2
    inputs = np.concatenate(
        [ladder, ties, np.nextafter(ties, 0), np.nextafter(ties, INF), [1e9, INF]]
    )
    below = [bisect.bisect_left(ties, each) for each in inputs]
    expected = np.array([code + (each in ties and code % 2) for code, each in zip(below, inputs)])
    inputs = inputs.astype(np.float32)
    packed = apply(f"cvt.rn.satfinite.{name}x2.f32 d, a, b", np.uint16, -inputs, inputs)
    assert_array_equal(packed, (expected | 0x80) << 8 | expected)


TINY = 2.0**-130


@pytest.mark.parametrize(
    ("instructions", "dtype", "cases"),
    [
        ("min.f32 d, a, b", "f4", [(NAN, 1, 1), (1, NAN, 1), (0.0, -0.0, -0.0), (NAN, NAN, NAN)]),
        ("max.NaN.f32 d, a, b", "f4", [(NAN, 1, NAN), (-0.0, 0.0, 0.0), (2, 3, 3)]),
        ("max.abs.f32 d, a, b, c", "f4", [(1, -5, 2, 5), (1, 2, -3, 3)]),
        ("add.sat.f32 d, a, b", "f4", [(1, 1, 1), (-1, 0.5, 0), (NAN, 0, 0), (0.25, 0.25, 0.5)]),
        ("sub.rm.f32 d, a, b", "f4", [(1, 1, -0.0)]),
        ("mul.ftz.f32 d, a, b", "f4", [(TINY, 2.0**20, 0), (2.0**-100, -(2.0**-30), -0.0)]),
        ("mul.f32 d, a, b", "f4", [(TINY, 2.0**20, 2.0**-110), (INF, 0, NAN)]),
        ("div.approx.f32 d, a, b", "f4", [(1, 4, 0.25), (2.0**127, 2.0**127, 0)]),
        ("div.full.f32 d, a, b", "f4", [(2.0**127, 2.0**127, 1)]),
        ("copysign.f32 d, a, b", "f4", [(-1, 3, -3), (0.0, -3, 3)]),
        ("ex2.approx.f32 d, a", "f4", [(3, 8), (-130, TINY), (-INF, 0)]),
        ("ex2.approx.ftz.f32 d, a", "f4", [(-130, 0)]),
        ("lg2.approx.f32 d, a", "f4", [(8, 3), (0, -INF), (-1, NAN)]),
        ("rsqrt.approx.f32 d, a", "f4", [(16, 0.25), (-0.0, -INF)]),
        ("sqrt.rp.f32 d, a", "f4", [(2, 1.4142137)]),
        ("sqrt.rn.f32 d, a", "f4", [(2, 1.4142135)]),
        ("sin.approx.f32 d, a", "f4", [(1, math.sin(1))]),
        ("cos.approx.f32 d, a", "f4", [(1, math.cos(1))]),
        ("tanh.approx.f32 d, a", "f4", [(1, math.tanh(1))]),
        ("add.f32 d, a, 1.5e0", "f4", [(1, 2.5)]),
        ("cvt.rni.f32.f32 d, a", "f4", [(2.5, 2), (3.5, 4), (-0.25, -0.0)]),
        ("cvt.rna.tf32.f32 d, a", "f4", [(1 + 2**-11, 1 + 2**-10), (1 + 2**-12, 1)]),
        ("cvt.rpi.f64.f64 d, a", "f8", [(0.25, 1)]),
        ("cvt.rn.satfinite.f16.f32 d, a", "f2", [(1e9, 65504), (-INF, -65504), (NAN, NAN)]),
        ("cvt.rn.relu.f16.f32 d, a", "f2", [(-1, 0), (2, 2), (NAN, NAN)]),
        (
            "cvt.rzi.s32.f32 d, a",
            "i4",
            [(-2.75, -2), (1e10, 2**31 - 1), (-INF, -(2**31)), (NAN, 0)],
        ),
        ("cvt.rmi.u32.f32 d, a", "u4", [(-2.75, 0), (2.75, 2), (1e10, 2**32 - 1)]),
        ("cvt.rni.s64.f32 d, a", "i8", [(2.5, 2), (1e30, 2**63 - 1), (NAN, -(2**63))]),
        ("cvt.rn.f16x2.f32 d, a, b", "u4", [(1, -2, 0x3C00C000)]),
        ("cvt.rn.bf16x2.f32 d, a, b", "u4", [(1, -2, 0x3F80C000)]),
        ("set.ne.u32.f32 d, a, b", "i4", [(1, 2, -1), (1, NAN, 0), (0.0, -0.0, 0)]),
        ("set.geu.f32.f32 d, a, b", "f4", [(1, 2, 0), (1, NAN, 1), (2, 2, 1)]),
        ("testp.subnormal.f32 %p0, a; selp.u32 d, 1, 0, %p0", "u4", [(-TINY, 1), (0, 0), (1, 0)]),
        ("testp.finite.f32 %p0, a; selp.u32 d, 1, 0, %p0", "u4", [(-1, 1), (INF, 0), (NAN, 0)]),
    ],
)
def test_special_cases(apply, instructions, dtype, cases):
    *inputs, expected = zip(*cases)
    source = np.float64 if "f64" in instructions else np.float32
    results = apply(instructions, dtype, *np.array(inputs, source))
    # The text of a number tells the two zeros apart, and all NaN alike.
    assert list(map(repr, results)) == list(map(repr, np.array(expected, dtype)))


@pytest.mark.parametrize(
    ("type", "dtype"),
    [("f16x2", np.float16), ("bf16x2", ml_dtypes.bfloat16), ("f32x2", np.float32)],
)
def test_packed_elements_are_independent(apply, random, type, dtype):
    a, b = random.standard_normal((2, 256)).astype(dtype)
    word = f"u{2 * a.itemsize}"
    results = apply(f"mul.rn.{type} d, a, b", word, a.view(word), b.view(word))
    assert_array_equal(results.view(dtype), a * b)


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_mixed_precision(apply, type):
    a, b = np.array([[1.5, -3], [2, 0.25]], TYPES[type])
    c = np.array([2**-20, 1e6], np.float32)
    assert apply(f"sub.rn.f32.{type} d, a, c", "f4", a, b, c).tolist() == [1.5 - 2**-20, -1000003]
    assert apply(f"fma.rn.f32.{type} d, a, b, c", "f4", a, b, c).tolist() == [3 + 2**-20, 999999.25]


def test_packed_comparison(apply):
    a, b = np.array([[1, 2, 2, 1], [2, 1, 1, 2]], np.float16).view(np.uint32)
    text = "setp.lt.f16x2 %p0|%p1, a, b; selp.u32 d, 1, 0, %p0; @%p1 add.u32 d, d, 2"
    assert apply(text, np.uint32, a, b).tolist() == [1, 2]
