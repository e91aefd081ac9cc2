"""`mma.sync` and the matrix moves, with the fragment layouts that the PTX ISA gives.

All of them deal a matrix out in tiles of 8 rows. The four lanes of a group hold one row of a tile,
each a run of adjacent elements that fills one register. B is dealt as its transpose is. An
accumulator has two elements in each lane of a tile, whatever their size.
"""

from __future__ import annotations

from functools import cache

from naiad.sim._engine import MatrixProduct
from naiad.sim.code import Place, form
from naiad.sim.errors import Invalid
from naiad.sim.ptx.statement import Statement, decodes, width
from naiad.sim.ptx.translator import SHARED, WARP_SIZE, Translator
from naiad.sim.ptx.warps import exchange

#: The types that A and B may mix, the types of the accumulator, and the shapes as (M, K).
_FAMILIES = [
    (("f16",), ("f16", "f32"), [(16, 8), (16, 16)]),
    (("bf16",), ("f32",), [(16, 8), (16, 16)]),
    (("tf32",), ("f32",), [(16, 4), (16, 8)]),
    (("e4m3", "e5m2"), ("f16", "f32"), [(16, 32)]),
    (("s8", "u8"), ("s32",), [(8, 16), (16, 16), (16, 32)]),
    (("f64",), ("f64",), [(8, 4), (16, 4), (16, 8), (16, 16)]),
]
_TYPES = [*dict.fromkeys(each for inputs, sums, _ in _FAMILIES for each in (*inputs, *sums))]
_COLUMNS = 8


def _in_register(type: str) -> int:
    return max(32 // width(type), 1)


def register_count(elements: int, type: str) -> int:
    return elements // WARP_SIZE // _in_register(type)


def input_place(row: int, step: int, rows: int, type: str, first: int) -> Place:
    """Tiles fill the registers down the rows first, then along the inner dimension."""
    run, element = divmod(step, _in_register(type))
    return row % 8 * 4 + run % 4, first + run // 4 * (rows // 8) + row // 8, element * width(type)


def accumulator_place(row: int, column: int, type: str, first: int) -> Place:
    register, element = divmod(row // 8 * 2 + column % 2, _in_register(type))
    return row % 8 * 4 + column // 2, first + register, element * width(type)


@cache
def _product(rows: int, depth: int, d: str, a: str, b: str, c: str) -> MatrixProduct:
    first_b = register_count(rows * depth, a)
    first_c = first_b + register_count(depth * _COLUMNS, b)
    cells = [(row, column) for row in range(rows) for column in range(_COLUMNS)]
    return MatrixProduct(
        (rows, _COLUMNS, depth),
        a,
        b,
        [input_place(row, k, rows, a, 0) for row in range(rows) for k in range(depth)],
        [input_place(n, k, _COLUMNS, b, first_b) for k in range(depth) for n in range(_COLUMNS)],
        [accumulator_place(row, column, c, first_c) for row, column in cells],
        [accumulator_place(row, column, d, 0) for row, column in cells],
    )


@decodes("mma")
def multiply(t: Translator, s: Statement) -> None:
    for modifier in ("sync", "aligned"):
        s.need((modifier,))
    if (s.take(("row", "col")), s.take(("row", "col"))) != ("row", "col"):
        raise Invalid("the simulator knows only the `.row.col` forms of `mma`")
    d, a, b, c = (s.type(_TYPES) for _ in range(4))
    shapes = {
        f"m{rows}n{_COLUMNS}k{depth}": (rows, depth)
        for inputs, sums, sizes in _FAMILIES
        if a in inputs and b in inputs and c in sums and d in sums
        for rows, depth in sizes
    }
    if not shapes:
        raise Invalid(f"`mma` cannot compute {d} = {a} * {b} + {c}")
    rows, depth = shapes[s.need(shapes)]
    if d == "f64":
        s.flag("rn")
    operands = s.expect(4)
    sources = [
        *t.sources(operands[1], register_count(rows * depth, a), a),
        *t.sources(operands[2], register_count(depth * _COLUMNS, b), b),
        *t.sources(operands[3], register_count(rows * _COLUMNS, c), c),
    ]
    product, finite = _product(rows, depth, d, a, b, c), d == "s32" and s.flag("satfinite")
    t.emit(
        form("matrix_product", d, source_type=c, product=product, finite=finite),
        t.results(operands[0], register_count(rows * _COLUMNS, d)),
        sources,
        members=t.whole_warp,
    )


@cache
def _tiles(count: int, transposed: bool) -> tuple[Place, ...]:
    cells = [(row, column) for row in range(8) for column in range(8)]
    return tuple(
        input_place(*(cell[::-1] if transposed else cell), 8, "u16", tile)
        for tile in range(count)
        for cell in cells
    )


def _take_shape(s: Statement) -> None:
    for modifier in ("sync", "aligned", "m8n8", "b16"):
        s.need((modifier,))


@decodes("ldmatrix", "stmatrix")
def move_through_shared(t: Translator, s: Statement) -> None:
    _take_shape(s)
    count = int(s.need(("x1", "x2", "x4"))[1])
    placement = _tiles(count, s.flag("trans"))
    loads = s.name == "ldmatrix"
    values, address = s.expect(2) if loads else reversed(s.expect(2))
    space, base, offset = t.address(address, "shared" if s.take(SHARED) else "generic")
    t.emit(
        form("load_matrix" if loads else "store_matrix", "u32", space=space, placement=placement),
        t.results(values, count) if loads else (),
        (base,) if loads else (base, *t.sources(values, count, "u32")),
        offset,
        members=t.whole_warp,
    )


@decodes("movmatrix")
def transpose(t: Translator, s: Statement) -> None:
    _take_shape(s)
    s.need(("trans",))
    result, source = s.expect(2)
    lane, (one, two, three, four) = t.preset("lane"), map(t.constant, (1, 2, 3, 4))
    # The lane with row g and columns 2t and 2t + 1 needs column g of rows 2t and 2t + 1.
    column_pair = t.compute("shift_right", "u32", lane, three)
    even = t.compute("insert_field", "u32", lane, column_pair, three, two)
    rows = [
        exchange(t, "read_lane", "u32", t.whole_warp, t.source(source), holder)
        for holder in (even, t.compute("add", "u32", even, four))
    ]
    odd_column = t.compute("extract_field", "u32", lane, two, one)
    selector = t.compute("select", "u32", t.constant(0x7632), t.constant(0x5410), odd_column)
    t.compute("permute_bytes", "u32", *rows, selector, into=t.result(result))
