"""Passes that change nothing, and tell `naiad explain` what the others chose and why."""

from __future__ import annotations

import math

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.isa import VECTOR_BYTES, Isa
from naiad.gpu.layouts.coalescing import vector_bits
from naiad.gpu.layouts.groups import group_product, is_group_dot
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.preparing.padding import padded
from naiad.gpu.passes.rings import run_ahead
from naiad.ir import Function, Location, Op, Type, Value, ops
from naiad.ir.addresses import Patterns
from naiad.ir.origins import pointer_origins
from naiad.ir.queries import ops_in_loops
from naiad.ir.remarks import describe, remark
from naiad.ir.types import f32


def _bare(value: Value) -> Type:
    return Type(value.element, value.shape)


def explain_padding(function: Function) -> None:
    for op in function.body.walk():
        if isinstance(op, ops.Access | ops.Dot | ops.Combining | ops.Sort):
            for shape in dict.fromkeys(value.shape for value in op.operands):
                if shape != padded(shape):
                    share = math.prod(shape) / math.prod(padded(shape))
                    describe(
                        op, f"{list(shape)} is padded to {list(padded(shape))}: {share:.0%} is used"
                    )


def explain_misses(function: Function, isa: Isa, threads: Threads, num_stages: int) -> None:
    """This runs just before `pipeline`, and asks what that pass will ask."""
    patterns = Patterns(function)
    for op in function.body.walk():
        if isinstance(op, gpu.Load | gpu.Store) and (reason := _why_narrow(op, patterns)):
            remark(op, f"fewer than {VECTOR_BYTES} bytes at a time: {reason}")
        elif isinstance(op, ops.Dot):
            _explain_dot(op, isa, threads)
        elif isinstance(op, ops.For):
            _explain_loop(function, op, isa, threads, num_stages)
        elif isinstance(op, ops.While) and _fetches_for_dots(op):
            remark(op, "no pipeline: the loop is a `while`, or has `break` or `return`")


