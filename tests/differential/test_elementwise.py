import typing

import numpy as np
import pytest

from naiad.ir import Pointer, Type, evaluator, formats, new_region, ops
from naiad.ir.types import f32, f64, i1, i32, i64, u64

from .backends import is_gpu
from .sheet import FLOATS, INTEGERS, NUMBERS, mixed_values

SHARED_KINDS = ["add", "sub", "mul", "div", "rem", "min", "max"]
LONG = (100,)


def kinds_of(number):
    own = ["min_nan", "max_nan"] if number.is_float else ["and", "or", "xor", "shl", "shr", "mulhi"]
    return SHARED_KINDS + own


def expect_binary(sheet, kind, lhs, rhs):
    open_zero = kind.startswith(("min", "max"))
    is_approximate = kind == "div" and lhs.element.is_float and lhs.element is not f64
    leeway = (2 if lhs.element is f32 else 1) * is_approximate
    result = sheet.binary(kind, lhs, rhs)
    sheet.expect(kind, result, signed_zeros=not open_zero, ulps_on_hardware=leeway)


def random_constant(sheet, number, shape):
    value = mixed_values(sheet.rng, number, ())
    exact = formats.convert(value, number, f64) if number.is_float else value
    return sheet.constant(exact.item(), number, shape)


@pytest.mark.parametrize("number", NUMBERS, ids=str)
def test_arithmetic_and_comparisons(sheet, backend, number):
    for shape in [LONG, sheet.pick(sheet.shapes(1)), ()]:
        x, y, z = (sheet.mixed(number, shape) for _ in range(3))
        for kind in kinds_of(number):
            expect_binary(sheet, kind, x, y)
        for kind in typing.get_args(ops.UnaryKind):
            sheet.expect(kind, sheet.emit(ops.Unary(kind, x)))
        for predicate in typing.get_args(ops.Predicate):
            sheet.expect(predicate, sheet.compare(predicate, x, y))
        sheet.expect("select", sheet.select(sheet.mixed(i1, shape), x, y))
        if number.is_float:
            sheet.expect("fma", sheet.emit(ops.Fma(x, y, z)))
    sheet.check(backend)


@pytest.mark.parametrize("number", NUMBERS, ids=str)
def test_arithmetic_with_constant_and_uniform_operands(sheet, backend, number):
    x = sheet.mixed(number, (33,))
    for kind in kinds_of(number):
        fixed = sheet.pick([0, 1, -1, 2, -0.0])
        expect_binary(sheet, kind, x, sheet.constant(fixed, number, x.shape))
        expect_binary(sheet, kind, random_constant(sheet, number, x.shape), x)
        expect_binary(sheet, kind, x, sheet.broadcast(sheet.mixed(number, ()), x.shape))
        expect_binary(sheet, kind, *(random_constant(sheet, number, ()) for _ in range(2)))
    sheet.check(backend)


@pytest.mark.parametrize("source", NUMBERS, ids=str)
def test_casts(sheet, backend, source):
    if source.bits == 8:
        long = sheet.tile(formats.from_bits(np.arange(256, dtype=np.uint8), source), source)
    else:
        long = sheet.mixed(source, (1000,))
    for target in NUMBERS:
        (shape,) = sheet.shapes(1)
        for x in (long, sheet.mixed(source, shape), random_constant(sheet, source, ())):
            sheet.expect("cast", sheet.cast(x, target))
        if source.is_float and target.is_float and target is not source:
            sheet.expect("cast rtz", sheet.emit(ops.Cast(long, target, "rtz")))
        if target.bits == source.bits:
            sheet.expect("bitcast", sheet.emit(ops.Bitcast(long, target)))
    sheet.check(backend)


@pytest.mark.parametrize("number", [f32, f64], ids=str)
def test_math_in_every_shape(sheet, backend, number):
    """Each function's accuracy has its own tests. Here a lane must get its own argument's result."""
    for function in ("floor", "ceil", "sqrt_rn", "exp", "exp2", "log", "sin", "tanh", "erf"):
        for shape in sheet.shapes(2):
            x = sheet.tile(
                formats.convert(np.array(sheet.rng.uniform(0.1, 3, shape)), f64, number), number
            )
            ulps = 0 if function in ("floor", "ceil", "sqrt_rn") else 4
            sheet.expect(function, sheet.emit(ops.Math(function, (x,))), ulps=ulps)
    sheet.check(backend)


