"""Compiled functions against the evaluator, at special values and for every lane count."""

import ctypes
import re
from collections import defaultdict

import numpy as np
import pytest

from naiad.ir import formats
from naiad.ir.evaluator import math_functions
from naiad.ir.functions import CONVERSIONS, FUNCTIONS, REINTERPRETATIONS, ROUNDED, SYNONYMS
from naiad.ir.types import f32, f64
from naiad.llvm.expressions import Expr
from naiad.llvm.loading import process_defines
from naiad.llvm.machine import Machine
from naiad.llvm.mathlib import residuals
from naiad.llvm.targets import host_target, named_target
from naiad.llvm.testing import ArrayLoop

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXACT = {*ROUNDED, *CONVERSIONS, *REINTERPRETATIONS, "floor", "ceil", "trunc", "rint", "round"}
EXACT |= {"fmod", "remainder", "fdim", "ldexp", "logb", "nextafter", "copysign", "abs"}
EXACT |= {"saturatef", "hiloint2double", "rcp64h", "rsqrt_rn"}
WITH_ZEROS = {"j0", "j1", "y0", "y1", "jn", "yn", "lgamma"}

BY_SIGNATURE = defaultdict(list)
for function, signatures in FUNCTIONS.items():
    for signature in signatures:
        # An order of 2^31 would take a Bessel function as many steps.
        BY_SIGNATURE[signature, function in ("jn", "yn")].append(function)


def special_values(number, few):
    dtype = formats.dtype_of(number)
    if number.is_integer:
        values = [0, 1, -1, 2, 3, -3, 200, -200, 0x7531, 2**23, 2**24 + 1, 2**53 + 1, -(2**53) - 1]
        values += [number.lowest, number.highest, number.highest - 1]
        return np.array([number.wrap(value) for value in values], dtype)
    limits = np.finfo(dtype)
    values = [0, 1, np.inf, np.nan, limits.max, limits.smallest_subnormal, 0.1]
    if not few:
        values += [0.5, np.nextafter(dtype.type(0.5), dtype.type(0)), 1.5, 2, 2.5, 3, 88.7, 89]
        values += [103.9, 127.9, 149.5, 709.7, 745, 1e6, 2**23 + 1, 2**31, 2**32, 2**63, 2**64]
        values += [limits.tiny, 1e-40, 1e-50, 1e39]
    values = np.array(values, dtype)
    return np.concatenate([values, -values])


def arguments_for(elements, small_integers):
    pools = [special_values(element, len(elements) > 2) for element in elements]
    if small_integers:
        pools[0] = np.int32([0, 1, 2, 3, -1, -2, 50])
    random = np.random.default_rng(3)
    grids = [grid.ravel() for grid in np.meshgrid(*pools)]
    chosen = random.permutation(grids[0].size)[:4096]
    arrays = []
    for element, grid in zip(elements, grids, strict=True):
        if element.is_float:
            extra = random.standard_normal(100) * 10.0 ** random.integers(-3, 12, 100)
        else:
            extra = random.integers(0, 9 if small_integers else 1 << element.bits, 100, np.uint64)
        arrays.append(np.concatenate([grid[chosen], extra.astype(grid.dtype)]))
    return arrays


def disagreement(name, actual, expected):
    if actual.dtype.kind != "f":
        return actual != expected
    same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    same |= np.isnan(actual) & np.isnan(expected)
    if SYNONYMS.get(name, name) not in EXACT:
        # test_accuracy.py has the tight bounds. Here infinities and the signs of zeros must match.
        limits = np.finfo(actual.dtype)
        scale = np.maximum(abs(expected), 1 if name in WITH_ZEROS else limits.tiny)
        close = abs(actual - expected) / scale <= (3 if limits.bits == 32 else 32) * limits.eps
        same |= close & (actual != expected)
    return ~same


@pytest.mark.parametrize("group", BY_SIGNATURE, ids=lambda group: str(group[0]))
def test_special_values_in_every_lane_count(group, loop_of):
    (elements, _), names = group, BY_SIGNATURE[group]
    arguments = arguments_for(*group)
    widest = loop_of(names, elements, 8).run(host_target(), *arguments)
    faults = []
    for name, actual in zip(names, widest, strict=True):
        expected = math_functions.apply(name, arguments, FUNCTIONS[name][elements])
        for at in np.flatnonzero(disagreement(name, actual, expected))[:3]:
            given = ", ".join(str(array[at]) for array in arguments)
            faults.append(f"{name}({given}) is {actual[at]}, not {expected[at]}")
    assert not faults, "\n".join(faults)
    for lanes in (1, 3, 32):
        results = loop_of(names, elements, lanes).run(host_target(), *arguments)
        for name, actual, expected in zip(names, results, widest, strict=True):
            np.testing.assert_array_equal(actual, expected, f"{name} in {lanes} lanes")


@pytest.mark.parametrize(("cpu", "lanes"), [("znver4", 16), ("neoverse-n1", 4), ("x86-64", 4)])
def test_other_processors_need_only_libm(cpu, lanes, loop_of):
    target = named_target(cpu)
    for (elements, _), names in BY_SIGNATURE.items():
        for symbol in loop_of(names, elements, lanes, target).calls(target):
            assert not symbol.startswith("_"), symbol
            assert process_defines(symbol), symbol


