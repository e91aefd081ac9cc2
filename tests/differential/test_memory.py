import math

import numpy as np
import pytest

from naiad.ir import Pointer, ops
from naiad.ir.types import bf16, f16, f32, f64, i1, i32, i64, u8

from .sheet import INTEGERS, NUMBERS, mixed_values, positions, row_major, small_values

MASKS = ["none", "bound", "lower bound", "causal", "random", "uniform", "empty"]
LAYOUTS = ["contiguous", "strided", "reversed", "transposed", "permuted"]


def run_time(sheet, number, shape):
    return sheet.broadcast(sheet.tile(np.array(number, np.int32), i32), shape)


def make_mask(sheet, kind, shape):
    if kind == "none":
        return None
    if kind == "random":
        return sheet.mixed(i1, shape)
    if kind == "uniform" or not shape:
        return sheet.broadcast(sheet.mixed(i1, ()), shape)
    axis = int(sheet.rng.integers(len(shape)))
    if kind == "causal":
        last = positions(sheet, shape, len(shape) - 1)
        return sheet.compare("ge", positions(sheet, shape, axis), last)
    limit = 0 if kind == "empty" else sheet.rng.integers(shape[axis] + 2)
    predicate = "ge" if kind == "lower bound" else "lt"
    return sheet.compare(predicate, positions(sheet, shape, axis), run_time(sheet, limit, shape))


def make_offsets(sheet, layout, shape):
    """Different offsets for all lanes, below three times their number."""
    count = math.prod(shape)
    if layout == "permuted":
        return sheet.tile(sheet.rng.permutation(count).astype(np.int32).reshape(shape), i32)
    if layout == "transposed":
        order = tuple(reversed(range(len(shape))))
        return sheet.emit(ops.Transpose(row_major(sheet, shape[::-1]), order))
    flat = row_major(sheet, shape)
    if layout == "reversed":
        return sheet.binary("sub", sheet.constant(count - 1, i32, shape), flat)
    stride = sheet.pick([1, 2, 3])
    return (
        sheet.binary("mul", flat, run_time(sheet, stride, shape)) if layout == "strided" else flat
    )


@pytest.mark.parametrize("number", NUMBERS, ids=str)
def test_loads_and_stores(sheet, backend, number):
    for mask_kind, shape in zip(MASKS * 2, sheet.shapes(2 * len(MASKS))):
        layout, room = sheet.pick(LAYOUTS), (3 * math.prod(shape) + 8,)
        label = f"{layout} with mask {mask_kind} in {shape}"
        offsets, mask = make_offsets(sheet, layout, shape), make_mask(sheet, mask_kind, shape)
        table = sheet.table(mixed_values(sheet.rng, number, room), number)
        others = [None, sheet.constant(1, number, shape), sheet.mixed(number, shape)]
        load = ops.Load(sheet.at(table, offsets), mask, sheet.pick(others))
        sheet.expect(f"load {label}", sheet.emit(load))
        target = sheet.memory(f"store {label}", mixed_values(sheet.rng, number, room), number)
        sheet.append(ops.Store(sheet.at(target, offsets), sheet.mixed(number, shape), mask))
    sheet.check(backend)


def test_any_nonzero_byte_loads_as_true(sheet, backend):
    for shape in sheet.shapes(4):
        table = sheet.emit(
            ops.Bitcast(sheet.table(mixed_values(sheet.rng, u8, shape), u8), Pointer(i1))
        )
        flags = sheet.emit(ops.Load(sheet.at(table, row_major(sheet, shape))))
        sheet.expect("copied", flags)
        sheet.expect("widened", sheet.cast(flags, i32))
    sheet.check(backend)


def test_pointers_in_memory_and_from_integers(sheet, backend):
    for shape in sheet.shapes(5):
        number = sheet.pick(NUMBERS)
        table = sheet.table(mixed_values(sheet.rng, number, shape), number)
        pointers = sheet.at(table, make_offsets(sheet, "permuted", shape))
        slots = sheet.memory("slots", np.zeros(shape, np.int64), i64)
        cells = sheet.at(
            sheet.emit(ops.Bitcast(slots, Pointer(table.element))), row_major(sheet, shape)
        )
        sheet.append(ops.Store(cells, pointers))
        sheet.expect("through memory", sheet.emit(ops.Load(sheet.emit(ops.Load(cells)))))
        sheet.append(
            ops.Store(sheet.at(slots, row_major(sheet, shape)), sheet.constant(0, i64, shape))
        )
        again = sheet.emit(ops.Bitcast(sheet.emit(ops.Bitcast(pointers, i64)), table.element))
        sheet.expect("through integers", sheet.emit(ops.Load(again, sheet.mixed(i1, shape))))
    sheet.check(backend)


@pytest.mark.parametrize("number", [*INTEGERS, f16, bf16, f32, f64], ids=str)
def test_atomics(sheet, backend, number):
    kinds = ["add", "min", "max", "xchg", "cas", "load"] + ["and", "or", "xor"] * number.is_integer
    for kind, shape in zip(kinds, sheet.shapes(len(kinds))):
        zeros = {"signed_zeros": kind not in ("min", "max")}
        make = small_values if kind == "cas" else mixed_values
        target = sheet.memory(
            kind, make(sheet.rng, number, (3 * math.prod(shape),)), number, **zeros
        )
        pointers = sheet.at(target, make_offsets(sheet, sheet.pick(LAYOUTS), shape))
        value, mask = sheet.mixed(number, shape), make_mask(sheet, sheet.pick(MASKS), shape)
        if kind == "cas":
            op = ops.AtomicCompareSwap(pointers, sheet.small(number, shape), value, mask)
        elif kind == "load":
            op = ops.AtomicLoad(pointers, mask)
        else:
            op = ops.AtomicUpdate(kind, pointers, value, mask)
        sheet.expect(f"old values of {kind}", sheet.emit(op))
    for kind in ("add", "max"):
        start = small_values(sheet.rng, number, (4,))
        target = sheet.memory(f"{kind} at shared addresses", start, number, signed_zeros=False)
        pointers = sheet.at(target, sheet.small(u8, (3, 7)))
        sheet.append(ops.AtomicUpdate(kind, pointers, sheet.small(number, (3, 7))))
    sheet.check(backend)
