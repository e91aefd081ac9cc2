"""Generates whole kernels whose results the IR fixes exactly.

Integers may be anything. Floats are whole numbers with a known bound, and are clamped before they
could outgrow their format, so neither the order of a sum nor fusing can change them.
"""

import math
from contextlib import contextmanager

from naiad.ir import Pointer, Type, new_region, ops
from naiad.ir.ops.shapes import replace_axis
from naiad.ir.types import bf16, f16, f32, f64, i1, i8, i16, i32, i64, u8, u32

from .addressing import LOADED_BOUND, Addressing, Pointers
from .sheet import argmax_combiner, binary_combiner, positions, recurrence_combiner

MOST_ELEMENTS = 1600
MOST_TRIPS = 4
CARRIED_BOUND = 16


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
        self.sizes = [self.pick([1, 2, 3, 4, 7, 8, 16, 16, 24, 32, 33]) for _ in range(3)]
        if self.chance(0.4):
            self.sizes[0] = self.pick([64, 96, 100, 128, 160])
        self.elements = [
            f32,
            self.pick([f32, i32]),
            self.pick([f16, bf16, f64, i8, u8, i16, u32, i64, i1]),
        ]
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
        if self.chance(0.3):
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
            makers += [self.mapping] + [self.chain] * self.chance(0.2)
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
                return self.bounded(self.cast(positions(self, shape, axis), element), shape[axis])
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
            indices = self.apply("rem", self.value(i32, shape, depth), size + 1)
            return self.like(self.emit(ops.Gather(x, indices, axis)), x)
        if kind == "sort":
            x = along(size)
            return self.like(self.emit(ops.Sort(x, self.chance(0.5))), x)
        x = along(size + 2)
        return self.like(self.emit(ops.Slice(x, axis, self.between(0, 2), size)), x)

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
        factor = self.pick({f32: [f32, f32, f16, bf16], f64: [f64], i32: [i8, i32]}[element])
        a, b = (
            self.within(self.value(factor, (*batch, *matrix), self.pick([0, depth])), 16)
            for matrix in ((m, k), (k, n))
        )
        if acc is None and self.chance(0.5):
            acc = self.within(self.value(element, shape, depth), 2**20)
        acc = acc or self.bounded(self.constant(0, element, shape), 0)
        bound = self.bounds[acc] + k * self.bounds[a] * self.bounds[b]
        return self.bounded(self.emit(ops.Dot(a, b, acc)), bound)


