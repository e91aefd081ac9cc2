import itertools
from typing import get_args

import numpy as np
import pytest

from naiad.ir import Pointer, Type, Value, formats, ops
from naiad.ir.evaluator import arithmetic as reference
from naiad.ir.ops.elementwise import BinaryKind, Predicate
from naiad.ir.types import Number, f16, f32, f64, i1, i32, i64, u64
from naiad.llvm.arithmetic import binary, constant, lower_elementwise
from naiad.llvm.emitter import Emitter
from naiad.llvm.machine import Machine
from naiad.llvm.targets import host_target, named_target
from naiad.llvm.testing import ArrayLoop

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

COMPARISONS = dict(
    zip(
        get_args(Predicate),
        [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal],
        strict=True,
    )
)
INTEGERS = [number for number in Number if number.is_integer]


def kinds_for(number):
    barred = "and or xor shl shr mulhi" if number.is_float else "min_nan max_nan"
    return [kind for kind in get_args(BinaryKind) if kind not in barred.split()]


def edges(number):
    if number.is_float:
        values = [0.0, -0.0, 1, -1, 3, 1e-7, 1e-40, 6e4, 3e38, 1e308, np.inf, -np.inf, np.nan]
    else:
        values = [0, 1, -1, 2, -2, 3, 7, number.bits - 1, number.bits, number.bits + 1]
        values += [number.lowest, number.lowest + 1, number.highest, number.highest - 1]
    return np.array([formats.scalar(value, number) for value in values])


def operands(number, samples):
    """Three arrays. The first two hold every pair of 8-bit values, and of a wider type's edges."""
    pool = samples[number]
    paired = pool if number.bits <= 8 else edges(number)
    random = np.random.default_rng(0)
    a = np.concatenate([np.repeat(paired, paired.size), pool[:65536]])
    b = np.concatenate([np.tile(paired, paired.size), random.choice(pool, pool[:65536].size)])
    return a, b, random.permutation(a)


def every_op(number, target, lanes):
    x = Value(Type(number))
    chosen = [ops.Unary(kind, x) for kind in ("neg", "abs")]
    chosen += [ops.Binary(kind, x, x) for kind in kinds_for(number)]
    chosen += [ops.Compare(predicate, x, x) for predicate in COMPARISONS]
    chosen += [ops.Fma(x, x, x)] * number.is_float

    def body(e, loaded):
        return [lower_elementwise(e, op, loaded, target.features) for op in chosen]

    return chosen, ArrayLoop(body, [number] * 3, [op.infer().element for op in chosen], lanes)


def evaluate(op, number, a, b, c):
    match op:
        case ops.Unary():
            return reference.unary(op.kind, a, number)
        case ops.Binary():
            return reference.binary(op.kind, a, b, number)
        case ops.Compare():
            return COMPARISONS[op.predicate](*(reference.native(v, number) for v in (a, b)))
    return reference.fma(a, b, c, number)


@pytest.fixture(scope="module", params=Number, ids=str)
def case(request, samples):
    number = request.param
    arrays = operands(number, samples)
    chosen, _ = every_op(number, host_target(), 1)
    return number, arrays, [evaluate(op, number, *arrays) for op in chosen]


def test_ops_agree_with_the_evaluator(case, variant, assert_same):
    (number, arrays, expected), (target, lanes) = case, variant
    chosen, loop = every_op(number, target, lanes)
    for op, actual, right in zip(chosen, loop.run(target, *arrays), expected, strict=True):
        any_zero = getattr(op, "kind", "").startswith(("min", "max"))
        label = f"{op.mnemonic} {op.attributes}"
        assert_same(actual, right, op.infer().element, *arrays, label=label, any_zero=any_zero)


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("number", INTEGERS, ids=str)
def test_constant_divisors_and_shifts(number, lanes, samples, assert_same):
    target, values = host_target(), samples[number][:4096]
    values = np.concatenate([values, edges(number)])
    amounts = [0, 1, -1, 7, -4, number.bits, number.lowest]
    cases = list(itertools.product(("div", "rem", "shl", "shr"), amounts))

    def body(e, loaded):
        return [
            binary(e, kind, number, loaded[0], constant(amount, number, lanes), target.features)
            for kind, amount in cases
        ]

    results = ArrayLoop(body, [number], [number] * len(cases), lanes).run(target, values)
    for (kind, amount), actual in zip(cases, results, strict=True):
        expected = reference.binary(kind, values, formats.scalar(amount, number), number)
        assert_same(actual, expected, number, values, label=f"{kind} {amount}")


@pytest.mark.parametrize("offset", INTEGERS, ids=str)
def test_offsets_extend_by_their_own_signedness(offset, variant):
    target, lanes = variant
    op = ops.AddPointer(Value(Type(Pointer(f16))), Value(Type(offset)))
    counts = edges(offset)
    loop = ArrayLoop(
        lambda e, loaded: [lower_elementwise(e, op, loaded, target.features)],
        [u64, offset],
        [u64],
        lanes,
    )
    (actual,) = loop.run(target, np.full(counts.size, 1 << 40, np.uint64), counts)
    assert actual.tolist() == [((1 << 40) + 2 * int(count)) % 2**64 for count in counts]


def test_select_bitcast_and_hint(variant):
    target, lanes = variant
    flag, x = Value(Type(i1)), Value(Type(f32))

    def body(e, loaded):
        chosen = lower_elementwise(e, ops.Select(flag, x, x), loaded, target.features)
        hinted = lower_elementwise(e, ops.Hint(x, "multiple_of", (4,)), [chosen], target.features)
        return [lower_elementwise(e, ops.Bitcast(x, i32), [hinted], target.features)]

    arrays = np.array([True, False]), np.float32([1, 2]), np.float32([3, -0.0])
    (actual,) = ArrayLoop(body, [i1, f32, f32], [i32], lanes).run(target, *arrays)
    assert actual.tolist() == [0x3F800000, -(2**31)]


def test_other_ops_are_refused():
    op = ops.Math("exp", (Value(Type(f32)),))
    with pytest.raises(TypeError, match="`math` is not among"):
        lower_elementwise(Emitter(), op, [constant(1, f32)], host_target().features)


@pytest.mark.parametrize(
    ("cpu", "lanes"),
    [
        ("haswell", 8),
        ("znver4", 16),
        ("sapphirerapids", 3),
        ("cortex-a53", 4),
        ("neoverse-v2", 8),
        ("sm_90", 2),
        ("gfx942", 2),
    ],
)
def test_only_the_float_remainder_calls_a_library(cpu, lanes):
    target = named_target(cpu)
    for number in (i1, Number.i8, Number.u32, i64, Number.f8e5, f16, Number.bf16, f32, f64):
        allowed = {"fmod", "fmodf"} if number.is_float else set()
        assert every_op(number, target, lanes)[1].calls(target) <= allowed, number


def test_a_vector_division_is_not_split_into_lanes():
    target = named_target("haswell")
    loop = ArrayLoop(
        lambda e, loaded: [binary(e, "div", i32, *loaded, target.features)], [i32, i32], [i32], 8
    )
    assembly = Machine(target).to_assembly(loop.text)
    assert "vdivpd" in assembly
    assert "idiv" not in assembly
