"""The ways in which ops read and write shared memory, for choosing swizzles and for lowering."""

from __future__ import annotations

from collections.abc import Iterator

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.coalescing import vector_bits
from naiad.gpu.layouts.linear import bits
from naiad.gpu.layouts.products import Product
from naiad.gpu.layouts.registers import Layout, Threads
from naiad.gpu.layouts.swizzles import Visit
from naiad.ir import Op, Value, ops


def reading(isa: Isa, layout: Layout, registers: tuple[int, ...]) -> Visit:
    return Visit(layout.lanes, registers, isa.matrix_loads, None, isa.column_load, isa.line_bytes)


def writing(isa: Isa, layout: Layout, registers: tuple[int, ...]) -> Visit:
    """Only owners write, and a matrix store cannot leave threads out."""
    moves = () if layout.copies else isa.matrix_stores
    return Visit(layout.lanes, registers, moves, line_bytes=isa.line_bytes)


def copying(copy: gpu.Copy, layout: Layout) -> Visit:
    registers = all_registers(copy.pointer, layout)
    return Visit(layout.lanes, registers, copied=tuple(vector_bits(copy, layout)))


def all_registers(value: Value, layout: Layout) -> tuple[int, ...]:
    return tuple(bits(layout.registers(value.type.size)))


def product_of(dot: ops.Dot, isa: Isa) -> Product:
    """The product for a dot whose layouts are assigned."""
    product = Product(dot, isa.matrix_instruction(dot))
    if dot.a.type.layout:
        product.follow(Layout(*dot.a.type.layout))
    return product


def visits_of(op: Op, isa: Isa, threads: Threads) -> Iterator[tuple[Value, Visit]]:
    """Each view that `op` visits, and how, in bits of the view's index."""
    if isinstance(op, gpu.Read):
        layout = threads.layout_of(op.result)
        yield op.view, reading(isa, layout, all_registers(op.view, layout))
    elif isinstance(op, gpu.Write):
        layout = threads.layout_of(op.value)
        yield op.view, writing(isa, layout, all_registers(op.view, layout))
    elif isinstance(op, gpu.Copy):
        yield op.view, copying(op, threads.layout_of(op.pointer))
    elif isinstance(op, ops.Dot):
        product, result = product_of(op, isa), threads.layout_of(op.result)
        parts = zip(product.operand_layouts(result), product.step_registers(result), strict=True)
        for operand, (layout, registers) in zip((op.a, op.b), parts, strict=True):
            if gpu.buffer_of(operand):
                steps = product.k >> len(product.step)
                yield operand, reading(isa, layout, registers)._replace(times=max(steps, 1))
