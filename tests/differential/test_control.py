import ctypes

import numpy as np
import pytest

from naiad.cpu.printing import format_values
from naiad.ir import Location, Type, evaluator, formats, new_region, ops
from naiad.ir.errors import DeviceAssertionError, OutOfBoundsError
from naiad.ir.types import f32, i1, i32, i64

from .backends import evaluate_optimized, is_gpu
from .sheet import INTEGERS, NUMBERS, row_major


@pytest.mark.parametrize("number", [n for n in INTEGERS if n is not i1], ids=str)
def test_loops_follow_range_at_the_ends_of_their_type(sheet, backend, number):
    low, high = number.lowest, number.highest
    ranges = [(0, 7, 2), (3, 3, 1), (5, 2, 1), (0, 5, 0), (high - 5, high, 4), (low, high, high)]
    if number.is_signed:
        ranges += [(7, -2, -3), (low + 5, low, -4), (high, low, low), (0, 5, -1)]
    for bounds in ranges:
        known = [sheet.constant(n, number) for n in bounds]
        for values in (known, [sheet.tile(formats.scalar(n, number), number) for n in bounds]):
            with sheet.inside(new_region([Type(number), Type(i64)])) as body:
                index, digest = body.arguments
                scaled = sheet.binary("mul", digest, sheet.constant(31, i64))
                body.yields = (sheet.binary("add", scaled, sheet.cast(index, i64)),)
            loop = ops.For(*values, (sheet.constant(1, i64),), body)
            sheet.expect(f"range{bounds}", sheet.emit(loop))
    sheet.check(backend)


@pytest.mark.parametrize("numbers", [NUMBERS[i::3] for i in range(3)], ids=str)
def test_tiles_of_every_type_pass_through_control_flow(sheet, backend, numbers):
    for number, shape in zip(numbers, sheet.shapes(len(numbers))):
        tiles = tuple(sheet.mixed(number, shape) for _ in range(3))
        zero, one, count = sheet.constant(0, i32), sheet.constant(1, i32), sheet.small(i32, (), 5)
        types = [value.type for value in (count, *tiles)]
        with sheet.inside(new_region(types)) as rotation:
            _, a, b, c = rotation.arguments
            rotation.yields = (b, c, a)
        tiles = sheet.append(ops.For(zero, count, one, tiles, rotation))
        with sheet.inside(new_region(types)) as test:
            test.yields = (sheet.compare("lt", test.arguments[0], one),)
        with sheet.inside(new_region(types)) as body:
            trips, a, b, c = body.arguments
            then, otherwise = new_region(), new_region()
            then.yields, otherwise.yields = (b, a), (sheet.emit(ops.Unary("neg", a)), b)
            odd = sheet.cast(sheet.binary("and", trips, one), i1)
            body.yields = (
                sheet.binary("add", trips, one),
                c,
                *sheet.append(ops.If(odd, then, otherwise)),
            )
        for result in sheet.append(ops.While((sheet.constant(-2, i32), *tiles), test, body)):
            sheet.expect("carried", result)
    sheet.check(backend)


def test_each_program_knows_its_place(sheet, backend):
    grid = (3, 2, 5)
    place = sheet.constant(0, i32)
    for axis in range(3):
        place = sheet.binary("mul", place, sheet.emit(ops.NumPrograms(axis)))
        place = sheet.binary("add", place, sheet.emit(ops.ProgramId(axis)))
    sheet.append(ops.Assume(sheet.compare("ge", place, sheet.constant(0, i32))))
    sheet.append(ops.Barrier())
    counts = sheet.memory("visits", np.zeros(40, np.int32), i32)
    sheet.append(ops.AtomicUpdate("add", sheet.at(counts, place), sheet.constant(1, i32)))
    sheet.case(grid).check(backend)


def test_print_writes_the_same_lines(sheet, backend, capsys, monkeypatch):
    if backend is not evaluate_optimized and not is_gpu(backend):
        # The CPU lays a tile out whole, and not a line for each element.
        monkeypatch.setattr("naiad.ir.evaluator.control.format_lines", format_values)
    for number, shape in zip(NUMBERS, [(), (3,), (2, 12)] * len(NUMBERS)):
        sheet.append(ops.Print(str(number), (sheet.small(number, shape),), number.is_integer))
    sheet.append(ops.Print("two", (sheet.mixed(i64, (2,)), sheet.small(f32, (2,)))))
    printed = []
    for launch in (evaluator.run, backend):
        sheet.case().run(launch)
        printed.append(set(capsys.readouterr().out.splitlines()))
    assert printed[0] == printed[1] != set()


@pytest.mark.parametrize("shape", [(), (33,), (3, 7)], ids=str)
def test_one_false_element_fails_an_assertion(sheet, backend, shape):
    flags = np.ones(shape, np.bool_)
    sheet.append(ops.Assert(sheet.tile(flags, i1), "holds"))
    flags.flat[-1] = False
    sheet.append(ops.Assert(sheet.tile(flags, i1), "the last is false"))
    with pytest.raises(DeviceAssertionError, match="the last is false"):
        sheet.case().run(backend)


@pytest.mark.parametrize("shape", [(1,), (33,), (64,), (3, 24)], ids=str)
@pytest.mark.parametrize("backwards", [False, True])
def test_a_store_one_element_too_far_raises_and_writes_nothing_outside(
    sheet, backend, shape, backwards
):
    size = int(np.prod(shape))
    offsets = row_major(sheet, shape)
    if backwards:
        offsets = sheet.binary("sub", sheet.constant(size - 1, i32, shape), offsets)
    base = sheet.memory("too short", np.zeros(size - 1, np.int32), i32)
    sheet.location = Location("kernel.py", 12)
    sheet.append(ops.Store(sheet.at(base, offsets), sheet.constant(-1, i32, shape)))
    case = sheet.case()
    inside = case.buffers[1].size
    memory = bytearray(inside + 64)
    # This is a storage of its own, because it does not tell NumPy of the rest of `memory`.
    owner = (ctypes.c_uint8 * inside).from_buffer(memory)
    arguments = [case.buffers[0].copy(), np.frombuffer(owner, np.uint8)]
    with pytest.raises(OutOfBoundsError, match="kernel.py:12"):
        backend(case.function, (1,), arguments)
    assert memory[inside:] == bytes(64)
