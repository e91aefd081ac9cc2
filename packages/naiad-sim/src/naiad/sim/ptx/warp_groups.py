"""`wgmma` and `setmaxnreg`, the instructions of four warps together.

Each warp has 16 of a product's 64 rows. It holds A as for `mma.sync`, and the accumulator as a row
of `mma.sync`'s tiles.
"""

from __future__ import annotations

from functools import cache

from naiad.sim._engine import MatrixProduct
from naiad.sim.code import ZERO, form
from naiad.sim.errors import Invalid
from naiad.sim.ptx.matrices import accumulator_place, input_place, register_count
from naiad.sim.ptx.statement import Statement, constant, decodes, width
from naiad.sim.ptx.syntax import Group
from naiad.sim.ptx.translator import Translator

_ROWS = 16
_DEPTH_BITS = 256
#: The descriptors and the accumulator's scale come before the registers of A.
_FIRST_A = 3

#: The types that A and B may mix, and the types of the accumulator.
_FAMILIES = [
    (("f16",), ("f16", "f32")),
    (("bf16",), ("f32",)),
    (("tf32",), ("f32",)),
    (("e4m3", "e5m2"), ("f16", "f32")),
    (("s8", "u8"), ("s32",)),
]
_TYPES = [*dict.fromkeys(each for inputs, sums in _FAMILIES for each in (*inputs, *sums))]


@cache
def _product(columns: int, d: str, a: str, b: str, a_in_registers: bool) -> MatrixProduct:
    depth, tile = _DEPTH_BITS // width(a), register_count(_ROWS * 8, d)
    rows_of_a = range(_ROWS if a_in_registers else 0)
    first_c = _FIRST_A + register_count(len(rows_of_a) * depth, a)

    def sums(first: int) -> list[tuple[int, int, int]]:
        return [
            accumulator_place(row, column % 8, d, first + column // 8 * tile)
            for row in range(_ROWS)
            for column in range(columns)
        ]

    inputs = [input_place(row, k, _ROWS, a, _FIRST_A) for row in rows_of_a for k in range(depth)]
    return MatrixProduct((_ROWS, columns, depth), a, b, inputs, [], sums(first_c), sums(0))


@cache
def _shapes(a: str) -> dict[str, int]:
    columns = [n for n in range(8, 257, 8) if a not in ("s8", "u8") or n <= 32 or n % 16 == 0]
    return {f"m64n{n}k{_DEPTH_BITS // width(a)}": n for n in columns}


@decodes("wgmma")
def warp_group_product(t: Translator, s: Statement) -> None:
    action = s.need(("mma_async", "fence", "commit_group", "wait_group"))
    for modifier in ("sync", "aligned"):
        s.need((modifier,))
    if action == "mma_async":
        _start_product(t, s)
    elif action == "wait_group":
        pending = constant(s.expect(1)[0], range(2**31), "the number of groups")
        t.emit(form("wait_products"), immediate=pending, members=t.whole_warp)
    else:
        s.expect(0)
        t.emit(form(f"{action.removesuffix('_group')}_products"), members=t.whole_warp)


def _start_product(t: Translator, s: Statement) -> None:
    d, a, b = (s.type(_TYPES) for _ in range(3))
    if not any(a in inputs and b in inputs and d in sums for inputs, sums in _FAMILIES):
        raise Invalid(f"`wgmma` cannot compute {d} = {a} * {b}")
    columns = _shapes(a)[s.need(_shapes(a))]
    in_registers = len(s.operands) > 1 and isinstance(s.operands[1], Group)
    scales = 0 if d == "s32" else 2
    transposes = 2 - in_registers if width(a) == 16 else 0
    sums, left, right, accumulates, *options = s.expect(4 + scales + transposes)
    signs = [constant(each, (1, -1), "a scale") for each in options[:scales]]
    flags = [constant(each, (0, 1), "a transpose flag") for each in options[scales:]]
    transposes_a, transposes_b = [0, 0, *flags][-2:]
    results = t.results(sums, register_count(_ROWS * columns, d))
    sources = [
        ZERO if in_registers else t.source(left, "u64"),
        t.source(right, "u64"),
        t.source(accumulates, "u1"),
        *(t.sources(left, 4, "u32") if in_registers else ()),
        *results,
    ]
    product, finite = _product(columns, d, a, b, in_registers), d == "s32" and s.flag("satfinite")
    t.emit(
        form("start_product", d, product=product, finite=finite),
        results,
        sources,
        transposes_a | transposes_b << 1 | (signs.count(-1) % 2) << 2,
        t.whole_warp,
    )


@decodes("setmaxnreg")
def set_registers(t: Translator, s: Statement) -> None:
    grows = s.need(("inc", "dec")) == "inc"
    for modifier in ("sync", "aligned", "u32"):
        s.need((modifier,))
    count = constant(s.expect(1)[0], range(24, 257, 8), "the number of registers")
    sources = t.constant(count), t.constant(t.directives.get("maxnreg", [0])[0])
    t.emit(form("set_registers"), (), sources, grows, t.whole_warp)
