"""The evaluator's arithmetic, against Python's integers and fractions."""

import itertools
import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest

from naiad.ir import Builder, Number, Type, formats, new_region, ops
from naiad.ir.evaluator import Program
from naiad.ir.types import bf16, f16, f32, f64

pytestmark = pytest.mark.filterwarnings("error")

INTEGERS = [number for number in Number if number.is_integer]
FLOATS = [number for number in Number if number.is_float]


def evaluate(make_op, number, *operands):
    region = new_region(Type(number, operand.shape) for operand in operands)
    op = Builder(region).emit(make_op(*region.arguments)).producer
    (result,) = Program().evaluate(op, operands)
    assert (result.dtype, result.shape) == (formats.dtype_of(op.result.element), op.result.shape)
    return result


def binary(kind, number, lhs, rhs):
    return evaluate(lambda a, b: ops.Binary(kind, a, b), number, lhs, rhs)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


def integer_references(bits):
    return {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": quotient,
        "rem": lambda a, b: a - quotient(a, b) * b,
        "min": min,
        "max": max,
        "and": operator.and_,
        "or": operator.or_,
        "xor": operator.xor,
        "shl": lambda a, b: a << min(b % 2**bits, bits),
        "shr": lambda a, b: a >> min(b % 2**bits, bits),
        "mulhi": lambda a, b: a * b >> bits,
    }


def integer_samples(number):
    if number.bits <= 8:
        return list(range(number.lowest, number.highest + 1))
    draw = random.Random(number.bits)
    near = [0, 1, 2, 7, number.bits - 1, number.bits, number.lowest, number.highest]
    near += [draw.getrandbits(number.bits) for _ in range(20)]
    return [number.wrap(sign * value) for value in near for sign in (1, -1)]


@pytest.mark.parametrize("number", INTEGERS, ids=str)
def test_integer_arithmetic(number):
    pairs = list(itertools.product(integer_samples(number), repeat=2))
    lhs, rhs = np.array(pairs, formats.dtype_of(number)).T
    for kind, reference in integer_references(number.bits).items():
        expected = [number.wrap(reference(a, b)) for a, b in pairs]
        assert binary(kind, number, lhs, rhs).tolist() == expected, kind
        for i in (0, len(pairs) // 2, -1):
            assert binary(kind, number, lhs[i, ...], rhs[i, ...]) == expected[i], kind
    for kind, reference in [("neg", operator.neg), ("abs", abs)]:
        found = evaluate(lambda x, kind=kind: ops.Unary(kind, x), number, lhs)
        assert found.tolist() == [number.wrap(reference(a)) for a, _ in pairs]


def float_samples(number, count, seed):
    """Random bits, and values close enough to each other to cancel."""
    rng = np.random.default_rng(seed)
    bits = np.frombuffer(rng.bytes(count * number.bytes), formats.bits_dtype(number))
    ordinary = formats.convert(rng.normal(size=count), f64, number)
    values = np.concatenate([formats.from_bits(bits, number), ordinary])
    return np.where(np.isfinite(formats.convert(values, number, f64)), values, ordinary[0])


def exact(values, number):
    return [Fraction(value) for value in formats.convert(values, number, f64).tolist()]


def nearest(value, number):
    """Round a fraction to nearest even, ignoring the sign of zero."""
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, 1 - number.exponent_bias) - number.mantissa_bits)
    result = round(value / unit) * unit
    if number.bits == 8:
        largest = float(formats.convert(formats.scalar(math.inf, number), number, f64))
        return float(min(max(result, -largest), largest))
    overflows = abs(result) >= 2 ** (number.exponent_bias + 1)
    return (math.inf if result > 0 else -math.inf) if overflows else float(result)


@pytest.mark.parametrize("number", FLOATS, ids=str)
def test_float_arithmetic_rounds_once(number):
    lhs, rhs = float_samples(number, 300, 1), float_samples(number, 300, 2)
    usable = formats.convert(rhs, number, f64) != 0
    lhs, rhs = lhs[usable], rhs[usable]
    references = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
    references |= {"div": operator.truediv, "rem": lambda a, b: a - math.trunc(a / b) * b}
    for kind, reference in references.items():
        found = formats.convert(binary(kind, number, lhs, rhs), number, f64).tolist()
        pairs = zip(exact(lhs, number), exact(rhs, number))
        assert found == [nearest(reference(a, b), number) for a, b in pairs], kind