@pytest.mark.parametrize(("cpu", "lanes"), [("haswell", 8), ("znver4", 16), ("neoverse-n1", 4)])
def test_the_common_functions_call_nothing(cpu, lanes, loop_of):
    target = named_target(cpu)
    names = ["exp", "exp2", "expm1", "tanh", "log", "log2", "log1p", "sqrt", "rsqrt", "floor"]
    names += ["ceil", "trunc", "round", "rint", "isnan", "isinf", "signbit"]
    for chosen, elements in [
        (names, (f64,)),
        ([*names, "erf", "sin"], (f32,)),
        (["pow"], (f32, f32)),
    ]:
        assert loop_of(chosen, elements, lanes, target).calls(target) == set()


@pytest.mark.parametrize(("name", "count"), [("exp", 16), ("exp2", 15)])
def test_the_instruction_counts_of_the_manual(name, count, loop_of):
    target = named_target("haswell")
    assembly = Machine(target).to_assembly(loop_of([name], (f32,), 8, target).text)
    assert len(re.findall(r"\n\tv(?!mov|p?broadcast|zeroupper)", assembly)) <= count


@pytest.mark.parametrize(("name", "subnormal"), [("exp", -100), ("exp2", -140.5)])
def test_masked_scores_do_not_underflow(name, subnormal, loop_of):
    process, loop = ctypes.CDLL(None), loop_of([name], (f32,))

    def exceptions(*values):
        x = np.float32(values)
        process.feclearexcept(0x3F)
        loop.run(host_target(), x)
        return process.fetestexcept(0x3F)

    inexact = exceptions(-1.5)
    assert exceptions(subnormal) & ~inexact
    assert not exceptions(-np.inf, -1e6, -3e38, -160) & ~inexact


def test_a_huge_angle_does_not_change_its_neighbours(loop_of):
    small = np.random.default_rng(4).uniform(-9, 9, 800).astype(np.float32)
    mixed = np.where(np.arange(800) % 8 == 0, np.float32(1e20), small)
    loop = loop_of(["sin", "cos"], (f32,))
    pairs = zip(loop.run(host_target(), small), loop.run(host_target(), mixed), strict=True)
    for alone, beside in pairs:
        assert (alone == beside)[small == mixed].all()


def any_floats(number, count, seed):
    """Of every magnitude, and half of them with so few digits that sums cancel and tie."""
    random, kind = np.random.default_rng(seed), formats.bits_dtype(number)
    bits = random.integers(0, 1 << number.bits, (count, 600), np.uint64).astype(kind)
    values = bits.view(formats.dtype_of(number))
    values[:, :300] = random.integers(-9, 9, (count, 300)) * 2.0 ** random.integers(-60, 2, 300)
    values[-1, 250:350] = -values[0, 250:350] * values[count // 2, 250:350]
    return list(values)


@pytest.mark.parametrize("number", [f32, f64], ids=str)
@pytest.mark.parametrize("operation", ["add", "sub", "mul", "div", "fma", "sqrt"])
def test_directed_rounding_at_every_magnitude(operation, number, loop_of):
    arguments = any_floats(number, {"fma": 3, "sqrt": 1}.get(operation, 2), 5)
    names = [f"{operation}_{direction}" for direction in ("rz", "rd", "ru")]
    results = loop_of(names, (number,) * len(arguments)).run(host_target(), *arguments)
    for name, actual in zip(names, results, strict=True):
        assert not disagreement(name, actual, math_functions.apply(name, arguments, number)).any()


@pytest.mark.parametrize("number", [f32, f64], ids=str)
def test_the_remainder_without_libm_is_exact(number):
    def body(e, loaded):
        return [residuals.remainder(*(Expr(e, reg) for reg in loaded)).reg]

    for x, y in (any_floats(number, 2, 6), arguments_for((number, number), False)):
        (actual,) = ArrayLoop(body, [number] * 2, [number], 1).run(host_target(), x, y)
        assert not disagreement("fmod", actual, np.fmod(x, y)).any()


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("brev", [np.int32(6)], 0x60000000),
        ("clz", [np.int64(1)], 63),
        ("ffs", [np.int32(8)], 4),
        ("popc", [np.int64(-1)], 64),
        ("byte_perm", np.int32([0x33221100, 0x77665544, 0x7F14]), 0x77771144),
        ("hadd", np.int32([2**31 - 1, 2**31 - 2]), 2**31 - 2),
        ("rhadd", np.int32([-3, 0]), -1),
        ("mul24", np.int32([0x01FFFFFF, 5]), -5),
        ("mulhi", np.uint64([2**63, 6]), 3),
        ("sad", [np.int32(-3), np.int32(4), np.uint32(10)], 17),
        ("float2uint_ru", [np.float32(1e10)], -1),
        ("float2int_rd", [np.float32(-0.5)], -1),
        ("int2float_rz", [np.int32(2**31 - 1)], 2**31 - 128),
        ("double2float_rz", [np.float64(1e300)], np.finfo(np.float32).max),
        ("round", [np.float32(-2.5)], -3),
        ("rint", [np.float32(-2.5)], -2),
        ("ilogb", [np.float32(1e-45)], -149),
        ("hiloint2double", np.int32([0x3FF00000, -1]), 1 + (2**32 - 1) * 2**-52),
    ],
)
def test_known_values(name, arguments, expected):
    """Agreement alone would let both sides share a misreading."""
    dtypes = [argument.dtype for argument in arguments]
    (result,) = (
        result
        for elements, result in FUNCTIONS[name].items()
        if [formats.dtype_of(element) for element in elements] == dtypes
    )
    actual = math_functions.apply(name, list(arguments), result)
    assert (actual.shape, actual.dtype, actual) == ((), formats.dtype_of(result), expected)
