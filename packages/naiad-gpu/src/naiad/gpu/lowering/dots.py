"""Matrix products, one step along the inner axis at a time.

An operand in shared memory is read step by step too, so only a step of it takes registers.
"""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Regs
from naiad.gpu.layouts.linear import apply, span, union
from naiad.gpu.layouts.visits import product_of
from naiad.gpu.lowering import shared
from naiad.gpu.lowering.thread import Thread, Tile, View, lowers
from naiad.ir import ops
from naiad.llvm.arithmetic import binary, multiply_add
from naiad.llvm.emitter import Reg, const

#: With more scalar products than this, a thread loops over the steps.
_MOST_UNROLLED = 1024


@lowers(ops.Dot, gpu.OverlappedDot)
def _dot(t: Thread, op: ops.Dot) -> Tile:
    steps = _Steps(t, op)
    product, total = steps.product, dict(t.tiles[op.acc])
    depths = product.depths[len(product.step) :]
    views = [t.views.get(op.a), t.views.get(op.b)]
    if product.instruction or not all(views) or len(total) * product.k <= _MOST_UNROLLED:
        for depth in span(depths):
            steps.add(total, views, depth)
        return total

    def trip(values: list[Reg]) -> tuple[Reg, Regs]:
        t.isa.keep_rolled(t.e)
        count, sums = values[0], dict(zip(total, values[1:], strict=True))
        moved: list[View | None] = []
        for view, stride in zip(filter(None, views), (1, product.n), strict=True):
            bases = [apply(view.swizzle, depth * stride) for depth in depths]
            moved.append(view._replace(shift=t.linear(bases, count), shift_bits=union(bases)))
        steps.add(sums, moved, 0)
        count = t.e.binary("add", count, 1)
        return t.e.compare("ult", count, 1 << len(depths)), [count, *sums.values()]

    return dict(zip(total, t.e.repeat([const(0, "i32"), *total.values()], trip)[1:], strict=True))


class _Steps:
    def __init__(self, t: Thread, op: ops.Dot) -> None:
        self.t, self.op = t, op
        self.product = product = product_of(op, t.isa)
        self.layouts = product.operand_layouts(t.layout(op.result))
        self.registers = product.step_registers(t.layout(op.result))
        a_keys, b_keys = map(span, product.fragments())
        #: For each instruction, the keys of its result and of its two operands.
        self.instructions = [
            (
                [corner | key for key in span(product.own)],
                [apply(product.to_a, corner) | key for key in a_keys],
                [apply(product.to_b, corner) | key for key in b_keys],
            )
            for corner in t.registers(op.result, ~union(product.own))
        ]

    def add(self, total: Tile, views: list[View | None], depth: int) -> None:
        """Add the products of the step that starts at `depth`."""
        t, instruction = self.t, self.product.instruction
        a, b = self.operand(0, views[0], depth), self.operand(1, views[1], depth * self.product.n)
        if isinstance(self.op, gpu.OverlappedDot) and not depth:
            t.run(self.op.meanwhile)
        for keys, a_keys, b_keys in self.instructions:
            left, right = [a[key] for key in a_keys], [b[key] for key in b_keys]
            sums: Regs = [total[key] for key in keys]
            if instruction:
                sums = t.isa.multiply(t.e, instruction, left, right, sums)
            else:
                sums = [self.scalar_products(left, right, sums[0])]
            total.update(zip(keys, sums, strict=True))

    def operand(self, side: int, view: View | None, start: int) -> Tile:
        value, registers = (self.op.a, self.op.b)[side], self.registers[side]
        if view:
            return shared.read(self.t, view, value.element, self.layouts[side], registers, start)
        return {key: self.t.tiles[value][start | key] for key in span(registers)}

    def scalar_products(self, left: Regs, right: Regs, total: Reg) -> Reg:
        e, element, features = self.t.e, self.op.acc.element, self.t.isa.features
        for x, y in zip(left, right, strict=True):
            if element.is_float:
                total = multiply_add(e, element, x, y, total, features)
            else:
                term = binary(e, "mul", element, x, y, features)
                total = binary(e, "add", element, total, term, features)
        return total
