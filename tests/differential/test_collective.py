import math

import numpy as np
import pytest

from naiad.gpu.passes.preparing.padding import padded
from naiad.ir import Number, formats, ops
from naiad.ir.types import bf16, f16, f32, f64, i1, i8, i16, i32, i64, u8

from .backends import is_gpu, may_be_amd
from .sheet import (
    INTEGERS,
    NUMBERS,
    SHAPES,
    argmax_combiner,
    binary_combiner,
    positions,
    recurrence_combiner,
)


def exact_in_any_order(sheet, kind, number, shape, axis):
    if number.is_integer or kind not in ("add", "mul"):
        return sheet.mixed(number, shape)
    # Every partial sum or product is a whole number that the format holds.
    most = 1 if number is Number.f8e4b15 else 2 ** (number.mantissa_bits + 1)
    signs = sheet.rng.choice([-1.0, 1.0], shape)
    if kind == "add":
        signs = np.where(sheet.rng.random(shape).argsort(axis) < most, signs, 0.0)
    return sheet.tile(formats.convert(signs, f64, number), number)


@pytest.mark.parametrize("number", NUMBERS, ids=str)
def test_reductions_and_scans_of_each_kind(sheet, backend, number):
    own = ["min_nan", "max_nan"] if number.is_float else ["and", "or", "xor"]
    for kind in ["add", "mul", "min", "max", *own]:
        for op_class, shape in zip((ops.Reduce, ops.Reduce, ops.Scan), sheet.shapes(3, 1)):
            axis = int(sheet.rng.integers(len(shape)))
            x = exact_in_any_order(sheet, kind, number, shape, axis)
            op = op_class((x,), axis, binary_combiner(sheet, kind, number))
            if op_class is ops.Scan:
                op.reverse = sheet.pick([False, True])
            label = f"{op.mnemonic} {kind} of {x.type} along {axis}"
            sheet.expect(label, sheet.emit(op), signed_zeros=False)
    sheet.check(backend)


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape], ids=str)
def test_every_axis_with_custom_combiners(sheet, backend, shape):
    for axis in range(len(shape)):
        total = ops.Reduce((sheet.small(f32, shape),), axis, binary_combiner(sheet, "add", f32))
        sheet.expect(f"sum along {axis}", sheet.emit(total), signed_zeros=False)
        number = sheet.pick([f32, f16, bf16, f64, i8, i64])
        sources = (sheet.small(number, shape, 9), positions(sheet, shape, axis))
        for result in sheet.append(ops.Reduce(sources, axis, argmax_combiner(sheet, number))):
            sheet.expect(f"argmax along {axis}", result)
        number, reverse = sheet.pick([i16, i32, i64]), sheet.pick([False, True])
        odd = sheet.binary("or", sheet.mixed(number, shape), sheet.constant(1, number, shape))
        sources = (odd, sheet.mixed(number, shape))
        scan = ops.Scan(sources, axis, recurrence_combiner(sheet, number), reverse)
        sheet.expect(f"recurrence along {axis}, {reverse=}", sheet.append(scan)[1])
    sheet.check(backend)


@pytest.mark.parametrize("shape", [(32, 96), (48, 12), (2, 8, 80), (20, 130)], ids=str)
def test_many_short_rows(sheet, backend, shape):
    """The CPU ends the reductions of several rows at once."""
    axis = len(shape) - 1
    for kind, number in ("add", f32), ("max", f32), ("xor", i8), ("min", i64), ("or", i1):
        x = exact_in_any_order(sheet, kind, number, shape, axis)
        total = ops.Reduce((x,), axis, binary_combiner(sheet, kind, number))
        sheet.expect(f"{kind} of {number}", sheet.emit(total), signed_zeros=False)
    sources = (sheet.small(f32, shape, 9), positions(sheet, shape, axis))
    sheet.expect("argmax", sheet.append(ops.Reduce(sources, axis, argmax_combiner(sheet, f32)))[1])
    sheet.check(backend)


@pytest.mark.parametrize("numbers", [NUMBERS[i::3] for i in range(3)], ids=str)
def test_sort(sheet, backend, numbers):
    for number in numbers:
        for descending, shape in zip((False, True), sheet.shapes(2, 1)):
            result = sheet.emit(ops.Sort(sheet.mixed(number, shape), descending))
            sheet.expect(f"sort, {descending=}", result)
    sheet.check(backend)


def test_histogram(sheet, backend):
    for number in INTEGERS:
        for masked in (False, True):
            shape, bins = (sheet.pick([1, 7, 33, 100]),), sheet.pick([1, 3, 16, 33, 300])
            x = sheet.small(number, shape, bins + 2) if masked else sheet.mixed(number, shape)
            mask = sheet.mixed(i1, shape) if masked else None
            sheet.expect(f"histogram of {x.type}", sheet.emit(ops.Histogram(x, bins, mask)))
    sheet.check(backend)


DOT_TYPES = [
    (f32, f32, f32), (f64, f64, f64), (f16, f16, f32), (f16, f16, f16), (bf16, bf16, f32),
    (bf16, bf16, bf16), (Number.f8e4nv, Number.f8e5, f32), (Number.f8e4b8, Number.f8e5b16, f32),
    (Number.f8e4b15, Number.f8e4b15, f16), (i8, i8, i32), (u8, i8, i32), (u8, u8, i32),
    (i16, i16, i32), (i32, i32, i32), (i64, i64, i64),
]  # fmt: skip


@pytest.mark.parametrize("types", DOT_TYPES, ids=str)
def test_dot(sheet, backend, types):
    def operand(number, shape):
        if number.is_integer:
            return sheet.mixed(number, shape)
        return sheet.small(number, shape, 1 if number is Number.f8e4b15 else 3)

    def maybe_transposed(number, batch, rows, columns):
        if sheet.pick([False, False, True]):
            order = (*range(len(batch)), len(batch) + 1, len(batch))
            return sheet.emit(ops.Transpose(operand(number, (*batch, columns, rows)), order))
        return operand(number, (*batch, rows, columns))

    for batch in [(), (), (), (2,), sheet.pick([(1,), (2, 3)])]:
        m, k, n = (sheet.pick([1, 3, 7, 16, 24, 32, 33, 100]) for _ in range(3))
        # A GPU keeps the padded result in registers, which may be those of one warp.
        while is_gpu(backend) and math.prod(batch) * m * n > 1100:
            m, n = sorted((min(m, n), max(m, n) // 3))[:: sheet.pick([1, -1])]
        # Matrix instructions read their padded operands whole, and AMD's LDS has 64 KiB.
        while may_be_amd(backend) and math.prod(padded((*batch, k, max(m, n)))) > 1 << 13:
            k //= 2
        a, b = maybe_transposed(types[0], batch, m, k), maybe_transposed(types[1], batch, k, n)
        shape = (*batch, m, n)
        acc = sheet.pick([operand(types[2], shape), sheet.constant(0, types[2], shape)])
        sheet.expect(f"{a.type} @ {b.type}", sheet.emit(ops.Dot(a, b, acc)), signed_zeros=False)
    sheet.check(backend)
