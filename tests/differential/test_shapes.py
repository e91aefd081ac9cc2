import math

import numpy as np
import pytest

from naiad.ir import ops
from naiad.ir.ops.shapes import replace_axis
from naiad.ir.types import i1, i32

from .sheet import INTEGERS, NUMBERS, SHAPES, mixed_values, row_major


def factorisation(sheet, count):
    sizes = []
    for _ in range(sheet.rng.integers(0, 4)):
        sizes.append(sheet.pick([n for n in range(1, count + 1) if count % n == 0]))
        count //= sizes[-1]
    return (*sizes, count)


def moved(sheet, x):
    """`x` after one op that moves elements, chosen at random."""
    shape = x.shape
    kind = sheet.pick(["broadcast", "reshape", "transpose", "concat", "slice", "gather"])
    if kind == "reshape" or not shape or (x.type.size > 1000 and kind != "transpose"):
        return sheet.reshape(x, factorisation(sheet, x.type.size))
    axis = int(sheet.rng.integers(len(shape)))
    if kind == "broadcast":
        if len(shape) < 4:
            x = sheet.reshape(x, (*shape[:axis], 1, *shape[axis:]))
        return sheet.broadcast(x, tuple(sheet.pick([2, 3, 8]) if n == 1 else n for n in x.shape))
    if kind == "transpose":
        return sheet.emit(ops.Transpose(x, tuple(sheet.rng.permutation(len(shape)).tolist())))
    if kind == "gather":
        picked = replace_axis(shape, axis, sheet.pick([1, 3, shape[axis]]))
        if x.element.is_pointer:
            indices = sheet.tile(sheet.rng.integers(0, shape[axis], picked, np.int32), i32)
        else:
            indices = sheet.small(sheet.pick(INTEGERS), picked, shape[axis] + 1)
        return sheet.emit(ops.Gather(x, indices, axis))
    start = int(sheet.rng.integers(shape[axis]))
    size = int(sheet.rng.integers(1, shape[axis] - start + 1))
    part = sheet.emit(ops.Slice(x, axis, start, size))
    return (
        part
        if kind == "slice"
        else sheet.emit(ops.Concat(*sheet.pick([(x, part), (part, x)]), axis))
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_chains_of_moves(sheet, backend, shape):
    for _ in range(10):
        x = sheet.pick([sheet.mixed(sheet.pick(NUMBERS), shape)] * 3 + [row_major(sheet, shape)])
        for _ in range(sheet.rng.integers(1, 4)):
            x = moved(sheet, x)
        sheet.expect(x.producer.mnemonic, x)
    sheet.check(backend)


@pytest.mark.parametrize("round", range(4))
def test_moved_pointers_keep_their_targets(sheet, backend, round):
    for shape in sheet.shapes(8):
        number = sheet.pick(NUMBERS)
        table = sheet.table(mixed_values(sheet.rng, number, (math.prod(shape),)), number)
        pointers = moved(sheet, moved(sheet, sheet.at(table, row_major(sheet, shape))))
        mask = sheet.pick([None, sheet.mixed(i1, pointers.shape)])
        sheet.expect("load", sheet.emit(ops.Load(pointers, mask)))
    sheet.check(backend)


@pytest.mark.parametrize("round", range(2))
def test_join_and_split(sheet, backend, round):
    for shape in sheet.shapes(6):
        number, last = sheet.pick(NUMBERS), len(shape)
        halves = [sheet.reshape(sheet.mixed(number, shape), (*shape, 1)) for _ in range(2)]
        sheet.expect("join", sheet.emit(ops.Concat(*halves, last)))
        pairs = sheet.mixed(number, (*shape, 2))
        for side in range(2):
            sheet.expect("split", sheet.reshape(sheet.emit(ops.Slice(pairs, last, side, 1)), shape))
    sheet.check(backend)


@pytest.mark.parametrize("slope", [0, 1, -1, 3])
def test_gathers_of_evenly_spaced_positions(sheet, backend, slope):
    """Rows, windows and reversals, which may begin or end outside the axis."""
    for shape in (70,), (5, 48), (33, 3), (2, 16, 9):
        axis = int(sheet.rng.integers(len(shape)))
        size = sheet.pick([1, shape[axis] // 2, shape[axis]]) if slope else 1
        start = sheet.tile(sheet.rng.integers(-2, shape[axis] + 2, (), np.int32), i32)
        steps = sheet.binary("mul", sheet.emit(ops.Iota(size)), sheet.constant(slope, i32, (size,)))
        line = sheet.binary("add", steps, sheet.broadcast(start, (size,)))
        upright = sheet.reshape(line, replace_axis((1,) * len(shape), axis, size))
        indices = sheet.broadcast(upright, replace_axis(shape, axis, size))
        source = sheet.mixed(sheet.pick(NUMBERS), shape)
        sheet.expect("gather", sheet.emit(ops.Gather(source, indices, axis)))
    sheet.check(backend)
