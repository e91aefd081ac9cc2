"""The elementwise ops.

These take their shapes from the arrays and never from the op's types, so a scalar region of them
can run on many elements at once.
"""

import numpy as np

from naiad.ir import formats, ops
from naiad.ir.core import Value
from naiad.ir.evaluator import arithmetic, math_functions, memory
from naiad.ir.evaluator.program import Program, meaning
from naiad.ir.formats import Array
from naiad.ir.types import Number, Pointer

_PREDICATES = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def number_of(value: Value) -> Number:
    element = value.type.element
    assert isinstance(element, Number)
    return element


@meaning(ops.Constant)
def _constant(op: ops.Constant, program: Program) -> Array:
    return formats.scalar(op.value, op.element)


@meaning(ops.Unary)
def _unary(op: ops.Unary, program: Program) -> Array:
    return arithmetic.unary(op.kind, program[op.source], number_of(op.source))


@meaning(ops.Binary)
def _binary(op: ops.Binary, program: Program) -> Array:
    return arithmetic.binary(op.kind, program[op.lhs], program[op.rhs], number_of(op.lhs))


@meaning(ops.Fma)
def _fma(op: ops.Fma, program: Program) -> Array:
    return arithmetic.fma(program[op.a], program[op.b], program[op.c], number_of(op.a))


@meaning(ops.Compare)
def _compare(op: ops.Compare, program: Program) -> Array:
    element = op.lhs.element
    lhs, rhs = (
        arithmetic.native(side, element) if isinstance(element, Number) else side["address"]
        for side in program.arrays(op.operands)
    )
    return np.asarray(_PREDICATES[op.predicate](lhs, rhs))


@meaning(ops.Select)
def _select(op: ops.Select, program: Program) -> Array:
    return np.where(program[op.condition], program[op.if_true], program[op.if_false])


@meaning(ops.Cast)
def _cast(op: ops.Cast, program: Program) -> Array:
    return formats.convert(program[op.source], number_of(op.source), op.to, op.rounding)


@meaning(ops.Bitcast)
def _bitcast(op: ops.Bitcast, program: Program) -> Array:
    if op.source.element.is_pointer and op.to.is_pointer:
        return program[op.source]
    return memory.from_bits(memory.to_bits(program[op.source], op.source.element), op.to)


@meaning(ops.AddPointer)
def _add_pointer(op: ops.AddPointer, program: Program) -> Array:
    element, base = op.pointer.element, program[op.pointer]
    assert isinstance(element, Pointer)
    distance = program[op.offset].astype(np.uint64) * np.uint64(element.pointee.bytes)
    return memory.pointers(np.asarray(base["address"] + distance), base["storage"])


@meaning(ops.Math)
def _math(op: ops.Math, program: Program) -> Array:
    return math_functions.apply(op.function, program.arrays(op.arguments), number_of(op.result))


@meaning(ops.Hint, ops.Block)
def _hint(op: ops.Hint | ops.Block, program: Program) -> Array:
    return program[op.source]
