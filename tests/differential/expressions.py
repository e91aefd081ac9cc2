"""Random expressions whose results the IR fixes exactly.

Integers may be anything. Floats are whole numbers with a known bound, and are clamped before they
could outgrow their format, so neither the order of a sum nor fusing can change them.
"""

import math
import typing

from naiad.ir import Number, Pointer, Type, new_region, ops
from naiad.ir.ops.shapes import replace_axis
from naiad.ir.types import bf16, f16, f32, f64, i8, i32, u8

from .addressing import LOADED_BOUND, Addressing
from .sheet import argmax_combiner, binary_combiner, positions, recurrence_combiner

MOST_ELEMENTS = 1600
#: The formats that hold whole numbers up to `LOADED_BOUND`.
COUNTING = [number for number in Number if number is not Number.f8e4b15]
FP8 = [number for number in COUNTING if number.is_float and number.bits == 8]


def exact_up_to(element):
    return 2 ** min(element.mantissa_bits + 1, 24)


class Bounds(dict):
    """The greatest magnitude that each float can have."""

    def __missing__(self, value):
        assert not value.element.is_float
        return 0


class Expressions(Addressing):
    def __init__(self, seed, wrapping):
        super().__init__(seed, wrapping)
        sizes = self.pick([[1, 2, 3, 4, 7, 8, 16, 16, 24, 32, 33], [2, 4, 8, 16, 16, 32, 32]])
        self.sizes = [self.pick(sizes) for _ in range(3)]
        if self.chance(0.4):
            self.sizes[0] = self.pick([64, 96, 100, 128, 160])
        self.elements = [self.pick([f32, f32, f16]), self.pick([f32, i32]), self.pick(COUNTING)]
        #: The visible values, pointer tiles and masks, which later ops use again.
        self.values, self.tiles, self.masks = [], [], []
        self.bounds = Bounds()

    def shape(self):
        while True:
            rank = self.pick([0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 4])
            shape = tuple(self.pick(self.sizes if axis < 2 else [1, 2, 3]) for axis in range(rank))[
                ::-1
            ]
            if math.prod(shape) <= MOST_ELEMENTS:
                return shape

    def any_type(self):
        if self.values and self.chance(0.5):
            known = self.pick(self.values)
            return known.element, known.shape
        return self.pick(self.elements), self.shape()

    def bounded(self, value, bound):
        self.bounds[value] = bound
        return value

    def like(self, value, *sources):
        return self.bounded(value, max(self.bounds[source] for source in sources))

    def within(self, x, bound):
        if not x.element.is_float or self.bounds[x] <= bound:
            return x
        bound = min(bound, 16)
        if self.chance(0.05):
            return self.bounded(
                self.binary("rem", x, self.constant(bound + 1, x.element, x.shape)), bound
            )
        x = self.binary("min", x, self.constant(bound, x.element, x.shape))
        return self.bounded(self.binary("max", x, self.constant(-bound, x.element, x.shape)), bound)

    def value(self, element, shape, depth=3):
        known = [value for value in self.values if value.type == Type(element, shape)]
        if known and self.chance(0.25 if depth else 0.7):
            return self.pick(known)
        return self.new_value(element, shape, depth)

    def new_value(self, element, shape, depth):
        makers = [self.load] * 4 + [self.uniform]
        if depth and math.prod(shape) <= MOST_ELEMENTS:
            makers = [self.load, self.selection, self.conversion, self.reduction] * 2 + [
                self.arithmetic
            ] * 6
            makers += [self.view, self.view, self.view, self.scan, self.rearrangement] * bool(shape)
            # The evaluator takes long over each element of a map.
            makers += [self.mapping] * (math.prod(shape) <= 200)
            makers += [self.chain] * self.chance(0.2)
            makers += [self.histogram] * (len(shape) == 1 and element is i32)
            makers += [self.dot] * 4 * (len(shape) > 1 and element in (f32, f64, i32))
        made = self.pick(makers)(element, shape, depth - 1)
        self.values.append(made)
        return made

    def tile(self, element, shape, storable):
        wanted = Type(Pointer(element), shape)
        known = [t for t in self.tiles if t.value.type == wanted and t.storable >= storable]
        if known and self.chance(0.6):
            return self.pick(known).value
        self.tiles.append(self.pointers(element, shape, storable))
        return self.tiles[-1].value

    def shared_mask(self, shape):
        known = [mask for mask in self.masks if mask.shape == shape]
        if self.chance(1 / (1 + len(known))):
            known = [self.mask(shape)]
            self.masks += known
        return self.pick(known)

    def maybe_mask(self, shape):
        if self.chance(0.1):
            bits = self.apply("and", self.value(i32, shape, 1), 3)
            return self.compare("ne", bits, self.constant(0, i32, shape))
        return self.shared_mask(shape) if self.chance(0.7) else None

    def load(self, element, shape, depth):
        pointer, mask = self.tile(element, shape, False), self.maybe_mask(shape)
        other = (
            self.pick([self.uniform, self.uniform, self.value])(element, shape, 0)
            if mask and self.chance(0.5)
            else None
        )
        bound = max(LOADED_BOUND, self.bounds.get(other, 0))
        load = ops.Load(pointer, mask, other, volatile=self.chance(0.02))
        return self.bounded(self.emit(load), bound)

    def uniform(self, element, shape, depth):
        if shape and self.chance(0.4):
            axis = self.between(0, len(shape) - 1)
            if shape[axis] <= 256:
                # A narrow float may round a position up.
                index = self.cast(positions(self, shape, axis), element)
                return self.bounded(index, 2 * shape[axis])
        if self.chance(0.3):
            return self.bounded(
                self.broadcast(self.cast(self.pick(self.counters), element), shape), 16
            )
        return self.bounded(self.constant(self.pick([0, 0, 1, 1, -1, 2, 3]), element, shape), 3)

    def arithmetic(self, element, shape, depth):
        x = self.value(element, shape, depth)
        if self.chance(0.1):
            return self.like(self.emit(ops.Unary(self.pick(["neg", "abs"]), x)), x)
        y = self.value(element, shape, depth)
        kinds = ["add", "add", "sub", "mul", "mul", "min", "max"]
        if element.is_integer:
            return self.binary(
                self.pick([*kinds, "and", "or", "xor", "div", "rem", "shl", "shr"]), x, y
            )
        kind, most = self.pick(kinds), exact_up_to(element)
        x, y = (self.within(v, math.isqrt(most) if kind == "mul" else most // 2) for v in (x, y))
        a, b = self.bounds[x], self.bounds[y]
        return self.bounded(self.binary(kind, x, y), a * b if kind == "mul" else a + b)

    def chain(self, element, shape, depth):
        """More ops in a row than a backend may fuse."""
        x, y = (self.value(element, shape, depth) for _ in range(2))
        for _ in range(self.pick([3, 25])):
            x = self.like(self.binary("max", self.emit(ops.Unary("neg", x)), y), x, y)
        return x

    def mapping(self, element, shape, depth):
        x, y = (self.value(element, shape, depth) for _ in range(2))
        table = self.base(element, self.chance(0.5)) if self.chance(0.5) else None
        with self.inside(new_region([Type(element)] * 2)) as body:
            a, b = body.arguments
            with self.inside(new_region()) as then:
                offset = table and self.binary("and", self.cast(a, i32), self.constant(15, i32))
                then.yields = (self.emit(ops.Load(self.advance(table, offset))) if table else a,)
            with self.inside(new_region()) as otherwise:
                otherwise.yields = (self.emit(ops.Unary("neg", b)),)
            body.yields = self.append(ops.If(self.compare("lt", a, b), then, otherwise))
        bound = max(LOADED_BOUND, self.bounds[x], self.bounds[y])
        return self.bounded(self.emit(ops.Map((x, y), body)), bound)

    def histogram(self, element, shape, depth):
        source = self.value(i32, (self.pick(self.sizes),), depth)
        counted = self.apply("rem", source, shape[0] + 1)
        return self.emit(ops.Histogram(counted, shape[0], self.maybe_mask(source.shape)))

    def condition(self, shape, depth):
        if self.chance(0.5):
            return self.shared_mask(shape)
        element = self.pick(self.elements)
        x, y = (self.value(element, shape, depth) for _ in range(2))
        return self.compare(self.pick(["lt", "le", "eq", "ne", "gt", "ge"]), x, y)

    def selection(self, element, shape, depth):
        x, y = (self.value(element, shape, depth) for _ in range(2))
        return self.like(self.select(self.condition(shape, depth), x, y), x, y)

    def conversion(self, element, shape, depth):
        x = self.value(self.pick(self.elements), shape, depth)
        if element.is_float and x.element.is_integer:
            return self.bounded(self.cast(self.apply("rem", self.cast(x, i32), 5), element), 4)
        x = self.within(x, exact_up_to(element)) if element.is_float else x
        return self.like(self.cast(x, element), x)

    def view(self, element, shape, depth):
        kind = self.pick(["broadcast", "broadcast", "transpose", "transpose", "reshape"])
        if kind == "transpose":
            order = tuple(self.random.sample(range(len(shape)), len(shape)))
            x = self.value(
                element, tuple(shape[order.index(axis)] for axis in range(len(shape))), depth
            )
            return self.like(self.emit(ops.Transpose(x, order)), x)
        if kind == "reshape":
            x = self.value(element, self.pick([shape[::-1], (math.prod(shape),)]), depth)
            return self.like(self.reshape(x, shape), x)
        axis = self.between(0, len(shape) - 1)
        x = self.value(element, replace_axis(shape, axis), depth)
        return self.like(self.broadcast(self.reshape(x, replace_axis(shape, axis, 1)), shape), x)

    def rearrangement(self, element, shape, depth):
        kind, axis = (
            self.pick(["slice", "concat", "gather", "sort"]),
            self.between(0, len(shape) - 1),
        )
        size = shape[axis]

        def along(length):
            return self.value(element, replace_axis(shape, axis, length), depth)

        if kind == "concat" and size > 1:
            first = self.between(1, size - 1)
            x, y = along(first), along(size - first)
            return self.like(self.emit(ops.Concat(x, y, axis)), x, y)
        if kind == "gather":
            x = along(self.pick([size, 3]))
            indices = self.pick(
                [
                    lambda: self.apply("rem", self.value(i32, shape, depth), size + 1),
                    # The next two are what `x[i]` and `x[i : i + n]` become.
                    lambda: self.broadcast(self.pick(self.counters), shape),
                    lambda: self.shifted(positions(self, shape, axis)),
                ]
            )()
            return self.like(self.emit(ops.Gather(x, indices, axis)), x)
        if kind == "sort":
            x = along(size)
            return self.like(self.emit(ops.Sort(x, self.chance(0.5))), x)
        extra = self.pick([2, size, size, 3 * size if math.prod(shape) < 200 else 1])
        x, start = along(size + extra), self.pick([0, extra, self.between(0, extra)])
        return self.like(self.emit(ops.Slice(x, axis, start, size)), x)

    def combine(self, op_class, x, axis, **attributes):
        element, count = x.element, x.shape[axis]
        kind = self.pick(["add", "add", "min", "max"] + ["xor"] * element.is_integer)
        if element.is_float and kind == "add":
            kind = "add" if exact_up_to(element) >= count else "max"
            x = self.within(x, max(exact_up_to(element) // count, 1))
        result = self.emit(op_class((x,), axis, binary_combiner(self, kind, element), **attributes))
        return self.bounded(result, self.bounds[x] * (count if kind == "add" else 1))

    def reduction(self, element, shape, depth):
        if len(shape) == 4:
            return self.arithmetic(element, shape, depth)
        axis = self.between(0, len(shape))
        whole = (*shape[:axis], self.pick(self.sizes), *shape[axis:])
        if math.prod(whole) > MOST_ELEMENTS:
            whole = replace_axis(whole, axis, 2 if math.prod(shape) <= MOST_ELEMENTS // 2 else 1)
        if element is i32 and self.chance(0.3):
            x = self.value(self.pick(self.elements), whole, depth)
            combiner = argmax_combiner(self, x.element)
            return self.append(ops.Reduce((x, positions(self, whole, axis)), axis, combiner))[1]
        return self.combine(ops.Reduce, self.value(element, whole, depth), axis)

    def scan(self, element, shape, depth):
        x, axis = self.value(element, shape, depth), self.between(0, len(shape) - 1)
        if element.is_integer and self.chance(0.3):
            sources = (self.value(element, shape, depth), x)
            combiner = recurrence_combiner(self, element)
            return self.append(ops.Scan(sources, axis, combiner, self.chance(0.3)))[1]
        return self.combine(ops.Scan, x, axis, reverse=self.chance(0.3))

    def dot(self, element, shape, depth, acc=None):
        *batch, m, n = shape
        k = min(self.pick(self.sizes), max(MOST_ELEMENTS // (math.prod(batch) * max(m, n)), 1))
        factors = {f32: [f32, f32, f16, f16, bf16, self.pick(FP8)], f64: [f64], i32: [i8, u8, i32]}
        factor = self.pick(factors[element])
        a, b = (
            self.within(self.value(factor, (*batch, *matrix), self.pick([0, depth])), 16)
            for matrix in ((m, k), (k, n))
        )
        if acc is None and self.chance(0.5):
            acc = self.within(self.value(element, shape, depth), 2**20)
        acc = acc or self.bounded(self.constant(0, element, shape), 0)
        precision = self.pick(typing.get_args(ops.Precision)) if factor is f32 else "ieee"
        bound = self.bounds[acc] + k * self.bounds[a] * self.bounds[b]
        return self.bounded(self.emit(ops.Dot(a, b, acc, precision)), bound)
