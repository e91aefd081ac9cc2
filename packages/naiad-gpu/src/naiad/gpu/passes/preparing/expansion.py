"""Spells out ops in terms of simpler ones, so that each needs only one lowering.

Afterwards there is no sort or assumption, a map takes one element at a time, a gather stays inside
its source, a print has one value, a dot has the types that its instruction takes, and loops that
ask for it are unrolled.
"""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.gpu.passes.loops import unroll
from naiad.gpu.passes.preparing.dots import expand_dot
from naiad.gpu.passes.preparing.sorting import expand_sort
from naiad.ir import Builder, Function, Op, Value, ops
from naiad.ir.addresses import uniform_scalar
from naiad.ir.idioms import UNSIGNED, against, along, like, reduced
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i32, u32, u64


def expand(function: Function, isa: Isa) -> None:
    def rule(op: Op, b: Builder) -> Value | list[Value] | None:
        match op:
            case ops.Assume():
                return []
            case ops.Dot():
                return expand_dot(b, op, isa)
            case ops.For(unroll=int(factor)) if factor > 1:
                return list(unroll(b, op, factor))
            case ops.Sort():
                return expand_sort(b, op)
            case ops.Gather() if _picks_one_position(op):
                return _reduced_gather(b, op)
            case ops.Gather():
                return _bounded_gather(b, op)
            case ops.Map() if op.pack > 1:
                return _unpacked_map(b, op)
            case ops.Print() if op.values:
                for position, value in enumerate(op.values):
                    operand = position if len(op.values) > 1 else None
                    b.append(gpu.Print(op.prefix, value, value.shape, op.hex, operand))
                return []
        return None

    rewrite(function.body, rule)


def _picks_one_position(op: ops.Gather) -> bool:
    is_single = op.indices.shape[op.axis] == 1 and uniform_scalar(op.indices) is not None
    return is_single and op.indices.element is i32 and not op.source.element.is_pointer


def _reduced_gather(b: Builder, op: ops.Gather) -> Value:
    """Combine the bits of `x[i]` with zeros, so that the tile need not fit in shared memory."""
    shape, element = op.source.shape, op.source.element
    words = (
        b.emit(ops.Bitcast(op.source, UNSIGNED[element.bits])) if element.is_float else op.source
    )
    index = uniform_scalar(op.indices)
    assert index is not None
    line = b.compare("eq", b.emit(ops.Iota(shape[op.axis])), b.broadcast(index, (shape[op.axis],)))
    kept = b.select(along(b, line, shape, op.axis), words, like(b, words, 0))
    picked = b.reshape(reduced(b, "or", kept, op.axis), op.result.shape)
    return b.emit(ops.Bitcast(picked, element)) if element.is_float else picked


def _bounded_gather(b: Builder, op: ops.Gather) -> Value:
    indices = b.cast(op.indices, u64 if op.indices.element.bits == 64 else u32)
    inside = against(b, "lt", indices, op.source.shape[op.axis])
    safe = b.cast(b.select(inside, indices, like(b, indices, 0)), i32)
    picked = b.emit(ops.Gather(op.source, safe, op.axis))
    return b.select(inside, picked, like(b, picked, 0))


def _unpacked_map(b: Builder, op: ops.Map) -> list[Value]:
    """Make a source of each position in a pack."""
    shape, pack = op.sources[0].shape, op.pack
    rows = [b.reshape(source, (source.type.size // pack, pack)) for source in op.sources]
    columns = tuple(b.emit(ops.Slice(tile, 1, k, 1)) for tile in rows for k in range(pack))
    results = b.append(ops.Map(columns, op.body))

    def joined(parts: tuple[Value, ...]) -> Value:
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        return b.emit(ops.Concat(joined(parts[:half]), joined(parts[half:]), 1))

    return [b.reshape(joined(results[k : k + pack]), shape) for k in range(0, len(results), pack)]