@pytest.mark.parametrize("number", [f16, bf16, f32, f64], ids=str)
def test_fma_is_correctly_rounded(number):
    a, b, c = (float_samples(number, 400, seed) for seed in range(3))
    cancelling = evaluate(lambda x: ops.Unary("neg", x), number, binary("mul", number, a, b))
    cancelling = np.where(np.isfinite(formats.convert(cancelling, number, f64)), cancelling, c)
    for addend in (c, c[::-1], cancelling):
        found = formats.convert(evaluate(ops.Fma, number, a, b, addend), number, f64).tolist()
        sums = [x * y + z for x, y, z in zip(*(exact(v, number) for v in (a, b, addend)))]
        if number.bits < 32:
            singles = [nearest(total, f32) for total in sums]
            expected = [s if math.isinf(s) else nearest(Fraction(s), number) for s in singles]
        else:
            expected = [nearest(total, number) for total in sums]
        assert found == expected


@pytest.mark.parametrize(
    ("number", "operands", "expected"),
    [
        # The product is a tie, and an addend far below it decides.
        (f32, (1 + 2**-12, 1 + 2**-12, 2**-100), 1 + 2**-11 + 2**-23),
        (f32, (1 + 2**-12, 1 + 2**-12, -(2**-100)), 1 + 2**-11),
        (f64, (1 + 2**-26, 1 + 2**-27, 2**-200), 1 + 2**-26 + 2**-27 + 2**-52),
        (f64, (1 + 2**-26, 1 + 2**-27, 2**-900), 1 + 2**-26 + 2**-27 + 2**-52),
        (f64, (2.0**1023, 2.0, -(2.0**1023)), 2.0**1023),
        (f64, (1e300, 1e300, -math.inf), -math.inf),
        (f64, (math.inf, 0.0, 1.0), math.nan),
        (f64, (-0.0, 1.0, -0.0), -0.0),
        (f64, (1.0, -1.0, 1.0), 0.0),
        (f64, (1e-300, -1e-300, 0.0), -0.0),
        (f32, (-0.0, 1.0, -0.0), -0.0),
    ],
)
def test_fma_at_the_edges(number, operands, expected):
    found = evaluate(ops.Fma, number, *(formats.scalar(value, number) for value in operands))
    assert repr(float(found)) == repr(expected)


@pytest.mark.parametrize("number", FLOATS, ids=str)
def test_nan_in_min_max_and_comparisons(number):
    lhs, rhs = (
        formats.convert(np.array(values), f64, number)
        for values in ([np.nan, 1, np.nan, 0.5], [1, np.nan, np.nan, 1])
    )
    expected = {
        "min": [1, 1, np.nan, 0.5],
        "max": [1, 1, np.nan, 1],
        "min_nan": [np.nan, np.nan, np.nan, 0.5],
        "max_nan": [np.nan, np.nan, np.nan, 1],
    }
    for kind, values in expected.items():
        np.testing.assert_array_equal(
            formats.convert(binary(kind, number, lhs, rhs), number, f64), values
        )
    for predicate in ("eq", "ne", "lt", "le", "gt", "ge"):
        found = evaluate(lambda a, b, p=predicate: ops.Compare(p, a, b), number, lhs, rhs)
        assert found.tolist() == [predicate == "ne"] * 3 + [getattr(operator, predicate)(0.5, 1)]


@pytest.mark.parametrize("number", [n for n in FLOATS if n.bits <= 16], ids=str)
def test_negation_and_magnitude_of_every_value(number):
    values = formats.from_bits(
        np.arange(1 << number.bits).astype(formats.bits_dtype(number)), number
    )
    for kind, reference in [("neg", np.negative), ("abs", np.abs)]:
        found = evaluate(lambda x, kind=kind: ops.Unary(kind, x), number, values)
        expected = reference(formats.convert(values, number, f64))
        np.testing.assert_array_equal(formats.convert(found, number, f64), expected)
