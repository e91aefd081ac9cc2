"""The layout algebra, against enumerating every thread and element."""

import math
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from naiad.gpu.isa import MatrixMove
from naiad.gpu.layouts.coalescing import blocked
from naiad.gpu.layouts.linear import apply, bits, inverse, rank, span
from naiad.gpu.layouts.moves import result_layout, source_layout
from naiad.gpu.layouts.products import Product
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.layouts.shuffles import plan_shuffle
from naiad.gpu.layouts.swizzles import (
    Visit,
    choose_swizzle,
    conflicts,
    plan_transfer,
    straight_bits,
)
from naiad.ir import Builder, Type, Value, new_region, ops
from naiad.ir.evaluator import Program
from naiad.ir.types import f16, f32, i32

THREADS = Threads(5, 2)
MOVES = (
    MatrixMove((1, 2, 4), (0, 1), (2, 3, 4), False, 4),
    MatrixMove((2,), (2, 3, 4), (0, 1), True, 4),
)


def held(layout, size):
    """The indices that each thread holds."""
    registers = span(bits(layout.registers(size)))
    return [{first | key for key in registers} for first in span(layout.threads)]


def random_layout(rng, size, threads=THREADS, copies=2):
    order = bits(size - 1) + [0] * copies
    rng.shuffle(order)
    return threads.spread(order)


@pytest.mark.parametrize("seed", range(20))
def test_linear_maps(seed):
    rng = random.Random(seed)
    bases = [rng.randrange(32) for _ in range(rng.randrange(7))]
    images = span(bases)
    assert images == [apply(bases, x) for x in range(len(images))]
    assert all(images[x ^ y] == images[x] ^ images[y] for x in range(len(images)) for y in bits(x))
    assert len(set(images)) == 2 ** rank(bases)
    moved = rng.sample(bits(255), 5)
    assert [apply(inverse(moved, 256), image) for image in span(moved)] == list(range(32))


@pytest.mark.parametrize("seed", range(20))
def test_the_owners_hold_each_element_once(seed):
    rng = random.Random(seed)
    size = 1 << rng.randrange(10)
    layout = random_layout(rng, size)
    owned = [own for thread, own in enumerate(held(layout, size)) if not thread & layout.copies]
    assert sorted(index for own in owned for index in own) == list(range(size))


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        ((4, 8, 16), lambda x: ops.Transpose(x, (2, 0, 1))),
        ((4, 8, 16), lambda x: ops.Reshape(x, (64, 8))),
        ((4, 1, 16), lambda x: ops.Broadcast(x, (4, 8, 16))),
        ((4, 32, 4), lambda x: ops.Slice(x, 1, 16, 8)),
        ((4, 8, 16), lambda x: ops.Concat(x, x, 1)),
    ],
)
def test_a_move_finds_its_elements_in_the_same_thread(shape, make):
    source, size, rng = Value(Type(i32, shape)), math.prod(shape), random.Random(0)
    op = Builder(new_region()).emit(make(source)).producer
    (origins,) = Program().evaluate(op, [np.arange(size).reshape(shape)] * len(op.operands))
    for _ in range(10):
        layout = random_layout(rng, origins.size)
        sources = held(source_layout(op, layout), size)
        for wanted, at_hand in zip(held(layout, origins.size), sources, strict=True):
            assert set(origins.ravel()[list(wanted)]) <= at_hand
        if origins.size >= size:
            given = random_layout(rng, size)
            assert source_layout(op, result_layout(op, given)) == given


