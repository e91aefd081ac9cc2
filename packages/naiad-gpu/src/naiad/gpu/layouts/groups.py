"""Layouts for the products that groups of warps compute."""

from __future__ import annotations

from itertools import takewhile

from naiad.gpu.async_ops import GroupDot
from naiad.gpu.engines import GroupProducts
from naiad.gpu.isa import VECTOR_BYTES, Isa, MatrixInstruction
from naiad.gpu.layouts.linear import apply, bits, inverse, log2, union
from naiad.gpu.layouts.moves import to_source
from naiad.gpu.layouts.panels import panel_swizzle
from naiad.gpu.layouts.products import Product
from naiad.gpu.layouts.registers import Layout, Threads
from naiad.gpu.layouts.swizzles import WORD_BYTES, Bits
from naiad.ir import Op, Value, ops

#: Groups share out no fewer columns than this each, so that none starts inside a panel.
_LEAST_SHARE = 64
#: The registers that a thread needs beside those of one instruction's result.
_OTHER_REGISTERS = 30


class GroupProduct(Product):
    """The warps of a group hold consecutive rows, and `b` never enters registers."""

    instruction: MatrixInstruction

    def __init__(
        self, dot: ops.Dot, instruction: MatrixInstruction, unit: GroupProducts, widest: int
    ) -> None:
        super().__init__(dot, instruction)
        self.unit, self.widest = unit, widest
        self.rows = instruction.m * unit.warps
        terms = dot.max_imprecise_terms
        #: How many products may be summed before they join the result, if not all of a loop's.
        self.precise_every = 0
        if unit.is_imprecise(dot.a.element) and terms <= self.k:
            self.precise_every = max(terms // instruction.k, 1) * instruction.k
        self._group = tuple(instruction.m * self.n * bit for bit in bits(unit.warps - 1))

    def accepts(self, layout: Layout) -> bool:
        group, others = layout.warps[: len(self._group)], layout.warps[len(self._group) :]
        too_narrow = union(others) & min(self.n, _LEAST_SHARE) - 1
        return super().accepts(layout) and group == self._group and not too_narrow

    def preferred(self, threads: Threads, whole_rows: bool) -> Layout:
        """Groups that share out rows can use wider instructions, which read `a` less often."""
        rows = bits(self.size - self.rows * self.n)
        columns = bits(self.n - 1)[log2(_LEAST_SHARE) :]
        lanes = self.in_result(self.instruction.result.lanes)
        return threads.spread([*lanes, *self._group, *rows, *columns[::-1]])

    def follow(self, a: Layout) -> None:
        """The inner axis has the order that it has in shared memory."""

    def columns(self, layout: Layout) -> int:
        """How many one instruction computes."""
        own = takewhile(lambda bit: bit not in layout.warps, bits(self.n - 1))
        return min(1 << len(list(own)), self.widest)


def product_for(dot: ops.Dot, isa: Isa, threads: Threads) -> Product:
    """The fastest way to compute a dot."""
    instruction, unit = isa.matrix_instruction(dot), isa.group_products
    if instruction and unit and len(dot.acc.shape) == 2 and unit.takes(dot):
        room = max(isa.registers_among(threads.count) - _OTHER_REGISTERS, 0)
        widest = min(1 << log2(room * isa.warp_size // instruction.m | 1), unit.most_columns)
        product = GroupProduct(dot, instruction, unit, widest)
        is_large = product.m >= product.rows and product.n >= unit.least_columns
        if is_large and 1 << threads.warp_bits >= unit.warps and widest >= _LEAST_SHARE:
            return product
    return Product(dot, instruction)


def is_group_dot(op: Op, isa: Isa, threads: Threads) -> bool:
    return isinstance(op, ops.Dot) and isinstance(product_for(op, isa, threads), GroupProduct)


def group_product(op: GroupDot, isa: Isa, threads: Threads) -> GroupProduct | None:
    """The product for a dot whose layouts are assigned."""
    product = product_for(ops.Dot(op.a, op.b, Value(op.result.type), "tf32"), isa, threads)
    return product if isinstance(product, GroupProduct) else None


def row_axes(unit: GroupProducts, operand: Value, side: int) -> tuple[int, ...]:
    """The axes along which the panels of the left (0) or the right (1) operand may have rows."""
    inner = 1 - side
    return (inner, side) if unit.transposes(operand.element) else (inner,)


def operand_swizzles(unit: GroupProducts, operand: Value, side: int) -> list[Bits]:
    """Those that the tile of which `operand` is a view may have, the plainest first."""
    to_operand = inverse(to_source(operand), operand.type.size)
    axes = row_axes(unit, operand, side)
    swizzles = (panel_swizzle(operand.shape, axis, operand.element.bytes) for axis in axes)
    return [tuple(apply(swizzle, bit) for bit in to_operand) for swizzle in swizzles]


def panel_writer(threads: Threads, swizzle: Bits, element_bytes: int, read: list[int]) -> Layout:
    """A layout that writes panels in vectors, and has words of neighbours along the bits `read`."""
    order = sorted(bits((1 << len(swizzle)) - 1), key=lambda bit: apply(swizzle, bit))
    spare = max(len(order) - log2(threads.count), 0)
    vector, word = (log2(size // element_bytes) for size in (VECTOR_BYTES, WORD_BYTES))
    own = list(dict.fromkeys(order[:vector] + read[:word]))[:spare]
    return threads.spread(bit for bit in order if bit not in own)
