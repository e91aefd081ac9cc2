"""Random matrix products, attention and streaming loops, as people write them.

These go through the frontend, so that they have the forms for which backends use tensor cores,
pipelines and TMA. All numbers are small and whole, so that any order of summation gives the same.
"""

import random
from typing import NamedTuple

import numpy as np

import naiad
import naiad.language as tl
from naiad.frontend import lower
from naiad.ir import Facts, Number
from naiad.ir.types import bf16, f16, f32, f64, i8, i32
from naiad.language.dtypes import dtype_of
from naiad.runtime.signatures import spell

from .cases import Case, Check, View
from .sheet import small_values


class Way(NamedTuple):
    """How a kernel reaches the tiles of one matrix."""

    how: str
    #: Whether memory holds the transpose. The tile's size is that in memory.
    flipped: bool
    rows: int
    columns: int


@naiad.jit
def opened(matrix, WAY: tl.constexpr):
    if WAY.how == "descriptor":
        base, rows, columns, stride = matrix
        return tl.make_tensor_descriptor(
            base, [rows, columns], [stride, 1], [WAY.rows, WAY.columns]
        )
    return matrix


@naiad.jit
def locate(matrix, row, column, WAY: tl.constexpr):
    """The pointers to a tile and their mask, for a position in memory."""
    base, rows, columns, stride = matrix
    i, j = row + tl.arange(0, WAY.rows), column + tl.arange(0, WAY.columns)
    i = i % rows if WAY.how == "wrapped" else i
    inside = (i[:, None] < rows) & (j[None, :] < columns)
    return base + i[:, None] * stride + j[None, :], inside


@naiad.jit
def block_pointer(matrix, row, column, WAY: tl.constexpr):
    base, rows, columns, stride = matrix
    block: tl.constexpr = (WAY.rows, WAY.columns)
    return tl.make_block_ptr(base, (rows, columns), (stride, 1), (row, column), block, (1, 0))


@naiad.jit
def cursor_at(matrix, row, column, WAY: tl.constexpr):
    """What a loop carries from tile to tile: a position, and perhaps pointers."""
    if WAY.flipped:
        row, column = column, row
    pointers = 0
    if WAY.how == "carried":
        pointers = locate(matrix, row, column, WAY)[0]
    return row, column, pointers


@naiad.jit
def moved(matrix, cursor, down, right, WAY: tl.constexpr):
    row, column, pointers = cursor
    if WAY.flipped:
        down, right = right, down
    if WAY.how == "carried":
        pointers += down * matrix[3] + right
    return row + down, column + right, pointers


@naiad.jit
def read(matrix, cursor, WAY: tl.constexpr):
    row, column, carried = cursor
    if WAY.how in ("descriptor", "host descriptor"):
        tile = matrix.load([row, column])
    elif WAY.how == "block pointer":
        tile = tl.load(block_pointer(matrix, row, column, WAY), boundary_check=(0, 1))
    else:
        pointers, inside = locate(matrix, row, column, WAY)
        if WAY.how == "unmasked":
            tile = tl.load(pointers)
        else:
            tile = tl.load(carried if WAY.how == "carried" else pointers, inside, 0.0)
    return tile.T if WAY.flipped else tile


@naiad.jit
def write(matrix, row, column, tile, WAY: tl.constexpr):
    if WAY.flipped:
        row, column, tile = column, row, tile.T
    if WAY.how in ("descriptor", "host descriptor"):
        matrix.store([row, column], tile.to(matrix.dtype))
    elif WAY.how == "block pointer":
        element: tl.constexpr = matrix[0].dtype.element_ty
        tl.store(block_pointer(matrix, row, column, WAY), tile.to(element), boundary_check=(0, 1))
    else:
        pointers, inside = locate(matrix, row, column, WAY)
        if WAY.how == "atomic":
            tl.atomic_add(pointers, tile, inside, sem="relaxed")
        else:
            tl.store(pointers, tile, inside)


