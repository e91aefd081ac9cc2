"""Large aligned tiles, which reach a GPU's vectors, swizzles, matrix instructions and pipelines."""

import math

import numpy as np
import pytest

from naiad.ir import Facts, Number, Type, new_region, ops
from naiad.ir.ops.shapes import replace_axis
from naiad.ir.types import bf16, f16, f32, f64, i1, i8, i32, i64, u8

from .backends import may_be_amd
from .sheet import Sheet, binary_combiner, positions, recurrence_combiner, small_values


class AlignedSheet(Sheet):
    def __init__(self, seed):
        super().__init__(seed)
        for group, base in enumerate(self.function.body.arguments):
            self.function.facts[base] = Facts(16, group)

    def _place(self, buffer, array, element):
        self.contents[buffer] += bytes(-len(self.contents[buffer]) % 16)
        return super()._place(buffer, array, element)

    def order(self, rank):
        return tuple(map(int, self.rng.permutation(rank)))

    def shape(self, bits):
        cuts = sorted(self.rng.integers(0, bits + 1, self.pick([0, 1, 1, 1, 2])))
        return tuple(1 << int(size) for size in np.diff([0, *cuts, bits]))

    def permuted(self, element, shape, load):
        """A tile that is contiguous in memory along a random axis."""
        order = self.order(len(shape))
        stored = tuple(shape[order.index(axis)] for axis in range(len(shape)))
        return self.emit(ops.Transpose(load(element, stored), order))

    def unknown(self, number, divisor=1):
        """An `i32` of which the compiler knows only a divisor."""
        loaded = self.tile(np.array(number // divisor, np.int32), i32)
        return self.binary("mul", loaded, self.constant(divisor, i32))

    def apply(self, kind, tile, scalar):
        scalar = self.constant(scalar, i32) if isinstance(scalar, int) else scalar
        return self.binary(kind, tile, self.broadcast(scalar, tile.shape))


@pytest.fixture
def sheet(request):
    return AlignedSheet(request.node.name)


def moved(sheet, x):
    """`x` after one random op that moves or combines elements."""
    shape, element = x.shape, x.element
    axis = int(sheet.rng.integers(len(shape)))
    size = shape[axis]
    match sheet.rng.integers(9):
        case 0:
            return sheet.emit(ops.Transpose(x, sheet.order(len(shape))))
        case 1:
            return sheet.reshape(x, sheet.shape(x.type.size.bit_length() - 1))
        case 2 if size > 1:
            halves = [sheet.emit(ops.Slice(x, axis, at, size // 2)) for at in (size // 2, 0)]
            return sheet.emit(ops.Concat(*halves, axis))
        case 3 if x.type.size < 4096:
            return sheet.emit(ops.Concat(x, sheet.permuted(element, shape, sheet.mixed), axis))
        case 4:
            total = sheet.emit(ops.Reduce((x,), axis, binary_combiner(sheet, "add", element)))
            sheet.expect("reduced", total)
            spread = sheet.broadcast(sheet.reshape(total, replace_axis(shape, axis, 1)), shape)
            return sheet.binary("xor", x, spread)
        case 5:
            odd = sheet.binary("or", x, sheet.constant(1, element, shape))
            combiner = recurrence_combiner(sheet, element)
            return sheet.append(ops.Scan((odd, x), axis, combiner, sheet.pick([False, True])))[1]
        case 6 if shape[-1] <= 256 and x.type.size <= 1024:
            return sheet.emit(ops.Sort(x, sheet.pick([False, True])))
        case 7:
            return sheet.emit(ops.Gather(x, sheet.small(i32, shape, size), axis))
    return sheet.binary("add", x, sheet.permuted(element, shape, sheet.mixed))


@pytest.mark.parametrize("seed", range(24))
def test_chains_of_moves(sheet, gpu, seed):
    element = sheet.pick([i1, i8, Number.i16, i32, i64])
    x = sheet.permuted(element, sheet.shape(int(sheet.rng.integers(4, 12))), sheet.mixed)
    for _ in range(4):
        x = moved(sheet, x)
    sheet.expect("moved", x)
    sheet.expect("transposed", sheet.emit(ops.Transpose(x, sheet.order(len(x.shape)))))
    sheet.check(gpu)


def test_a_tile_too_large_to_convert_at_once(sheet, gpu):
    sheet.expect("transposed", sheet.emit(ops.Transpose(sheet.mixed(f64, (64, 256)), (1, 0))))
    sheet.check(gpu)


PRODUCTS = [
    (f16, f32, "ieee"), (bf16, f32, "ieee"), (f16, f16, "ieee"), (f32, f32, "tf32"),
    (f32, f32, "tf32x3"), (f32, f32, "bf16x3"), (f32, f32, "bf16x6"), (f32, f32, "ieee"),
    (i8, i32, "ieee"), (u8, i32, "ieee"), (Number.f8e4nv, f32, "ieee"), (Number.f8e5, f32, "ieee"),
]  # fmt: skip


@pytest.mark.parametrize(("element", "total", "precision"), PRODUCTS, ids=str)
def test_chained_dots(sheet, gpu, element, total, precision):
    batch = sheet.pick([(), (), (2,)])
    m, k, n, last = sheet.pick([4, 16, 64]), 32, sheet.pick([32, 64]), sheet.pick([4, 8, 32])

    def product(a, columns):
        b = sheet.permuted(element, (*batch, a.shape[-1], columns), sheet.small)
        return sheet.emit(ops.Dot(a, b, sheet.small(total, (*batch, m, columns)), precision))

    first = product(sheet.permuted(element, (*batch, m, k), sheet.small), n)
    small = sheet.apply("and", sheet.cast(first, i32), 3)
    second = product(sheet.cast(small, element), last)
    sheet.expect("second", second, signed_zeros=False)
    scan = ops.Scan((sheet.cast(first, i32),), len(batch), binary_combiner(sheet, "add", i32))
    sheet.expect("scanned", sheet.emit(scan))
    sheet.check(gpu)


@pytest.mark.parametrize("precision", ["tf32x3", "bf16x3", "bf16x6"])
def test_split_products_keep_more_bits_and_infinities(sheet, gpu, precision):
    """Products of these need 15 bits or more, and one piece has 11 or 8."""
    largest = 2**15 if precision == "bf16x3" else 2**21
    a = sheet.rng.integers(-largest, largest, (16, 16)).astype(np.float32)
    a[3, 5] = math.inf
    b = np.eye(16, dtype=np.float32)[sheet.rng.permutation(16)]
    for left, right in [(a, b), (b, a)]:
        operands = sheet.tile(left, f32), sheet.tile(right, f32), sheet.constant(0, f32, (16, 16))
        sheet.expect("product", sheet.emit(ops.Dot(*operands, precision)), signed_zeros=False)
    sheet.check(gpu)


@pytest.mark.parametrize("stages", range(1, 6))
@pytest.mark.parametrize("trips", [0, 1, 2, 7])
def test_pipelined_products(sheet, gpu, stages, trips):
    """The last trip is ragged, B is reached through a table, and the loop may count down."""
    element, total, precision = sheet.pick([PRODUCTS[k] for k in (0, 1, 3, 7, 8, 10)])
    m, n, k = sheet.pick([16, 64]), sheet.pick([16, 32]), 32
    depth, step = k * trips - 16, sheet.pick([k, -k])
    a = sheet.table(small_values(sheet.rng, element, (m, 8 * k)), element)
    b = sheet.table(small_values(sheet.rng, element, (8 * k, n)), element)
    blocks = sheet.table(sheet.rng.permutation(8).astype(np.int32), i32)

    def offsets(shape, pitch):
        rows = sheet.apply("mul", positions(sheet, shape, 0), pitch)
        return sheet.binary("add", rows, positions(sheet, shape, 1))

    inits = (sheet.at(a, offsets((m, k), 8 * k)), sheet.constant(0, total, (m, n)))
    limit, stride = (
        sheet.unknown(depth, 16),
        sheet.pick([sheet.constant(step, i32), sheet.unknown(step, k)]),
    )
    with sheet.inside(new_region([Type(i32), *(value.type for value in inits)])) as body:
        index, a_tile, acc = body.arguments
        start = sheet.binary("mul", index, sheet.constant(step // k, i32))
        columns = sheet.apply("add", positions(sheet, (m, k), 1), start)
        exists = sheet.compare("lt", columns, sheet.broadcast(limit, (m, k)))
        other = sheet.pick([None, sheet.constant(2, element, (m, k))])
        left = sheet.emit(ops.Load(a_tile, exists, other))
        block = sheet.emit(ops.Load(sheet.at(blocks, sheet.apply("div", start, k))))
        b_offsets = sheet.apply("add", offsets((k, n), n), sheet.apply("mul", block, k * n))
        acc = sheet.emit(
            ops.Dot(left, sheet.emit(ops.Load(sheet.at(b, b_offsets))), acc, precision)
        )
        body.yields = (sheet.emit(ops.AddPointer(a_tile, sheet.constant(k, i32, (m, k)))), acc)
    bounds = sheet.constant(0, i32), sheet.unknown(trips * step), stride
    # Each unrolled trip has its own rings, and three of fp32 need 72 KiB of AMD's 64.
    unroll = sheet.pick([None, None, 2, 2 if may_be_amd(gpu) and element is f32 else 3])
    _, result = sheet.append(ops.For(*bounds, inits, body, stages, unroll))
    sheet.expect("sum", result, signed_zeros=False)
    sheet.check(gpu)


@pytest.mark.parametrize("start", [-48, -16, 0, 32, 2**31 - 32])
def test_a_remainder_is_contiguous_only_if_its_dividend_is_not_negative(sheet, gpu, start):
    """The ramps cross zero and wrap, in a load, a store and a pipelined loop."""
    shape = (16, 64)
    ramp = sheet.apply("add", sheet.emit(ops.Iota(64)), sheet.unknown(start, 16))
    columns = sheet.apply("rem", ramp, sheet.unknown(48, 16))
    columns = sheet.broadcast(sheet.reshape(columns, (1, 64)), shape)
    rows = sheet.apply("add", sheet.apply("mul", positions(sheet, shape, 0), 128), 64)
    offsets = sheet.binary("add", rows, columns)
    table = sheet.table(small_values(sheet.rng, f16, (3 * 16, 128)), f16)
    sheet.expect("loaded", sheet.emit(ops.Load(sheet.at(table, offsets))))
    out = sheet.memory("stored", np.zeros((16, 128), np.int32), i32)
    sheet.append(ops.Store(sheet.at(out, offsets), offsets))

    left = sheet.small(f16, (16, 16))
    with sheet.inside(new_region([Type(i32), Type(f32, shape)])) as body:
        index, acc = body.arguments
        pointers = sheet.emit(
            ops.AddPointer(sheet.at(table, offsets), sheet.broadcast(index, shape))
        )
        body.yields = (sheet.emit(ops.Dot(left, sheet.emit(ops.Load(pointers)), acc)),)
    bounds = [sheet.constant(number, i32) for number in (0, 3 * 2048, 2048)]
    total = sheet.emit(ops.For(*bounds, (sheet.constant(0, f32, shape),), body))
    sheet.expect("sum", total, signed_zeros=False)
    sheet.check(gpu)


@pytest.mark.parametrize("shift", [0, 4, 256])
def test_a_loop_reads_what_its_last_trip_stored(sheet, gpu, shift):
    data = sheet.memory("data", np.arange(2048, dtype=np.int32), i32)
    with sheet.inside(new_region([Type(i32)])) as body:
        here = sheet.apply("add", sheet.emit(ops.Iota(512)), body.arguments[0])
        loaded = sheet.apply("mul", sheet.emit(ops.Load(sheet.at(data, here))), 3)
        sheet.append(ops.Store(sheet.at(data, sheet.apply("add", here, shift)), loaded))
    bounds = [sheet.constant(number, i32) for number in (0, 1024, sheet.pick([128, 512]))]
    sheet.append(ops.For(*bounds, (), body, num_stages=3))
    sheet.check(gpu)


def test_a_reduction_feeds_a_dot(sheet, gpu):
    for m, k, n in [(4, 16, 4), (16, 32, 16)]:
        a, b = (
            sheet.emit(
                ops.Reduce((sheet.small(f16, shape),), axis, binary_combiner(sheet, "add", f16))
            )
            for shape, axis in (((m, k, 4), 2), ((2, k, n), 0))
        )
        product = sheet.emit(ops.Dot(a, b, sheet.constant(0, f32, (m, n))))
        sheet.expect("dot", product, signed_zeros=False)
    sheet.check(gpu)