class Kernel(Expressions):
    @contextmanager
    def scope(self, argument_types=()):
        outer = [list(known) for known in (self.values, self.tiles, self.masks, self.counters)]
        with self.inside(new_region(argument_types)) as region:
            yield region
        self.values, self.tiles, self.masks, self.counters = outer

    def statements(self, count, depth):
        kinds = [self.store] * 4 + [self.define] * 3 + [self.observe] * 2 + [self.atomic]
        kinds += [self.padded_rows, self.sweep, self.overwriting] * (depth > 0)
        kinds += [
            self.for_loop,
            self.for_loop,
            self.accumulation,
            self.while_loop,
            self.branch,
        ] * bool(depth)
        for _ in range(count):
            self.pick(kinds)(depth - 1)

    def padded_rows(self, depth):
        """Long rows under one `i < n` mask that feed reductions and stores, as in a softmax."""
        size, element = self.pick([128, 128, 192, 256, 512]), self.pick([f32, f32, *self.elements])
        shape = (*self.pick([(), (), (1,), (2,), (3,)]), size)
        limit = self.pick([0, 1, 32, size - 1, size, size + 9] + [self.between(0, size)] * 6)
        index = positions(self, shape, len(shape) - 1)
        index = self.shifted(index) if self.chance(0.3) else index
        mask = self.compare("lt", index, self.number(limit, shape))
        self.masks += [mask] * 12
        if len(shape) > 1:
            self.masks.append(self.binary("and", mask, self.mask(shape)))
        for _ in range(2):
            other = self.bounded(self.constant(self.between(-2, 3), element, shape), 3)
            load = ops.Load(self.tile(element, shape, False), mask, other)
            self.values += [self.bounded(self.emit(load), LOADED_BOUND)] * 3
        for _ in range(self.between(1, 3)):
            x = self.pick([self.arithmetic, self.selection, self.value])(element, shape, 0)
            x = self.like(self.select(mask, x, other), x, other) if self.chance(0.4) else x
            total = self.combine(ops.Reduce, x, len(shape) - 1)
            self.output(total)
            spread = self.broadcast(self.reshape(total, (*shape[:-1], 1)), shape)
            self.values += [x, self.like(spread, total)]
            self.statements(self.between(0, 1), 0)
        for _ in range(self.between(1, 2)):
            result = self.within(self.arithmetic(element, shape, 0), LOADED_BOUND)
            pointer = self.tile(element, shape, True)
            self.append(ops.Store(pointer, result, self.maybe_mask(shape)))

    def overwriting(self, depth):
        """A loaded tile that is still needed when its memory is written, as it stands or shifted."""
        element, shape = self.any_type()
        shape = self.pick([shape, (self.pick([100, 128, 200]),), (3, 80)])
        pointer, mask = self.tile(element, shape, True), self.maybe_mask(shape)
        loaded = self.bounded(self.emit(ops.Load(pointer, mask)), LOADED_BOUND)
        shifted = self.advance(pointer, self.number(self.pick([1, -1, 3, 8, 40])))
        self.values += [loaded] * 6
        self.tiles += [Pointers(pointer, True), Pointers(shifted, True)] * 4
        self.masks += [mask] * 4 if mask else []
        self.statements(self.between(0, 1), depth)
        for _ in range(self.between(1, 2)):
            make = self.pick([self.arithmetic, self.arithmetic, self.view if shape else self.value])
            value = self.within(make(element, shape, self.between(0, 1)), LOADED_BOUND)
            self.append(ops.Store(self.pick([pointer, shifted]), value, self.maybe_mask(shape)))
        if self.chance(0.5):
            self.output(loaded)

    def define(self, depth):
        self.new_value(*self.any_type(), self.between(0, 3))

    def observe(self, depth):
        self.output(self.new_value(*self.any_type(), self.between(2, 4)))

    def store(self, depth):
        element, shape = self.any_type()
        pointer = self.tile(element, shape, True)
        value = self.within(self.value(element, shape, self.between(0, 2)), LOADED_BOUND)
        self.append(ops.Store(pointer, value, self.maybe_mask(shape)))

    def atomic(self, depth):
        element, shape = self.pick([i32, f32]), self.shape()
        kind = self.pick(["min", "max", "xchg"] + ["add", "xor"] * element.is_integer)
        pointer, value = self.tile(element, shape, True), self.value(element, shape, 1)
        update = ops.AtomicUpdate(
            kind, pointer, self.within(value, LOADED_BOUND), self.maybe_mask(shape)
        )
        self.values.append(self.bounded(self.emit(update), LOADED_BOUND))

    def carried_values(self, types):
        return [self.within(self.value(*type, self.between(0, 2)), CARRIED_BOUND) for type in types]

    def receive(self, values, tiles):
        """Make visible what control flow hands over: numbers, then pointers like `tiles`."""
        count = len(values) - len(tiles)
        self.values += [self.bounded(value, CARRIED_BOUND) for value in values[:count]]
        self.tiles += [Pointers(new, old.storable) for new, old in zip(values[count:], tiles)]

    def loop_state(self):
        types = [self.any_type() for _ in range(self.between(0, 3))]
        types += types[:1] * self.between(0, 2)  # Values of one type can change places.
        tiles = [
            self.pointers(*self.any_type(), self.chance(0.5)) for _ in range(self.between(0, 2))
        ]
        return types, tiles, (*self.carried_values(types), *(tile.value for tile in tiles))

    def trip(self, carried, types, tiles, depth):
        self.receive(carried, tiles)
        self.values += carried[: len(types)] * 3
        pointers = carried[len(types) :]
        for pointer in pointers:
            mask = self.maybe_mask(pointer.shape)
            self.values.append(self.bounded(self.emit(ops.Load(pointer, mask)), LOADED_BOUND))
        self.statements(self.between(0, 2), depth)
        return (*self.carried_values(types), *map(self.stepped, pointers))

    def stepped(self, tile):
        """Pointers or integers after a uniform step, which may hang on a condition."""
        if self.chance(0.15):
            condition, sides = self.mask(()), []
            for _ in range(2):
                with self.scope() as side:
                    side.yields = (self.stepped(tile) if self.chance(0.6) else tile,)
                sides.append(side)
            return self.emit(ops.If(condition, *sides))
        step = self.pick([self.number(self.between(-9, 33)), self.pick(self.counters)])
        if tile.element.is_pointer:
            return self.advance(tile, step)
        return self.binary(self.pick(["add", "add", "sub"]), tile, self.broadcast(step, tile.shape))

    def sweep(self, depth):
        """A loop that carries offsets, and makes its pointers and its mask from them."""
        element, size, bounds = self.pick(self.elements), self.pick(self.sizes), self.loop_bounds()
        start = self.emit(ops.Iota(size))
        with self.scope([bounds[0].type, start.type]) as body:
            offsets = body.arguments[1]
            limit = self.number(self.between(0, size + 40), (size,))
            self.masks += [self.compare("lt", offsets, limit)] * 6
            self.tiles += [Pointers(self.advance(self.base(element, True), offsets), True)] * 6
            self.values.append(self.load(element, (size,), 0))
            result = self.within(self.arithmetic(element, (size,), 1), LOADED_BOUND)
            self.append(
                ops.Store(self.tile(element, (size,), True), result, self.maybe_mask((size,)))
            )
            body.yields = (self.stepped(offsets),)
        self.output(self.emit(ops.For(*bounds, (start,), body)))

    def loop_bounds(self):
        start, step = self.between(-2, 2), self.pick([1, 1, 2, 3, -1, -2])
        stop = start + step * self.between(0, MOST_TRIPS) - self.pick([0, step // abs(step)])
        element = self.pick([i32, i32, i32, i64])
        return [self.number(bound, (), element) for bound in (start, stop, step)]

    def for_loop(self, depth):
        bounds, (types, tiles, inits) = self.loop_bounds(), self.loop_state()
        with self.scope(value.type for value in (bounds[0], *inits)) as body:
            self.counters += [self.cast(body.arguments[0], i32)] * 3
            body.yields = self.trip(body.arguments[1:], types, tiles, depth)
        results = self.append(ops.For(*bounds, inits, body))
        self.receive(results, tiles)
        for result in results[: min(len(types), 2)]:
            self.output(result)

    def while_loop(self, depth):
        types, tiles, inits = self.loop_state()
        inits = (self.number(self.between(0, MOST_TRIPS)), *inits)
        with self.scope(value.type for value in inits) as test:
            self.receive(test.arguments[1:], tiles)
            goes_on = self.compare("gt", test.arguments[0], self.constant(0, i32))
            if self.chance(0.3):
                goes_on = self.binary("and", goes_on, self.condition((), 1))
            test.yields = (goes_on,)
        with self.scope(value.type for value in inits) as body:
            left = body.arguments[0]
            self.counters += [left] * 3
            body.yields = (
                self.apply("sub", left, 1),
                *self.trip(body.arguments[1:], types, tiles, depth),
            )
        self.receive(self.append(ops.While(inits, test, body))[1:], tiles)

    def accumulation(self, depth):
        """The loop of a matrix product, with whatever else in its body."""
        shape = (self.pick(self.sizes[1:]), self.pick(self.sizes[1:]))
        bounds, start = self.loop_bounds(), self.within(self.value(f32, shape, 0), CARRIED_BOUND)
        with self.scope([bounds[0].type, start.type]) as body:
            self.counters += [self.cast(body.arguments[0], i32)] * 3
            total = self.bounded(body.arguments[1], 0)
            if self.chance(0.5):
                product = self.dot(f32, shape, 1, self.bounded(self.constant(0, f32, shape), 0))
                total = self.like(self.binary("add", total, product), product)
            else:
                total = self.dot(f32, shape, 1, total)
            self.statements(self.between(0, 1), 0)
            body.yields = (total,)
        result = self.emit(ops.For(*bounds, (start,), body))
        self.values.append(self.bounded(result, CARRIED_BOUND + MOST_TRIPS * self.bounds[total]))
        self.output(result)

    def branch(self, depth):
        condition = self.condition((), 1)
        types = [self.any_type() for _ in range(self.between(0, 2))]
        targets = [self.any_type() for _ in range(self.between(0, 1))]
        sides = []
        for _ in range(2):
            with self.scope() as side:
                self.statements(self.between(0, 2), depth)
                tiles = [Pointers(self.tile(*target, True), True) for target in targets]
                side.yields = (*self.carried_values(types), *(tile.value for tile in tiles))
            sides.append(side)
        self.receive(self.append(ops.If(condition, *sides)), tiles)


def random_case(seed, wrapping=True):
    kernel = Kernel(seed, wrapping)
    themes = [kernel.padded_rows, kernel.overwriting, kernel.for_loop, kernel.accumulation]
    kernel.pick([*themes, kernel.define])(1)
    kernel.statements(kernel.between(0, 3), depth=2)
    kernel.observe(0)
    for value in kernel.random.sample(kernel.values, min(len(kernel.values), 2)):
        kernel.output(value)
    return kernel.case()
