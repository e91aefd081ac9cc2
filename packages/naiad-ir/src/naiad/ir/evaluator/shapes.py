"""The ops that make tiles or move their elements."""

import numpy as np

from naiad.ir import ops
from naiad.ir.evaluator.program import Program, meaning
from naiad.ir.formats import Array


@meaning(ops.Iota)
def _iota(op: ops.Iota, program: Program) -> Array:
    return np.arange(op.size, dtype=np.int32)


@meaning(ops.Broadcast)
def _broadcast(op: ops.Broadcast, program: Program) -> Array:
    return np.broadcast_to(program[op.source], op.shape)


@meaning(ops.Reshape)
def _reshape(op: ops.Reshape, program: Program) -> Array:
    return program[op.source].reshape(op.shape)


@meaning(ops.Transpose)
def _transpose(op: ops.Transpose, program: Program) -> Array:
    return program[op.source].transpose(op.order)


@meaning(ops.Concat)
def _concat(op: ops.Concat, program: Program) -> Array:
    return np.concatenate([program[op.first], program[op.second]], op.axis)


@meaning(ops.Slice)
def _slice(op: ops.Slice, program: Program) -> Array:
    return program[op.source].take(np.arange(op.start, op.start + op.size), op.axis)


@meaning(ops.Gather)
def _gather(op: ops.Gather, program: Program) -> Array:
    source, indices = program[op.source], program[op.indices].astype(np.int64)
    inside = (indices >= 0) & (indices < source.shape[op.axis])
    picked = np.take_along_axis(source, np.where(inside, indices, 0), op.axis)
    # A null pointer keeps a storage, so that using it is an error and no crash.
    (picked["address"] if op.source.element.is_pointer else picked)[~inside] = 0
    return picked
