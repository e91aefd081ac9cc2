"""Wherever a box's guards hold, it must describe every lane that brute force finds."""

import math
import random

import numpy as np
import pytest

from naiad.ir import Builder, Function, Pointer, Type, new_region, ops, print_function
from naiad.ir.addresses import boxes, find_box
from naiad.ir.evaluator import Memory, Program, dtype_of
from naiad.ir.types import f32, i1, i8, i16, i32, i64, u8, u32, u64

# The narrow types make wrapping as common as it is rare in real kernels.
ELEMENTS = [i8, i8, u8, i16, i32, i32, i32, u32, i64, u64]


class RandomAccess(Builder):
    def __init__(self, seed):
        super().__init__(new_region([Type(Pointer(f32))]))
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.shape = tuple(self.pick([1, 2, 3, 5]) for _ in range(self.pick([1, 2, 2, 3])))
        self.unknowns = []
        self.pointer = self.broadcast(self.region.arguments[0], self.shape)
        for _ in range(self.pick([1, 2])):
            offset = self.integer(self.pick(ELEMENTS), self.pick([1, 2, 3]))
            self.pointer = self.emit(ops.AddPointer(self.pointer, offset))
        self.mask = self.pick([None, self.condition(2), self.condition(1)])

    def any_number(self, element):
        near = self.pick([0] * 5 + [element.lowest, element.highest, 127, 2**31, 2**61])
        return element.wrap(near + self.random.randint(-4, 9))

    def uniform(self, element):
        if self.pick([False, True]):
            return self.constant(self.any_number(element), element, self.shape)
        self.unknowns += new_region([Type(element)]).arguments
        self.region.arguments.append(self.unknowns[-1])
        return self.broadcast(self.unknowns[-1], self.shape)

    def ramp(self, element):
        order = tuple(self.random.sample(range(len(self.shape)), len(self.shape)))
        before = tuple(self.shape[order.index(axis)] for axis in range(len(order)))
        column = self.reshape(self.emit(ops.Iota(before[0])), (before[0], *[1] * len(before[1:])))
        return self.cast(self.emit(ops.Transpose(self.broadcast(column, before), order)), element)

    def integer(self, element, depth):
        if not depth:
            return self.pick([self.ramp, self.ramp, self.uniform])(element)
        kinds = ["add", "add", "sub", "mul", "mul", "div", "rem", "min", "max", "shl", "shr", "and"]
        kind = self.pick([*kinds, "neg", "cast", "select"])
        if kind == "cast":
            return self.cast(self.integer(self.pick([*ELEMENTS, i1]), depth - 1), element)
        x = self.integer(element, depth - 1)
        if kind == "neg":
            return self.emit(ops.Unary(self.pick(["neg", "neg", "abs"]), x))
        y = self.pick([self.uniform(element)] * 2 + [self.integer(element, depth - 1)])
        x, y = self.pick([(x, y)] * 3 + [(y, x)])
        if kind == "select":
            return self.select(self.condition(depth - 1), x, y)
        return self.binary(kind, x, y)

    def condition(self, depth):
        if depth and self.random.random() < 0.3:
            kind = self.pick(["and", "and", "and", "or", "mul", "min"])
            return self.binary(kind, self.condition(depth - 1), self.condition(depth - 1))
        element = self.pick(ELEMENTS)
        sides = [self.integer(element, depth), self.integer(element, 0)]
        self.random.shuffle(sides)
        return self.compare(self.pick(["lt", "lt", "le", "gt", "ge", "eq"]), *sides)

    def evaluated(self):
        program = Program(Memory())
        numbers = [np.array(self.any_number(v.element), dtype_of(v.element)) for v in self.unknowns]
        program.call(self.region, [program.memory.pointer(1 << 40), *numbers])
        return program


class Reading:
    """A box at one corner, read as its documentation says with Python's integers."""

    def __init__(self, box, program, shape, corner):
        self.box, self.program, self.corner = box, program, corner
        sizes = [size if axis in box.free else 1 for axis, size in enumerate(shape)]
        self.steps = list(np.ndindex(*sizes))
        self.strides_fit = True

    def sample(self, view):
        assert view.value in self.box.sampled
        return int(
            self.program[view.value][tuple(0 if k is None else self.corner[k] for k in view.axes)]
        )

    def distances(self, strides):
        known = {}
        for axis, terms in strides.items():
            products = [t.coefficient * math.prod(map(self.sample, t.factors)) for t in terms]
            known[axis] = i64.wrap(sum(products))
            self.strides_fit &= abs(known[axis]) <= boxes.LARGEST_STRIDE
        return [sum(known[axis] * step[axis] for axis in known) for step in self.steps]

    def linear(self, view, strides):
        return [self.sample(view) + distance for distance in self.distances(strides)]

    def live(self, limits, conditions):
        def inside(limit, step):
            gap = self.sample(limit.lesser) - self.sample(limit.greater)
            return gap + limit.slope * step[limit.axis] < limit.slack

        uniform = all(map(self.sample, conditions))
        return [uniform and all(inside(limit, step) for limit in limits) for step in self.steps]

    def holds(self, guard):
        if isinstance(guard, boxes.Within):
            return all(guard.low <= n <= guard.high for n in self.linear(guard.tile, guard.strides))
        if isinstance(guard, boxes.OneQuotient):
            dividends, divisor = (
                self.linear(guard.dividend, guard.strides),
                self.sample(guard.divisor),
            )
            return min(dividends) >= 0 < divisor and len({n // divisor for n in dividends}) == 1
        return all(self.live(guard.limits, guard.conditions))


def check_every_corner(access, box):
    """Gives the number of corners at which the guards held."""
    program, checked = access.evaluated(), 0
    addresses = program[access.pointer]["address"]
    fixed = [1 if axis in box.free else size for axis, size in enumerate(access.shape)]
    for corner in np.ndindex(*fixed):
        reading = Reading(box, program, access.shape, corner)
        distances = reading.distances(box.strides)
        if all(map(reading.holds, box.guards)) and reading.strides_fit:
            checked += 1
            lanes = [tuple(np.add(corner, step)) for step in reading.steps]
            claimed = [u64.wrap(int(addresses[corner]) + distance) for distance in distances]
            mask = [bool(program[access.mask][lane]) if access.mask else True for lane in lanes]
            found = [int(addresses[lane]) for lane in lanes], mask
            assert (claimed, reading.live(box.limits, box.conditions)) == found, print_function(
                Function("access", access.region)
            )
    return checked


@pytest.mark.parametrize("first_seed", range(0, 2000, 500))
def test_boxes_agree_with_brute_force(first_seed):
    guarded_corners = 0
    for seed in range(first_seed, first_seed + 500):
        access = RandomAccess(seed)
        long = tuple(axis for axis, size in enumerate(access.shape) if size > 1)
        for free in {long, long[-1:], long[:1]} - {()}:
            if box := find_box(access.pointer, access.mask, free):
                corners = sum(check_every_corner(access, box) for _ in range(3))
                guarded_corners += corners if box.guards else 0
    assert guarded_corners > 200, "the analysis has become too timid for this test to mean much"