def _why_narrow(op: gpu.Spread, patterns: Patterns) -> str:
    shape = op.pointer.shape
    if not shape or op.vector >= min(VECTOR_BYTES // op.element_bytes, shape[op.axis]):
        return ""
    if op.contiguous <= op.vector:
        return "the addresses are not known to be consecutive along any axis"
    if op.mask and patterns[op.mask].axes[op.axis].constant <= op.vector:
        return "the mask may change inside a vector, as where its bound is no multiple of 16"
    return "a pointer or a stride is not known to be a multiple of 16"


def _explain_dot(dot: ops.Dot, isa: Isa, threads: Threads) -> None:
    def exists(depth: int, precision: ops.Precision) -> bool:
        a, b = (Value(Type(each.element, (depth, depth))) for each in (dot.a, dot.b))
        acc = Value(Type(dot.acc.element, (depth, depth)))
        return isa.matrix_instruction(ops.Dot(a, b, acc, precision)) is not None

    unit = isa.group_products
    if not isa.matrix_instruction(dot):
        reason = f"this chip has none for {dot.a.element}"
        if exists(256, dot.precision):
            reason = "the matrices are too small"
        elif dot.a.element is f32 and exists(256, "tf32"):
            reason = 'f32 needs input_precision="tf32" or a split precision, and a larger K'
        remark(dot, f"no matrix instruction: {reason}")
    elif unit and unit.takes(dot) and not is_group_dot(dot, isa, threads):
        rows = unit.warps * 16
        needs = f"{unit.warps} warps, {rows} rows, {unit.least_columns} columns and no batch"
        remark(dot, f"no warp-group instruction: it needs at least {needs}")


def _fetches_for_dots(loop: ops.For | ops.While) -> list[Op]:
    """Those that are not in an inner loop."""
    feeding = run_ahead.feeding_dots(loop.body) - ops_in_loops(loop.body)
    return [
        op
        for op in loop.body.walk()
        if op in feeding and isinstance(op, run_ahead.Fetch) and op.results[0].shape
    ]


def _explain_loop(
    function: Function, loop: ops.For, isa: Isa, threads: Threads, num_stages: int
) -> None:
    loads = _fetches_for_dots(loop)
    if not loads:
        return
    if run_ahead.stages_of(loop, num_stages) <= 1:
        is_outer = loop.num_stages is None and num_stages > 1
        reason = "an outer loop needs tl.range(num_stages=...)" if is_outer else "num_stages is 1"
        remark(loop, f"no pipeline: {reason}")
        return
    is_steady = run_ahead.steadiness(function, loop, pointer_origins(function))
    fetched = run_ahead.fetchable(loop, is_steady, isa)
    for load in loads:
        if load in fetched:
            continue
        if load not in loop.body.ops:
            reason = "the load is inside a branch"
        elif not is_steady(load):
            reason = "the loop may write what this reads, or waits for other programs"
        elif type(load) is gpu.Load and not run_ahead.can_copy(load, isa):
            reason = (
                f"it needs aligned runs of {isa.least_copy_bytes} bytes, and must not be volatile"
            )
        else:
            reason = "its addresses depend on what the loop computes"
        remark(load, f"no pipeline: {reason}")
    if isa.bulk_copies and isa.bulk_copies.takes_pointers:
        for load in run_ahead.loads_of_group_dots(loop, isa, threads):
            if type(load) is gpu.Load:
                remark(load, f"no bulk copy: {_why_no_box(load)}")


def _why_no_box(load: gpu.Load) -> str:
    if load.vector * load.element_bytes < VECTOR_BYTES:
        return "its rows are not known to be aligned"
    if load.other:
        return "`other` is not zero"
    return "it is no plain block of an argument, as with `%`, `//` or loaded indices"


def explain_schedule(function: Function, isa: Isa, threads: Threads) -> None:
    # A guarded access also has a rare path, which is narrower.
    widest: dict[Location, tuple[int, gpu.Spread]] = {}
    for op in function.body.walk():
        if isinstance(op, gpu.Spread) and op.pointer.shape:
            count = 1 << len(vector_bits(op, threads.layout_of(op.pointer)))
            if op.location not in widest or count > widest[op.location][0]:
                widest[op.location] = count, op
    chosen = {op: count for count, op in widest.values()}
    for op in function.body.walk():
        if op in chosen:
            assert isinstance(op, gpu.Spread)
            _describe_access(op, chosen[op])
            if chosen[op] < min(op.vector, op.pointer.type.size // threads.count):
                reason = "it shares the layout of other tiles, which saves a conversion"
                remark(op, f"no vectors of {op.vector}: {reason}")
        elif text := _description(op, isa, threads):
            describe(op, text)


def _ring(view: Value) -> str:
    buffer = gpu.buffer_of(view)
    assert buffer
    return f"a ring of {buffer.slots} x {buffer.slot_bytes} bytes"


def _describe_access(op: gpu.Spread, count: int) -> None:
    tile = Type(op.accessed_type().element, op.pointer.shape)
    width = f"vectors of {count} ({count * op.element_bytes} bytes)"
    if isinstance(op, gpu.Copy):
        describe(op, f"load {tile}: {width}, pipelined through {_ring(op.view)}")
    else:
        describe(op, f"{op.mnemonic.removeprefix('gpu.')} {tile}: {width}")


def _description(op: Op, isa: Isa, threads: Threads) -> str:
    match op:
        case async_ops.BulkLoad():
            return f"load {_bare(op.view)}: a bulk copy into {_ring(op.view)}"
        case async_ops.BulkStore():
            return f"store {_bare(op.view)}: a bulk copy from shared memory"
        case async_ops.GroupDot() if product := group_product(op, isa, threads):
            columns = product.columns(threads.layout_of(op.result))
            left = "shared memory" if gpu.buffer_of(op.a) else "registers"
            shape = f"m{product.rows}n{columns}k{product.instruction.k}"
            return f"dot {_sizes(op)}: {product.unit.name}.{shape}, with the left operand in {left}"
        case ops.Dot():
            instruction = isa.matrix_instruction(op)
            name = instruction.name.partition(" ")[0] if instruction else "scalar multiply-adds"
            return f"dot {_sizes(op)}: {name}"
        case gpu.Write() if type(op.view.producer) is gpu.Acquire:
            return f"pipelined through registers and {_ring(op.view)}"
        case gpu.Write():
            return f"layout conversion: {_bare(op.value)} passes through shared memory"
        case gpu.Exchange():
            return f"layout conversion: {_bare(op.source)} moves within each warp"
        case gpu.Fold():
            return f"reduce {_bare(op.sources[0])}: in registers and by shuffles"
        case gpu.Scan():
            across = ", and across warps through shared memory" * bool(op.scratch)
            return f"scan {_bare(op.sources[0])}: in registers and by shuffles{across}"
        case async_ops.Roles():
            return "warp specialisation: extra warps start the bulk copies"
        case ops.Barrier():
            return "a barrier"
    return ""


def _sizes(dot: ops.Dot | async_ops.GroupDot) -> str:
    return " x ".join(map(str, (*dot.result.shape, dot.a.shape[-1])))
