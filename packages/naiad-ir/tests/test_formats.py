"""Conversions, against a search in the exact list of each format's values."""

import bisect
import math
import random
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from naiad.ir import Number, formats
from naiad.ir.types import bf16, f16, f32, f64, i1, i64, u64

pytestmark = pytest.mark.filterwarnings("error")

FLOATS = [number for number in Number if number.is_float]
NARROW = [number for number in FLOATS if number.bits <= 16]
INTEGERS = [number for number in Number if number.is_integer and number is not i1]
LARGEST = {
    Number.f8e4nv: 448.0,
    Number.f8e4b8: 240.0,
    Number.f8e4b15: 1.75,
    Number.f8e5: 57344.0,
    Number.f8e5b16: 57344.0,
    f16: 65504.0,
    bf16: 255 * 2.0**120,
}


@cache
def ladder(number):
    """The value of each pattern from 0 to the largest, then the value that would come next."""
    values, step = [0.0], 2.0 ** (1 - number.exponent_bias - number.mantissa_bits)
    while values[-1] <= LARGEST[number]:
        values.append(values[-1] + step)
        if values[-1] == step * 2 ** (number.mantissa_bits + 1):
            step *= 2
    return values


def rounded(exact, number, rounding="rtne"):
    """`exact` is a Python number. Neighbours in a narrow format have an exact midpoint in a float."""
    values, magnitude = ladder(number), abs(exact)
    if exact != exact or (magnitude == math.inf and number.bits > 8):  # noqa: PLR0124
        return exact
    code = min(bisect.bisect_right(values, magnitude) - 1, len(values) - 2)
    middle = (values[code] + values[code + 1]) / 2
    if rounding == "rtne" and (magnitude > middle or (magnitude == middle and code % 2)):
        code += 1
    beyond = LARGEST[number] if number.bits == 8 else math.inf
    result = math.copysign(beyond if code == len(values) - 1 else values[code], exact)
    return result + 0.0 if number in (Number.f8e4b8, Number.f8e5b16) else result


def every_value(number):
    return formats.from_bits(np.arange(1 << number.bits).astype(formats.bits_dtype(number)), number)


def as_floats(values, number):
    return formats.convert(values, number, f64)


def assert_same(found, expected):
    found, expected = np.asarray(found), np.array(expected, np.float64)
    np.testing.assert_array_equal(found, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("number", NARROW, ids=str)
def test_every_pattern_has_its_value(number):
    found, finite = as_floats(every_value(number), number), ladder(number)[:-1]
    assert_same(found[: len(finite)], finite)
    if number is Number.f8e4b15:
        assert_same(found, as_floats(every_value(Number.f8e4nv), Number.f8e4nv) / 256)
    else:
        with np.errstate(invalid="ignore"):
            assert_same(found, every_value(number).astype(np.float64))


@pytest.mark.parametrize("rounding", ["rtne", "rtz"])
@pytest.mark.parametrize("target", NARROW, ids=str)
def test_doubles_round_once_at_every_tie(target, rounding):
    steps = np.array(ladder(target))
    ties = (steps[:-1] + steps[1:]) / 2
    near = [steps, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)]
    values = np.concatenate([*near, [5e-324, 1e300, np.inf, np.nan]])
    values = np.concatenate([values, -values[:: 1 if target.bits == 8 else 7], [-np.inf]])
    found = as_floats(formats.convert(values, f64, target, rounding), target)
    assert_same(found, [rounded(value, target, rounding) for value in values.tolist()])


@pytest.mark.parametrize("source", NARROW, ids=str)
def test_every_narrow_value_converts_to_every_narrow_format(source):
    values = every_value(source)
    exact = as_floats(values, source).tolist()
    for target in NARROW:
        if target is not source:
            found = as_floats(formats.convert(values, source, target), target)
            assert_same(found, [rounded(value, target) for value in exact])


def test_doubles_truncate_to_f32():
    values = np.array([1 + 2**-23 - 2**-52, -(1 + 2**-22 - 2**-52), 1e39, -np.inf, 2**-149 * 1.9])
    expected = [1.0, -(1 + 2**-23), float(np.finfo(np.float32).max), -np.inf, 2**-149]
    assert_same(formats.convert(values, f64, f32, "rtz"), expected)


@pytest.mark.parametrize("source", [i64, u64], ids=str)
@pytest.mark.parametrize("target", [bf16, f32, f64], ids=str)
def test_wide_integers_round_once(source, target):
    digits = target.mantissa_bits + 1
    values = [source.lowest, source.highest, 0]
    for shift in range(1, 64 - digits):
        for odd in (0, 1):
            tie = (((1 << digits - 1) + odd) << shift) + (1 << shift - 1)
            values += [sign * (tie + nudge) for nudge in (-1, 0, 1) for sign in (1, -1)]
    values = [value for value in values if source.lowest <= value <= source.highest]

    def nearest(value):
        unit = 1 << max(abs(value).bit_length() - digits, 0)
        return round(Fraction(value, unit)) * unit

    found = formats.convert(np.array(values, formats.dtype_of(source)), source, target)
    assert [int(value) for value in as_floats(found, target)] == [nearest(v) for v in values]


@pytest.mark.parametrize("target", INTEGERS, ids=str)
def test_floats_truncate_and_saturate_to_integers(target):
    ends = np.array([target.lowest, target.highest + 1], np.float64)
    doubles = np.concatenate([ends, np.nextafter(ends, 0), ends - 0.5, [-0.9, np.inf, -np.inf]])
    for source, values in [(f64, doubles), (bf16, every_value(bf16))]:
        expected = [
            0 if math.isnan(value) else int(min(max(value, target.lowest), target.highest))
            for value in as_floats(values, source).tolist()
        ]
        assert formats.convert(values, source, target).tolist() == expected


@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_integers_wrap(source):
    draw = random.Random(0)
    values = [source.lowest, source.highest, 0, 2]
    values += [draw.randint(source.lowest, source.highest) for _ in range(50)]
    array = np.array(values, formats.dtype_of(source))
    for target in INTEGERS:
        assert formats.convert(array, source, target).tolist() == [target.wrap(v) for v in values]
    assert formats.convert(array, source, i1).tolist() == [value != 0 for value in values]


@pytest.mark.parametrize("source", FLOATS, ids=str)
def test_only_a_zero_is_false(source):
    values = formats.convert(np.array([0.0, -0.0, 0.5, np.nan]), f64, source)
    assert formats.convert(values, source, i1).tolist() == [False, False, True, True]


def test_rank_zero_stays_an_array_of_the_right_dtype():
    for source in Number:
        for target in Number:
            result = formats.convert(formats.scalar(1, source), source, target)
            assert (type(result), result.shape) == (np.ndarray, ())
            assert result.dtype == formats.dtype_of(target)
            assert as_floats(result, target) == 1