def test_fast_math(sheet, backend):
    """The CPU's polynomials err by 3 ulp at most. `exp` on a GPU rounds `x * log2(e)` first."""
    for function, ulps_on_hardware in {"exp2": 2, "sqrt": 2, "rsqrt": 3, "exp": 2 + 3}.items():
        x = sheet.tile(sheet.rng.uniform(0.1, 3, 1000).astype(np.float32), f32)
        result = sheet.emit(ops.Math(function, (x,), fast=True))
        exactly = function == "sqrt" or (is_gpu(backend) and function != "exp")
        sheet.expect(function, result, ulps=0 if exactly else 3, ulps_on_hardware=ulps_on_hardware)
    sheet.check(backend)


@pytest.mark.parametrize(
    ("is_hardware", "error", "passes"), [(False, 1, False), (True, 2, True), (True, 3, False)]
)
def test_only_hardware_may_divide_approximately(sheet, is_hardware, error, passes):
    x, y = (sheet.tile(np.full(8, value, np.float32), f32) for value in (1, 3))
    expect_binary(sheet, "div", x, y)

    def launch(function, grid, arguments):
        evaluator.run(function, grid, arguments)
        arguments[1][sheet.checks[0].where].view(np.int32)[:8] += error

    launch.is_hardware = is_hardware
    assert (not sheet.case().differences(launch)) == passes


def test_pointer_arithmetic_extends_offsets_by_their_signedness(sheet, backend):
    for offset_type in INTEGERS:
        pointee, (shape,) = sheet.pick(NUMBERS), sheet.shapes(1)
        base = sheet.emit(ops.Bitcast(sheet.mixed(u64, shape), Pointer(pointee)))
        moved = sheet.emit(ops.AddPointer(base, sheet.mixed(offset_type, shape)))
        sheet.expect(f"*{pointee} + {offset_type}", sheet.emit(ops.Bitcast(moved, i64)))
        predicate = sheet.pick(typing.get_args(ops.Predicate))
        sheet.expect(f"pointers {predicate}", sheet.compare(predicate, base, moved))
    sheet.check(backend)


def test_hints_give_their_source(sheet, backend):
    for shape in sheet.shapes(4):
        x = sheet.binary("mul", sheet.small(i32, shape), sheet.constant(4, i32, shape))
        sheet.expect("hint", sheet.emit(ops.Hint(x, "multiple_of", (1,) * max(len(shape), 1))))
    sheet.check(backend)


def test_maps_with_branches_loops_and_packs(sheet, backend):
    for shape in sheet.shapes(5):
        x, y = sheet.small(i32, shape, 6), sheet.mixed(sheet.pick(FLOATS), shape)
        with sheet.inside(new_region([Type(i32), Type(y.element)])) as body:
            count, value = body.arguments
            zero, one = sheet.constant(0, i32), sheet.constant(1, i32)
            with sheet.inside(new_region([Type(i32)] * 2)) as trip:
                trip.yields = (sheet.binary("add", *trip.arguments),)
            with sheet.inside(new_region()) as then:
                then.yields = (sheet.emit(ops.For(zero, count, one, (one,), trip)), value)
            with sheet.inside(new_region()) as otherwise:
                otherwise.yields = (count, sheet.emit(ops.Unary("neg", value)))
            body.yields = sheet.append(ops.If(sheet.compare("gt", count, one), then, otherwise))
        for result in sheet.append(ops.Map((x, y), body)):
            sheet.expect("map", result)
    for shape, pack in [((24,), 2), ((3, 8), 4), ((2, 3), 3)]:
        with sheet.inside(new_region([Type(i32)] * 2 * pack)) as body:
            firsts, seconds = body.arguments[:pack], body.arguments[pack:]
            body.yields = tuple(sheet.binary("sub", a, b) for a, b in zip(firsts, seconds[::-1]))
        sources = (sheet.mixed(i32, shape), sheet.mixed(i32, shape))
        sheet.expect(f"map of {pack}", sheet.emit(ops.Map(sources, body, pack)))
    sheet.check(backend)