class Plan(NamedTuple):
    a: Way
    b: Way
    c: Way
    out: Way
    m: int
    n: int
    k: int
    total: tl.dtype
    precision: str
    #: What a trip does with the tiles of `a` and `b`.
    trip: str
    #: What happens to the total after the loop.
    ending: str
    stages: int | None
    persistent: bool
    flatten: bool
    specialize: bool


@naiad.jit
def compute_tile(a, b, c, out, row, column, depth, P: tl.constexpr):
    at_a, at_b = cursor_at(a, row, 0, P.a), cursor_at(b, 0, column, P.b)
    total = tl.zeros((P.m, P.n), P.total)
    greatest = tl.zeros((P.m,), P.total)
    if P.trip == "attention":
        query, at_c = read(a, at_a, P.a), cursor_at(c, 0, 0, P.c)
    inner_specialize: tl.constexpr = P.specialize and not P.persistent
    for step in tl.range(0, depth, P.k, num_stages=P.stages, warp_specialize=inner_specialize):
        y = read(b, at_b, P.b)
        if P.trip == "attention":
            scores = tl.dot(query, read(c, at_c, P.c), input_precision=P.precision)
            causal = row + tl.arange(0, P.m)[:, None] >= step + tl.arange(0, P.k)[None, :]
            scores = tl.where(causal, scores, 0)
            raised = tl.maximum(greatest, tl.max(scores, 1))
            x = tl.maximum(scores - raised[:, None] + 4, -4).to(y.dtype)
            total *= tl.where(raised > greatest, -1, 1)[:, None]
            greatest, at_c = raised, moved(c, at_c, 0, P.k, P.c)
        else:
            x = read(a, at_a, P.a)
            x = x.to(tl.float32).to(y.dtype) if x.dtype != y.dtype else x
            at_a = moved(a, at_a, 0, P.k, P.a)
        if P.trip == "stream":
            total += tl.sum(x.to(P.total), 1)[:, None] + tl.max(y.to(P.total), 0)[None, :]
        elif P.trip == "scaled":
            total += tl.dot(x, y, input_precision=P.precision) * (step // P.k - 1)
        elif P.trip != "skipping" or step != P.k:
            total = tl.dot(x, y, total, input_precision=P.precision)
        if P.trip == "twice":
            total = tl.dot(x, y, total, input_precision=P.precision)
        at_b = moved(b, at_b, P.k, 0, P.b)
    if P.ending == "bias" and P.trip != "attention":
        total += read(c, cursor_at(c, row, column, P.c), P.c).to(P.total)
    elif P.ending == "rows":
        total -= tl.max(total, 1)[:, None] + greatest[:, None]
    elif P.ending == "columns":
        total += tl.sum(total, 0)[None, :]
    elif P.ending == "halves":
        total = tl.cat(total[P.m // 2 :], -total[: P.m // 2], dim=0)
    write(out, row, column, total, P.out)


@naiad.jit
def product(a, b, c, out, depth, across, tiles, P: tl.constexpr):
    a, b, c, out = opened(a, P.a), opened(b, P.b), opened(c, P.c), opened(out, P.out)
    first = tl.program_id(0)
    if P.persistent:
        count = tl.num_programs(0)
        for tile in tl.range(first, tiles, count, flatten=P.flatten, warp_specialize=P.specialize):
            compute_tile(a, b, c, out, tile // across * P.m, tile % across * P.n, depth, P)
    else:
        compute_tile(a, b, c, out, first // across * P.m, first % across * P.n, depth, P)


class Operands:
    """The arguments of `product`, with their memory."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.signature, self.facts, self.buffers, self.arguments = {}, {}, [], []
        #: One way for all matrices, as most kernels have, or None for a mixture.
        self.style = self.random.choice([None, None, "descriptor", "host descriptor", "carried"])

    def number(self, name, value):
        self.signature[name] = "i32"
        self.arguments.append(value)

    def matrix(self, name, element, shape, tile, ways):
        pick, position = self.random.choice, len(self.signature)
        how = self.style if self.style in ways else pick(ways)
        flipped = self.random.random() < 0.3
        (rows, columns), tile = (shape[::-1], tile[::-1]) if flipped else (shape, tile)
        is_ragged = rows % tile[0] or columns % tile[1]
        if ("descriptor" in how and tile[1] * element.bytes < 16) or (
            how == "unmasked" and is_ragged
        ):
            how = "masked"
        stride = columns + pick([-columns % 16] * 6 + [-columns % 16 + 16, 0, 1])
        start = pick([0] * 8 + [16, 1])
        # The margin shows a store past the last row.
        self.buffers.append(small_values(self.rng, element, (start + rows * stride + 16,), 2))
        self.arguments.append(View(len(self.buffers) - 1, start))
        base = Facts(16 if start % 16 == 0 else 1, alias_group=position)
        spelling = spell(element)
        if how == "host descriptor":
            self.signature[name] = f"tensordesc<{spelling}[{tile[0]}, {tile[1]}]>"
            self.facts[position,] = base
            self.arguments += [rows, columns, stride, 1, False]
        else:
            self.signature[name] = (f"*{spelling}", "i32", "i32", "i32")
            self.facts[position, 0] = base
            for index, value in enumerate((rows, columns, stride), 1):
                self.facts[position, index] = Facts(16 if value % 16 == 0 else 1)
                self.arguments.append(value)
        return Way(how, flipped, *tile)


_BOTH_WAYS = ["masked", "descriptor", "host descriptor", "block pointer"]
_READS = [*_BOTH_WAYS, "carried", "wrapped", "unmasked"]
_FP8 = [Number.f8e4nv, Number.f8e5, Number.f8e4b8, Number.f8e5b16]


def product_case(seed):
    operands = Operands(seed)
    pick = operands.random.choice
    element = pick([f16] * 5 + [bf16, bf16, f32, f32, i8, pick(_FP8), pick(_FP8), f64])
    total = {i8: i32, f64: f64}.get(element, f32)
    m, n = pick([64] * 5 + [16, 32, 128, 24]), pick([16, 16, 32, 32, 64, 8, 40])
    k = pick([16, 32, 32, 32, 64, 24])
    trip = pick(["plain"] * 4 + ["attention"] * 2 + ["scaled", "skipping", "twice", "stream"])
    down, across, trips = pick([1, 1, 2]), pick([1, 1, 2]), pick([1, 2, 3, 4, 5])
    rows, columns, depth = (
        count * size - pick([0, 0, 0, min(16, size // 2), 3])
        for count, size in ((down, m), (across, n), (trips, k))
    )
    stored = pick([total, total, f16]) if total is f32 else total
    if trip == "attention":
        head = pick([16, 32])
        a = operands.matrix("a", element, (rows, head), (m, head), _READS)
    else:
        narrow = pick([element] * 7 + [i8])
        a = operands.matrix("a", narrow, (rows, depth), (m, k), _READS)
    b = operands.matrix("b", element, (depth, columns), (k, n), _READS)
    if trip == "attention":
        c = operands.matrix("c", element, (head, depth), (head, k), _READS)
    else:
        c = operands.matrix("c", stored, (rows, columns), (m, n), _READS)
    writes = _BOTH_WAYS + ["atomic"] * (stored is total)
    out = operands.matrix("out", stored, (rows, columns), (m, n), writes)
    operands.number("depth", pick([depth] * 15 + [0]))
    operands.number("across", across)
    operands.number("tiles", down * across)
    plan = Plan(
        a, b, c, out, m, n, k, dtype_of(total),
        precision=pick(["tf32", "tf32", "ieee", "tf32x3"]),
        trip=trip,
        ending=pick(["none", "none", "bias", "rows", "columns", "halves"]),
        stages=pick([None, None, None, 1, 2, 4]),
        persistent=pick([False, False, True]),
        flatten=pick([False, True]),
        specialize=pick([False, False, True]),
    )  # fmt: skip
    function = lower(product, operands.signature, {(7,): plan}, operands.facts)
    programs = pick([1, 2]) if plan.persistent else down * across
    check = Check("out", len(operands.buffers) - 1, stored, signed_zeros=False)
    return Case(function, (programs,), operands.buffers, operands.arguments, [check])
