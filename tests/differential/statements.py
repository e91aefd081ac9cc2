"""Random statements: stores, loops and branches, and the idioms that backends have fast paths for."""

from contextlib import contextmanager

import numpy as np

from naiad.ir import Pointer, new_region, ops
from naiad.ir.types import bf16, f16, f32, f64, i16, i32, i64, u32, u64

from .addressing import LOADED_BOUND, WINDOW, Pointers
from .cases import View
from .expressions import Expressions
from .sheet import NUMBERS, mixed_values, positions

MOST_TRIPS = 4
CARRIED_BOUND = 16


class Statements(Expressions):
    @contextmanager
    def scope(self, argument_types=()):
        outer = [list(known) for known in (self.values, self.tiles, self.masks, self.counters)]
        with self.inside(new_region(argument_types)) as region:
            yield region
        self.values, self.tiles, self.masks, self.counters = outer

    def statements(self, count, depth):
        kinds = [self.store] * 4 + [self.define] * 3 + [self.observe] * 2
        kinds += [self.atomic, self.any_bits]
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
        element, shape = (
            self.pick([i32, f32] * 3 + [i16, u32, i64, u64, f16, bf16, f64]),
            self.shape(),
        )
        kind = self.pick(
            ["min", "max", "xchg"] + ["add", "add", "and", "or", "xor"] * element.is_integer
        )
        pointer, value = self.tile(element, shape, True), self.value(element, shape, 1)
        update = ops.AtomicUpdate(
            kind, pointer, self.within(value, LOADED_BOUND), self.maybe_mask(shape)
        )
        self.values.append(self.bounded(self.emit(update), LOADED_BOUND))

    def any_bits(self, depth):
        """Numbers of any format and value, through ops that round once and cannot be fused."""
        shape = self.shape()

        def loaded(element):
            count = self.programs * WINDOW
            values = np.resize(mixed_values(self.rng, element, (1021,)), count)
            base = self.parameter(
                Pointer(element), View(self.buffer(values, element), WINDOW // 2), "bits"
            )
            for term in self.terms(shape, distinct=False):
                base = self.advance(base, term)
            return self.emit(ops.Load(base, self.maybe_mask(shape)))

        x = loaded(self.pick(NUMBERS))
        for _ in range(self.between(1, 3)):
            kind = self.pick(["cast", "cast", "select", "transpose", "add", "sub", "rem", "max"])
            if kind == "cast":
                x = self.cast(x, self.pick(NUMBERS))
            elif kind == "select":
                x = self.select(self.shared_mask(shape), x, loaded(x.element))
            elif kind == "transpose":
                x = self.emit(ops.Transpose(x, tuple(reversed(range(len(shape)))))) if shape else x
                shape = x.shape
            else:
                x = self.binary(kind, x, loaded(x.element))
        self.output(x)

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
        if self.aligned and self.chance(0.7):
            step = self.number(self.pick([16, 32, -16]))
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
        self.output(self.emit(self.loop(bounds, (start,), body)))

    def loop_bounds(self):
        start, step = self.between(-2, 2), self.pick([1, 1, 2, 3, -1, -2])
        stop = start + step * self.between(0, MOST_TRIPS) - self.pick([0, step // abs(step)])
        element = self.pick([i32, i32, i32, i64])
        return [self.number(bound, (), element) for bound in (start, stop, step)]

    def loop(self, bounds, inits, body):
        """A loop that states its stages pipelines all its loads."""
        stages, unroll = self.pick([None, None, 1, 2, 3, 4]), self.pick([None] * 5 + [2])
        return ops.For(*bounds, inits, body, stages, unroll, flatten=self.chance(0.2))

    def for_loop(self, depth):
        bounds, (types, tiles, inits) = self.loop_bounds(), self.loop_state()
        with self.scope(value.type for value in (bounds[0], *inits)) as body:
            self.counters += [self.cast(body.arguments[0], i32)] * 3
            body.yields = self.trip(body.arguments[1:], types, tiles, depth)
        results = self.append(self.loop(bounds, inits, body))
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
        result = self.emit(self.loop(bounds, (start,), body))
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
