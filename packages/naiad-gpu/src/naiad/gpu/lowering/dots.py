"""Matrix products, one step along the inner axis at a time.

An operand in shared memory is read step by step too, so only a step of it takes registers.
"""

from __future__ import annotations

from naiad.gpu.layouts.linear import apply, span, union
from naiad.gpu.layouts.registers import Layout
from naiad.gpu.layouts.visits import product_of
from naiad.gpu.lowering import shared
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.ir import Value, ops
from naiad.llvm.arithmetic import binary, multiply_add


@lowers(ops.Dot)
def _dot(t: Thread, op: ops.Dot) -> Tile:
    product, layout = product_of(op, t.isa), t.layout(op.result)
    instruction, element, features = product.instruction, op.acc.element, t.isa.features
    a_layout, b_layout = product.operand_layouts(layout)
    a_registers, b_registers = product.step_registers(layout)
    a_keys, b_keys = map(span, product.fragments())
    keys = span(product.own)
    corners = [
        (corner, apply(product.to_a, corner), apply(product.to_b, corner))
        for corner in t.registers(op.result, ~union(product.own))
    ]
    total = dict(t.tiles[op.acc])
    for depth in span(product.depths[len(product.step) :]):
        a = _step(t, op.a, a_layout, a_registers, depth)
        b = _step(t, op.b, b_layout, b_registers, depth * product.n)
        for corner, row, column in corners:
            left, right = [a[row | key] for key in a_keys], [b[column | key] for key in b_keys]
            if instruction:
                acc = [total[corner | key] for key in keys]
                sums = t.isa.multiply(t.e, instruction, left, right, acc)
                total.update(zip([corner | key for key in keys], sums, strict=True))
                continue
            for x, y in zip(left, right, strict=True):
                if element.is_float:
                    total[corner] = multiply_add(t.e, element, x, y, total[corner], features)
                else:
                    term = binary(t.e, "mul", element, x, y, features)
                    total[corner] = binary(t.e, "add", element, total[corner], term, features)
    return total


def _step(t: Thread, value: Value, layout: Layout, registers: tuple[int, ...], start: int) -> Tile:
    if value in t.views:
        return shared.read(t, value, layout, registers, start)
    tile = t.tiles[value]
    return {key: tile[start | key] for key in span(registers)}
