"""Promotion, broadcasting and conversion. The expected types are those that Triton 3.9 gives."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import naiad.language as tl
from naiad.frontend import KernelFunction, lower
from naiad.ir import evaluator, ops

TYPES = {
    "i1": np.bool_, "i8": np.int8, "u8": np.uint8, "i32": np.int32, "u32": np.uint32,
    "i64": np.int64, "e5": ml_dtypes.float8_e5m2, "e4": ml_dtypes.float8_e4m3fn,
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
}  # fmt: skip


@pytest.mark.parametrize(
    "case",
    [
        "a+b i1 i8 i8", "a+b i8 u8 u8", "a+b u8 i32 i32", "a+b u32 i32 u32", "a+b u32 i64 i64",
        "a+b i64 f16 f16", "a+b i32 bf16 f32", "a+b bf16 bf16 bf16", "a+b bf16 f16 f16",
        "a+b e5 e4 f16", "a+b e5 bf16 f32", "a*b f32 f64 f64", "a/b i64 i64 f32", "a/b f16 f16 f32",
        "a%b bf16 bf16 f32", "a//b u8 u32 u32", "a>>b i32 u32 u32", "a<b f16 i8 i1",
        "a+1 i1 i1 i32", "a+1 u8 u8 u8", "a+True i1 i1 i1", "a+1.5 i64 i8 f32", "a+1.5 bf16 i8 bf16",
        "a+1e300 i8 i8 f64", "a+1e300 f16 i8 f16", "1<<a u8 i8 u8", "a/2 f16 i8 f32",
        "tl.maximum(a,0) bf16 i8 bf16", "tl.where(a==a,a,0.5) i8 i8 f32", "tl.where(b,1,2) i8 i1 i32",
        "tl.sum(a) i1 i8 u32", "tl.sum(a) i8 i8 i32", "tl.sum(a) f16 i8 f16", "tl.max(a) u8 i8 i32",
        "tl.max(a) bf16 i8 f32", "tl.max(a,0,True)[0] bf16 i8 bf16", "tl.cumsum(a) u8 i8 u32",
        "2**31 i8 i8 u32", "-2**31-1 i8 i8 i64", "1e-40 i8 i8 f64", "float('inf') i8 i8 f32",
    ],
)  # fmt: skip
def test_result_type(compute, case):
    expression, a, b, expected = case.split()
    result = compute(expression, a=np.ones(2, TYPES[a]), b=np.ones(2, TYPES[b]))
    assert result.dtype == TYPES[expected]


def test_tensors_divide_towards_zero_and_constants_towards_minus_infinity(compute):
    a = np.int32([-11, 11])
    assert compute("a // 4", a=a).tolist() == [-2, 2]
    assert compute("a % 4", a=a).tolist() == [-3, 3]
    assert compute("-11 // 4") == -3
    assert compute("-11 % 4") == 1


def test_a_right_shift_follows_the_sign_of_its_left_operand(compute):
    assert compute("a >> b", a=np.int32(-8), b=np.uint32(1)) == np.uint32(2**32 - 4)
    assert compute("a >> b", a=np.uint32(2**31), b=np.int64(1)) == 2**30


def test_a_comparison_with_a_number_outside_the_type_widens(compute):
    assert compute("a < 256", a=np.uint8([0, 255])).all()
    assert compute("a > -1", a=np.uint8([0, 255])).all()


def test_a_number_is_rounded_once_to_the_tensors_type(compute):
    assert compute("a * 0.1", a=np.float64(1)) == 0.1


def test_shapes_are_padded_on_the_left(compute):
    a, b = np.arange(4, dtype=np.int32), np.arange(8, dtype=np.int32).reshape(2, 4, 1)
    assert_array_equal(compute("a + b", a=a, b=b), a + b, strict=True)


def test_and_or_and_not_work_on_each_element_as_in_python(compute):
    a, b = np.int32([0, 0, 3, 4]), np.int32([0, 5, 0, 6])
    assert compute("a or b", a=a, b=b).tolist() == [0, 5, 3, 4]
    assert compute("a and b", a=a, b=b).tolist() == [0, 0, 0, 6]
    assert compute("not a", a=a).tolist() == [True, True, False, False]
    assert compute("0 < a < 4", a=a).tolist() == [False, False, True, False]


def test_casts(compute):
    x = np.float32([1 + 2.0**-8 + 2.0**-20, -256.5])
    assert compute("x.to(tl.bfloat16)", x=x).tolist() == [1 + 2.0**-7, -256]
    assert compute("x.to(tl.bfloat16, 'rtz')", x=x).tolist() == [1, -256]
    assert compute("x.to(tl.int32)", x=x).tolist() == [1, -256]
    assert_array_equal(compute("x.to(tl.int32, bitcast=True)", x=x), x.view(np.int32))
    assert compute("x.to(tl.int1)", x=np.int32([256, 0])).tolist() == [True, False]


def test_an_unsigned_offset_moves_a_pointer_both_ways(kernel_of, run):
    x = np.arange(600, dtype=np.int32)
    run(
        kernel_of("x, k", "tl.store(x, tl.load(x + 300 + k) - tl.load(x + 300 - k))"),
        x,
        np.uint8(200),
    )
    assert x[0] == 400


def test_a_python_float_is_fp32_but_converts_to_fp64_exactly(kernel_of, run):
    body = """
        tl.static_assert(value.dtype == tl.float32)
        tl.store(out, value)
        tl.store(out + 1, value * tl.full((), 1, tl.float64))
        tl.store(out + 2, value * 1.0)
    """
    out = np.zeros(3)
    run(kernel_of("out, value", body), out, 0.1)
    assert out.tolist() == [0.1, 0.1, float(np.float32(0.1))]


def test_an_argument_known_to_be_one_keeps_its_type(kernel_of):
    kernel = kernel_of("out, n", "tl.store(out, (-n.to(tl.int64)) // 2 + n)")
    function, out = lower(kernel, {"out": "*i64", "n": "i32"}, {(1,): 1}), np.zeros(1, np.int64)
    evaluator.run(function, (1,), [out, 77])
    assert out[0] == 1


def test_only_the_rules_own_casts_are_marked_as_promotions(build):
    @KernelFunction
    def kernel(a, b):
        tl.assume(a.to(tl.int16) < b)

    casts = [op for op in build(kernel, 1, np.int64(1)).body.walk() if isinstance(op, ops.Cast)]
    assert [(str(op.to), op.promotion) for op in casts] == [("i16", False), ("i64", True)]


def test_types_describe_themselves():
    assert (str(tl.bfloat16), repr(tl.float8e4nv)) == ("bf16", "triton.language.float8e4nv")
    assert tl.str_to_ty("*kfp16", None) == tl.pointer_type(tl.float16, const=True) != tl.float16
    assert (tl.int8.get_int_min_value(), tl.float16.fp_mantissa_width) == (-128, 10)
    assert tl.dtype("uint32") == tl.uint32 == tl.constexpr(tl.uint32)
    assert tl.uint32.is_uint32() and not tl.uint32.is_int32()
