"""The pointer tiles and masks of random kernels.

Each program has a window of its own in every buffer, with the base pointer in the middle. Tiles
that are written stay inside it, so programs never race.
"""

import random
from dataclasses import dataclass

import numpy as np

from naiad.ir import (
    Builder,
    Facts,
    Function,
    Number,
    Pointer,
    Type,
    Value,
    formats,
    new_region,
    ops,
)
from naiad.ir.types import i1, i8, i16, i32, i64, u8, u32, u64

from .cases import Case, Check, View
from .sheet import mixed_values, positions, row_major, small_values

WINDOW = 1 << 15
#: A new pointer tile spans at most this many elements, which leaves room for loops to advance it.
MOST_EXTENT = 1 << 12
#: The floats in any buffer that is read are whole numbers of at most this magnitude.
LOADED_BOUND = 4
INT_MAX = 2**31 - 1


@dataclass(frozen=True)
class Pointers:
    value: Value
    #: Whether it points to writable memory, with a different address in each lane.
    storable: bool


class Addressing(Builder):
    """With `wrapping`, some offsets and masks overflow 32 bits on their way."""

    def __init__(self, seed, wrapping):
        super().__init__(new_region())
        self.function = Function("random", self.region)
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.wrapping = wrapping
        self.programs = self.pick([1, 1, 2, 3])
        #: The share of accesses that are as plain as in a tutorial, and so take the fastest path.
        self.plainness = self.pick([0.0, 0.5, 0.9])
        self.states_aliases = self.chance(0.8)
        #: Whether the launch says which arguments 16 divides, and plain tiles start at such offsets.
        self.aligned = self.chance(0.5)
        self.buffers, self.arguments, self.checks = [], [], []
        self.bases, self.written = {}, set()
        self.program_id = self.emit(ops.ProgramId(0))
        #: Visible `i32` scalars between -16 and 16.
        self.counters = [self.program_id]

    def pick(self, choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def between(self, lowest, highest):
        return self.random.randint(lowest, highest)

    def case(self):
        return Case(self.function, (self.programs,), self.buffers, self.arguments, self.checks)

    def parameter(self, element, given, name):
        value = Value(Type(element), name=f"{name}{len(self.arguments)}")
        self.function.body.arguments.append(value)
        self.arguments.append(given)
        is_pointer = isinstance(given, View)
        low_bits = given.start * element.pointee.bytes if is_pointer else given
        self.function.facts[value] = Facts(
            divisibility=16 if self.aligned and low_bits % 16 == 0 else 1,
            alias_group=given.buffer if is_pointer and self.states_aliases else None,
        )
        return value

    def buffer(self, array, element, label=None):
        self.buffers.append(array)
        if label:
            self.checks.append(Check(label, len(self.buffers) - 1, element, signed_zeros=False))
        return len(self.buffers) - 1

    def contents(self, element, count):
        if element.is_float:
            return np.resize(small_values(self.rng, element, (1021,), LOADED_BOUND), count)
        return np.resize(mixed_values(self.rng, element, (1021,)), count)

    def base(self, element, writable):
        """A scalar pointer. The writable ones of one element type overlap."""
        if (element, writable) not in self.bases:
            label = f"the {element} buffer" if writable else None
            buffer = self.buffer(self.contents(element, self.programs * WINDOW), element, label)
            shifts = [0, self.pick([0, 1, -1, 5, 32])][: self.between(1, 2)]
            self.bases[element, writable] = [
                self.parameter(Pointer(element), View(buffer, WINDOW // 2 + shift), "data")
                for shift in shifts
            ]
        window = self.binary("mul", self.program_id, self.constant(WINDOW, i32))
        return self.emit(ops.AddPointer(self.pick(self.bases[element, writable]), window))

    def number(self, value, shape=(), element=i32):
        """`value` in every lane, known either now or only at run time."""
        if self.chance(0.5) or len(self.arguments) > 40:
            return self.constant(value, element, shape)
        return self.broadcast(self.parameter(element, element.wrap(value), "n"), shape)

    def apply(self, kind, x, value):
        return self.binary(kind, x, self.number(value, x.shape, x.element))

    def shifted(self, x):
        counter = self.broadcast(self.pick(self.counters), x.shape)
        return self.binary(self.pick(["add", "add", "sub"]), x, counter)

    def advance(self, pointer, offset):
        shape = pointer.shape or offset.shape
        return self.emit(
            ops.AddPointer(self.broadcast(pointer, shape), self.broadcast(offset, shape))
        )

    def indices(self, array):
        view = View(self.buffer(array.astype(np.int32), i32))
        table = self.parameter(Pointer(i32), view, "indices")
        return self.emit(ops.Load(self.advance(table, row_major(self, array.shape))))

    def axis_term(self, size, distinct):
        """Indices along one axis, and a bound on the difference between any two."""
        ramp = self.emit(ops.Iota(size))
        kinds = ["ramp"] * 6 + ["reversed", "wrapped", "wrapped", "split", "gathered", "swizzled"]
        kind = self.pick(kinds if distinct else [*kinds, "divided", "clamped", "modulo", "chosen"])
        start = self.between(0 if distinct else -size, size)
        if kind == "ramp":
            return ramp, size
        if kind == "reversed":
            return self.binary("sub", self.number(size - 1, (size,)), ramp), size
        if kind == "gathered":
            draw = self.rng.permutation(size) if distinct else self.rng.integers(0, size, size)
            return self.indices(draw), size
        if kind == "swizzled":
            return self.apply("xor", ramp, self.between(0, 3)), size + 4
        moved = self.apply("add", ramp, start)
        if kind == "wrapped":
            modulus = size + self.pick([0, 1, 3, size] + [-size // 2] * (not distinct))
            return self.apply("rem", moved, modulus), 2 * modulus
        divisor = self.pick([1, 2, 3, 4, 8, 16, 16, 24, 50] + [-2, 0] * (not distinct))
        if kind == "split":
            row = self.apply(
                "mul", self.apply("div", moved, divisor), abs(divisor) + self.between(0, 1)
            )
            return self.binary("add", row, self.apply("rem", moved, divisor)), 4 * size + 2 * abs(
                divisor
            )
        if kind == "chosen":
            inside = self.compare("lt", moved, self.number(size, (size,)))
            return self.select(inside, moved, self.number(0, (size,))), 2 * size
        operation = {"divided": "div", "modulo": "rem", "clamped": self.pick(["min", "max"])}[kind]
        return self.apply(operation, self.shifted(moved), divisor), 3 * size + 100

    def terms(self, shape, distinct):
        """Tiles of `shape` whose sum is an offset. With `distinct`, no two lanes have the same."""
        if shape and self.chance(self.plainness):
            return self.plain_terms(shape)
        if len(shape) > 1 and self.chance(0.1):
            flat, extent = self.axis_term(Type(i32, shape).size, distinct)
            if extent <= MOST_EXTENT:
                return [self.reshape(flat, shape)]
        axes = list(reversed(range(len(shape))))
        if self.chance(0.3):
            self.random.shuffle(axes)
        terms, stride = [], self.pick([1, 1, 1, 1, 2])
        for axis in axes:
            term, extent = self.axis_term(shape[axis], distinct)
            column = tuple(size if other == axis else 1 for other, size in enumerate(shape))
            factor = stride * self.pick([1] * 8 + [-1] + [0] * (not distinct))
            term = self.reshape(term, column)
            if factor != 1 or self.chance(0.5):
                term = self.apply("mul", term, factor)
            terms.append(self.broadcast(term, shape))
            stride = stride * extent + self.pick([0, 0, 3])
        return terms if stride <= MOST_EXTENT else [row_major(self, shape)]

    def plain_terms(self, shape):
        gap = self.pick([0, -shape[-1] % 16] if self.aligned else [0, 0, 2])
        terms, stride = [positions(self, shape, len(shape) - 1)], shape[-1] + gap
        for axis in reversed(range(len(shape) - 1)):
            terms.append(self.apply("mul", positions(self, shape, axis), stride))
            stride *= shape[axis]
        return terms if stride <= MOST_EXTENT else [row_major(self, shape)]

    def disguised(self, offset):
        """The same offset after a detour through overflow or through another type."""
        if self.wrapping and self.chance(0.15):
            big = INT_MAX - self.between(0, 40)
            return self.apply("sub", self.apply("add", offset, big), big)
        return self.cast(offset, self.pick([i32] * 6 + [i64, i64, u64, i16]))

    def pointers(self, element, shape, storable):
        writable = storable or self.chance(0.5)
        distinct = storable or self.chance(0.4)
        if self.aligned and self.chance(0.8):
            start = self.apply("mul", self.shifted(self.number(self.between(-1, 1))), 16)
        else:
            start = self.shifted(self.number(self.between(-9, 9)))
        pointer = self.advance(self.base(element, writable), start)
        terms = self.terms(shape, distinct)
        self.random.shuffle(terms)
        while len(terms) > 1 and self.chance(0.7):
            terms.append(self.binary("add", terms.pop(), terms.pop()))
        for term in terms:
            if not writable and self.chance(0.15):
                pointer = self.stray(pointer, term)
            else:
                pointer = self.advance(pointer, self.disguised(term))
        if self.chance(0.05) and not storable:
            other = self.pointers(element, shape, False).value
            return Pointers(self.select(self.mask(shape), pointer, other), False)
        return Pointers(pointer, writable and distinct)

    def stray(self, pointer, term):
        """Read-only pointers of which some may wrap, or leave the buffer."""
        if self.wrapping and self.chance(0.4):
            big = INT_MAX - self.between(0, 40)
            return self.advance(
                self.advance(pointer, self.number(-big, (), i64)), self.apply("add", term, big)
            )
        if self.chance(0.5):
            return self.advance(
                pointer, self.cast(self.apply("add", term, 120), self.pick([i8, u8, u32]))
            )
        edge = self.pick([-1, 1]) * (WINDOW // 2) - self.between(0, 40)
        return self.advance(pointer, self.apply("add", term, edge))

    def mask(self, shape):
        if shape and self.chance(self.plainness * 0.7):
            axis = self.between(0, len(shape) - 1)
            limit = self.number(self.pick([shape[axis], self.between(1, shape[axis])]), shape)
            return self.compare("lt", positions(self, shape, axis), limit)
        kind = self.pick(
            ["bound"] * 5 + ["causal", "causal", "and", "and", "or", "not", "random", "uniform"]
        )
        predicate = self.pick(["lt", "lt", "lt", "le", "gt", "ge", "eq", "ne"])
        if kind in ("and", "or"):
            return self.binary(kind, self.mask(shape), self.mask(shape))
        if kind == "not":
            return self.binary("xor", self.mask(shape), self.constant(1, i1, shape))
        if kind == "uniform" or not shape:
            limit = self.number(self.between(0, 3))
            return self.broadcast(self.compare(predicate, self.pick(self.counters), limit), shape)
        if kind == "random":
            return self.cast(self.indices(self.rng.integers(0, 3, shape)), i1)
        axis = self.between(0, len(shape) - 1)
        side = positions(self, shape, axis)
        side = self.shifted(side) if self.chance(0.5) else side
        if kind == "causal":
            other = positions(self, shape, self.between(0, len(shape) - 1))
            return self.compare(predicate, self.apply("add", other, self.between(-3, 3)), side)
        limit = self.pick([self.between(-1, shape[axis] + 1), shape[axis], shape[axis] + 20])
        if self.wrapping and self.chance(0.1):
            big = INT_MAX - self.between(0, shape[axis])
            side, limit = self.apply("add", side, big), limit + big
        elif self.chance(0.2):
            side = self.apply(self.pick(["mul", "div", "rem"]), side, self.pick([2, 3, -1, 5]))
        side = self.cast(side, self.pick([i32] * 6 + [i64, u32]))
        sides = [side, self.number(limit, shape, side.element)]
        return self.compare(predicate, *(sides if self.chance(0.8) else sides[::-1]))

    def output(self, value):
        """Store `value` where nothing else reads or writes."""
        element, size = value.element, value.type.size
        assert isinstance(element, Number)
        self.written.add(value)
        blank = np.zeros(self.programs * size + 16, formats.dtype_of(element))
        buffer = self.buffer(blank, element, f"out{len(self.arguments)}")
        base = self.parameter(Pointer(element), View(buffer), "out")
        base = self.advance(base, self.binary("mul", self.program_id, self.constant(size, i32)))
        self.append(ops.Store(self.advance(base, row_major(self, value.shape)), value))