def test_a_blocked_layout_gives_a_warp_consecutive_vectors():
    by_thread = held(blocked(THREADS, (64, 32), 0, 4), 64 * 32)
    first_vectors = [sorted(own, key=lambda i: (i % 32, i // 32))[:4] for own in by_thread[:16]]
    assert [divmod(i, 32) for vector in first_vectors for i in vector] == [
        (r, 0) for r in range(64)
    ]


@pytest.mark.parametrize("seed", range(30))
def test_a_shuffle_is_planned_exactly_when_no_element_leaves_its_warp(seed):
    rng, threads = random.Random(seed), Threads(2, 1)
    for _ in range(20):
        source, target = (random_layout(rng, 16, threads) for _ in range(2))
        flip = rng.choice([0, 0, rng.randrange(16)])
        has, wants = held(source, 16), [{i ^ flip for i in own} for own in held(target, 16)]
        in_warp = all(wants[t] <= set().union(*has[t & 4 : (t & 4) + 4]) for t in range(8))
        plan = plan_shuffle(source, target, 16, 4, flip)
        assert (plan is not None) == in_warp
        assert not plan or plan.crosses_lanes != all(map(set.issubset, wants, has))


@pytest.mark.parametrize("element", [f16, f32])
@pytest.mark.parametrize("shape", [(64, 32, 64), (16, 16, 16), (4, 16, 128), (2, 32, 32, 8)])
@pytest.mark.parametrize("whole_rows", [False, True])
def test_a_warp_holds_the_operands_of_its_results(isa, element, shape, whole_rows):
    *batch, m, k, n = shape
    tiles = [(element, m, k), (element, k, n), (f32, m, n)]
    dot = ops.Dot(*(Value(Type(e, (*batch, rows, columns))) for e, rows, columns in tiles))
    product = Product(dot, isa.matrix_instruction(dot))
    layout = product.preferred(Threads(6, 2), whole_rows)
    assert product.accepts(layout)
    group = 64 if product.instruction else 1
    layouts = (*product.operand_layouts(layout), layout)
    a, b, c = (held(each, v.type.size) for each, v in zip(layouts, dot.operands, strict=True))
    for first in range(0, 256, group):
        left, right, results = (set().union(*x[first : first + group]) for x in (a, b, c))
        places = [(index // (m * n), index // n % m, index % n) for index in results]
        assert left == {(z * m + row) * k + i for z, row, _ in places for i in range(k)}
        assert right == {(z * k + i) * n + column for z, _, column in places for i in range(k)}


def worst_bank(transfer, swizzle):
    """The most different words that one bank serves in one phase."""
    words = defaultdict(set)
    for index in span(transfer.phase):
        start = apply(swizzle, index)
        assert start % transfer.width == 0
        for word in range(start // 4, (start + transfer.width + 3) // 4):
            words[word % 32].add(word)
    return max(map(len, words.values()))


@pytest.mark.parametrize("element_bytes", [1, 2, 4, 8])
def test_swizzles_fill_the_buffer_and_two_visits_meet_no_conflict(element_bytes):
    rng, degrees = random.Random(element_bytes), Counter()
    for _ in range(60):
        size = 1 << rng.randrange(12)
        layouts = [random_layout(rng, size, copies=1) for _ in range(rng.choice([2, 2, 3]))]
        visits = tuple(Visit(x.lanes, tuple(bits(x.registers(size))), MOVES) for x in layouts)
        swizzle = choose_swizzle(size, element_bytes, visits)
        assert sorted(span(swizzle)) == list(range(0, size * element_bytes, element_bytes))
        for visit in visits:
            transfer = plan_transfer(visit, straight_bits(swizzle, element_bytes), element_bytes)
            assert sorted(transfer.inner + transfer.outer) == sorted(visit.registers)
            assert conflicts(transfer, swizzle) == worst_bank(transfer, swizzle)
            degrees[worst_bank(transfer, swizzle)] += len(visits) == 2
    assert +degrees == {1: degrees[1]}


@pytest.mark.parametrize("rows", [16, 128])
@pytest.mark.parametrize("columns", [16, 32, 64, 256])
@pytest.mark.parametrize("transposed", [False, True])
def test_copied_tiles_are_read_as_whole_matrices_without_conflicts(rows, columns, transposed):
    size, down = rows * columns, bits((rows - 1) * columns)
    writer = blocked(THREADS, (rows, columns), 1, 8, least=8)
    copy = Visit(writer.lanes, tuple(bits(writer.registers(size))), copied=(1, 2, 4))
    lanes = (*down[1:3], 1, 2, 4) if transposed else (2, 4, *down[:3])
    read = Visit(lanes, tuple(bit for bit in bits(size - 1) if bit not in lanes), MOVES)
    swizzle = choose_swizzle(size, 2, (copy, read))
    written, loaded = (plan_transfer(v, straight_bits(swizzle, 2), 2) for v in (copy, read))
    assert (written.width, loaded.matrix_move, len(loaded.inner)) == (16, MOVES[transposed], 3)
    assert worst_bank(written, swizzle) == worst_bank(loaded, swizzle) == 1
