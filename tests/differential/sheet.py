"""Packs many independent checks into one kernel, since compiling costs more than running."""

import math
import zlib

import numpy as np

from naiad.ir import Builder, Facts, Function, Number, Pointer, Type, formats, new_region, ops
from naiad.ir.types import f64, i1, i32, u8

from .cases import Case, Check, View

INTEGERS = [number for number in Number if number.is_integer]
FLOATS = [number for number in Number if number.is_float]
NUMBERS = INTEGERS + FLOATS

#: Every rank up to 4, unit axes in each place, and sizes on both sides of a vector's.
SHAPES = [
    (), (1,), (3,), (7,), (8,), (24,), (33,), (64,), (100,),
    (1, 1), (1, 33), (7, 1), (3, 24), (16, 16), (33, 7), (2, 100), (24, 2),
    (3, 1, 7), (2, 3, 16), (4, 8, 1), (7, 3, 3),
    (2, 1, 3, 8), (3, 2, 2, 7), (1, 4, 1, 1),
]  # fmt: skip


def _edge_values(number):
    if number.is_integer:
        near = [0, 1, 2, 7, number.bits - 1, number.bits, number.lowest, number.highest]
        # These lie just beyond a tie of a narrow float, where rounding twice goes wrong.
        top = 1 << max(number.bits - 2, 0)
        near += [top + (top >> bits) + 1 for bits in (8, 11, 24, 53)]
        return np.stack([formats.scalar(sign * n, number) for n in near for sign in (1, -1)])
    near = [0.0, 0.5, 1.0, 1.5, 2.5, 127.5, 255.5, 448.0, 464.0, 57344.0, 61440.0, 65504.0, 65520.0]
    near += [2.0**n for n in (-149, -126, -25, -24, -14, -10, 7, 8, 15, 16, 31, 32, 63, 64, 127)]
    near += [1 + 2.0**-bits + 2.0**-tail for bits in (3, 4, 8, 11, 24) for tail in (23, 52, 99)]
    near += [math.inf, math.nan]
    return formats.convert(np.array([sign * n for n in near for sign in (1, -1)]), f64, number)


def mixed_values(rng, number, shape):
    """Edge cases, ordinary values and random bits, in equal parts."""
    if number is i1:
        return np.asarray(rng.random(shape) < 0.5)
    count, dtype = math.prod(shape), formats.bits_dtype(number)
    ordinary = formats.convert(rng.normal(0, 1 if number.is_float else 20, count), f64, number)
    choices = [rng.choice(_edge_values(number), count), ordinary]
    patterns = [formats.to_bits(values, number) for values in choices]
    patterns.append(np.frombuffer(rng.bytes(count * number.bytes), dtype))
    return formats.from_bits(np.choose(rng.integers(0, 3, count), patterns), number).reshape(shape)


def small_values(rng, number, shape, bound=3):
    """Whole numbers so small that sums of them are exact in any order."""
    lowest = -bound if number.is_float or number.is_signed else 0
    return formats.convert(
        np.asarray(rng.integers(lowest, bound + 1, shape), np.int32), i32, number
    )


def binary_combiner(b, kind, element):
    with b.inside(new_region([Type(element)] * 2)) as combiner:
        combiner.yields = (b.binary(kind, *combiner.arguments),)
    return combiner


def argmax_combiner(b, element):
    """Takes values and `i32` indices. Of equal values the first wins."""
    with b.inside(new_region([Type(element), Type(i32)] * 2)) as combiner:
        x, i, y, j = combiner.arguments
        tie = b.binary("and", b.compare("eq", x, y), b.compare("lt", i, j))
        first = b.binary("or", b.compare("gt", x, y), tie)
        with b.inside(new_region()) as then:
            then.yields = (x, i)
        with b.inside(new_region()) as otherwise:
            otherwise.yields = (y, j)
        combiner.yields = b.append(ops.If(first, then, otherwise))
    return combiner


def recurrence_combiner(b, element):
    """Composes maps `x -> a * x + b`, which is associative but not commutative."""
    with b.inside(new_region([Type(element)] * 4)) as combiner:
        a1, b1, a2, b2 = combiner.arguments
        combiner.yields = (b.binary("mul", a1, a2), b.binary("add", b.binary("mul", b1, a2), b2))
    return combiner


def positions(b, shape, axis):
    """The tile of each element's index along `axis`."""
    column = tuple(size if other == axis else 1 for other, size in enumerate(shape))
    return b.broadcast(b.reshape(b.emit(ops.Iota(shape[axis])), column), shape)


def row_major(b, shape):
    """The tile of each element's position in row-major order."""
    total = b.constant(0, i32, shape)
    for axis in range(len(shape)):
        stride = b.constant(math.prod(shape[axis + 1 :]), i32, shape)
        total = b.binary("add", total, b.binary("mul", positions(b, shape, axis), stride))
    return total


class Sheet(Builder):
    """A kernel over two buffers of bytes: one that it only reads, and one that is compared."""

    def __init__(self, seed):
        body = new_region([Type(Pointer(u8))] * 2)
        super().__init__(body)
        facts = {base: Facts(alias_group=group) for group, base in enumerate(body.arguments)}
        self.function = Function("sheet", body, facts)
        self.rng = np.random.default_rng(zlib.crc32(seed.encode()))
        self.contents = [bytearray(8), bytearray(8)]
        self.checks = []

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shapes(self, count, least_rank=0):
        choices = [shape for shape in SHAPES if len(shape) >= least_rank]
        return [choices[i] for i in self.rng.permutation(len(choices))[:count]]

    def _place(self, buffer, array, element):
        content = self.contents[buffer]
        content += bytes(-len(content) % element.bytes)
        start = self.constant(len(content), i32)
        content += array.tobytes()
        address = self.emit(ops.AddPointer(self.function.body.arguments[buffer], start))
        return self.emit(ops.Bitcast(address, Pointer(element)))

    def at(self, base, offsets):
        return self.emit(ops.AddPointer(self.broadcast(base, offsets.shape), offsets))

    def table(self, array, element):
        """A pointer to read-only memory that holds `array`."""
        return self._place(0, array, element)

    def tile(self, array, element):
        return self.emit(
            ops.Load(self.at(self.table(array, element), row_major(self, array.shape)))
        )

    def mixed(self, element, shape):
        return self.tile(mixed_values(self.rng, element, shape), element)

    def small(self, element, shape, bound=3):
        return self.tile(small_values(self.rng, element, shape, bound), element)

    def memory(self, label, array, element, **leeway):
        """A pointer to compared memory that starts as `array`."""
        base = self._place(1, array, element)
        end = len(self.contents[1])
        self.checks.append(Check(label, 1, element, slice(end - array.nbytes, end), **leeway))
        return base

    def expect(self, label, value, **leeway):
        """Compare `value`, and the elements after it, which must stay as they are."""
        element = value.element
        before = mixed_values(self.rng, element, (value.type.size + 16,))
        base = self.memory(f"{label} -> {value.type}", before, element, **leeway)
        self.append(ops.Store(self.at(base, row_major(self, value.shape)), value))

    def case(self, grid=(1,)):
        buffers = [np.frombuffer(content, np.uint8) for content in self.contents]
        return Case(self.function, grid, buffers, [View(0), View(1)], self.checks)

    def check(self, launch):
        assert self.checks
        self.case().check(launch)
