import numpy as np
import pytest

from naiad.ir import formats
from naiad.ir.types import Number, Pointer, i8
from naiad.llvm.formats import constant, convert
from naiad.llvm.targets import named_target
from naiad.llvm.testing import ArrayLoop

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


def every_cast(source, target, lanes):
    casts = [(to, "rtne") for to in Number]
    casts += [(to, "rtz") for to in Number if to.is_float and source.is_float]

    def body(e, loaded):
        return [convert(e, loaded[0], source, *cast, target.features) for cast in casts]

    return casts, ArrayLoop(body, [source], [to for to, _ in casts], lanes)


@pytest.mark.parametrize("source", Number, ids=str)
def test_casts_agree_with_the_evaluator(source, variant, samples, assert_same):
    target, lanes = variant
    casts, loop = every_cast(source, target, lanes)
    values = samples[source]
    for (to, rounding), actual in zip(casts, loop.run(target, values), strict=True):
        expected = formats.convert(values, source, to, rounding)
        assert_same(actual, expected, to, values, label=f"{source} to {to} ({rounding})")


@pytest.mark.parametrize(
    ("cpu", "lanes"),
    [
        ("x86-64", 1),
        ("haswell", 8),
        ("znver4", 16),
        ("sapphirerapids", 32),
        ("cortex-a53", 4),
        ("neoverse-v2", 3),
        ("sm_75", 1),
        ("sm_90", 2),
        ("gfx942", 2),
        ("gfx950", 1),
    ],
)
def test_casts_need_no_run_time_library(cpu, lanes):
    target = named_target(cpu)
    for name in ("i1", "u64", "i32", "f8e4nv", "f8e5b16", "f16", "bf16", "f32", "f64"):
        assert every_cast(Number[name], target, lanes)[1].calls(target) == set(), name


@pytest.mark.parametrize("cpu", ["x86-64", "cortex-a53", "sm_80"])
def test_a_call_would_be_noticed(cpu):
    def body(e, loaded):
        return [e.call("helper", "i8", 1, *loaded)]

    assert ArrayLoop(body, [i8], [i8], 1).calls(named_target(cpu)) == {"helper"}


@pytest.mark.parametrize("number", Number, ids=str)
def test_constants_round_and_wrap(number, variant, assert_same):
    target, lanes = variant
    values = [0, 1, -1, 200, 2**40 + 5]
    if number.is_float:
        values += [-0.0, 0.1, 1e-40, 1e-320, 3.4028235e38, 1e39, -np.inf, np.nan]

    def body(e, loaded):
        return [constant(value, number, lanes) for value in values]

    results = ArrayLoop(body, [i8], [number] * len(values), lanes).run(target, np.zeros(1, np.int8))
    for value, actual in zip(values, results, strict=True):
        assert_same(actual, formats.scalar(value, number).reshape(1), number, label=value)


def test_a_pointer_constant_is_an_integer():
    assert str(constant(0, Pointer(i8))) == "i64 0"
