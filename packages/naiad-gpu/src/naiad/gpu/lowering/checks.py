"""Checks what lowering relies on, since a user may have edited the scheduled form."""

from __future__ import annotations

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.layouts.groups import group_product
from naiad.gpu.layouts.linear import log2, rank
from naiad.gpu.layouts.moves import MOVES, source_layout
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.layouts.shuffles import plan_shuffle
from naiad.gpu.layouts.visits import product_of
from naiad.ir import Function, Location, Op, Value, ops
from naiad.ir.errors import CompilationError

#: Past this, the vendors' tools take minutes.
MAX_INSTRUCTIONS = 250_000


def check_length(instructions: int, location: Location) -> None:
    if instructions > MAX_INSTRUCTIONS:
        raise CompilationError(
            location,
            f"each thread's code would have more than {MAX_INSTRUCTIONS:,} instructions",
            help="code grows with a thread's share of each tile, and with unrolling: "
            "loop over smaller blocks with `range`, or raise num_warps",
        )


def check_schedule(function: Function, isa: Isa) -> gpu.Program:
    """Give the function's first op, or raise a located error."""
    program = next(iter(function.body.ops), None)
    if type(program) is not gpu.Program:
        raise CompilationError(function.location, "a scheduled function starts with gpu.program")
    threads = Threads(log2(isa.warp_size), log2(program.warps))
    for op in function.body.walk():
        for result in op.results:
            if result.type.shape and not _is_placed(result, threads):
                raise CompilationError(op.location, f"{result.type} has no valid layout")
        if not _agrees(op, isa, threads):
            given = ", ".join(str(value.type) for value in (*op.operands, *op.results))
            raise CompilationError(op.location, f"{op.mnemonic} cannot use the layouts of {given}")
    return program


def _is_placed(value: Value, threads: Threads) -> bool:
    size, layout = value.type.size, value.type.layout
    if layout is None:
        buffer = gpu.buffer_of(value)
        return buffer is not None and rank(buffer.swizzle) == len(buffer.swizzle) == log2(size)
    bases = [base for group in layout for base in group if base]
    distinct_bits = len(set(bases)) == len(bases) and all(b.bit_count() == 1 for b in bases)
    fits = size.bit_count() == 1 and all(0 < base < size for base in bases)
    return tuple(map(len, layout)) == threads and distinct_bits and fits


def _agrees(op: Op, isa: Isa, threads: Threads) -> bool:
    def layouts(*values: Value) -> set[object]:
        return {value.type.layout for value in values if value.type.layout}

    if isinstance(op, async_ops.GroupDot):
        group, result = group_product(op, isa, threads), threads.layout_of(op.result)
        if not group or not group.accepts(result) or layouts(*filter(None, [op.acc])) - {result}:
            return False
        return layouts(op.a) <= {group.operand_layouts(result)[0]}
    if isinstance(op, async_ops.GroupWait):
        return all(len(layouts(*pair)) == 1 for pair in zip(op.values, op.results, strict=True))
    if isinstance(op, async_ops.Boxed | async_ops.Channel) and not isa.bulk_copies:
        return False
    if isinstance(op, ops.Dot):
        product, result = product_of(op, isa), threads.layout_of(op.result)
        pairs = zip((op.a, op.b, op.acc), (*product.operand_layouts(result), result), strict=True)
        overlaps = product.instruction or not op.regions
        return (
            bool(overlaps)
            and product.accepts(result)
            and all(layouts(v) <= {wanted} for v, wanted in pairs)
        )
    if isinstance(op, gpu.Exchange):
        source, target = threads.layout_of(op.source), threads.layout_of(op.result)
        return plan_shuffle(source, target, op.source.type.size, 4, op.flip) is not None
    if isinstance(op, MOVES):
        return layouts(*op.operands) <= {source_layout(op, threads.layout_of(op.result))}
    if isinstance(op, ops.If):
        columns = zip(op.results, op.then.yields, op.otherwise.yields, strict=True)
        return all(len(layouts(*column)) <= 1 for column in columns)
    if isinstance(op, ops.For | ops.While):
        rows = zip(op.results, op.inits, op.carried, op.body.yields, strict=True)
        return all(len(layouts(*row)) <= 1 for row in rows)
    return len(layouts(*op.operands, *(() if type(op) is gpu.Fold else op.results))) <= 1
