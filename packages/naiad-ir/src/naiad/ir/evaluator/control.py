"""Control flow, and the ops through which a program sees its launch and speaks to its user."""

import sys
import time

import numpy as np

from naiad.ir import logs, ops
from naiad.ir.device_print import format_lines
from naiad.ir.errors import DeviceAssertionError
from naiad.ir.evaluator.memory import to_bits
from naiad.ir.evaluator.program import Program, meaning
from naiad.ir.formats import Array


@meaning(ops.If)
def _if(op: ops.If, program: Program) -> list[Array]:
    return program.call(op.then if program[op.condition] else op.otherwise)


@meaning(ops.For)
def _for(op: ops.For, program: Program) -> list[Array]:
    start, stop, step = (int(program[bound]) for bound in (op.start, op.stop, op.step))
    carried = program.arrays(op.inits)
    for index in range(start, stop, step) if step else ():
        carried = program.call(op.body, [np.array(index, program[op.start].dtype), *carried])
    return carried


@meaning(ops.While)
def _while(op: ops.While, program: Program) -> list[Array]:
    carried = program.arrays(op.inits)
    while program.call(op.test, carried)[0]:
        carried = program.call(op.body, carried)
    return carried


@meaning(ops.ProgramId)
def _program_id(op: ops.ProgramId, program: Program) -> Array:
    return np.array(program.program_id[op.axis], np.int32)


@meaning(ops.NumPrograms)
def _num_programs(op: ops.NumPrograms, program: Program) -> Array:
    return np.array(program.grid[op.axis], np.int32)


@meaning(ops.Clock)
def _clock(op: ops.Clock, program: Program) -> Array:
    return np.array(time.perf_counter_ns(), np.int64)


@meaning(ops.Print)
def _print(op: ops.Print, program: Program) -> None:
    values = [(value.type, to_bits(program[value], value.element)) for value in op.values]
    sys.stdout.write(format_lines(op.prefix, op.hex, program.program_id, values))


@meaning(ops.Assert)
def _assert(op: ops.Assert, program: Program) -> None:
    if not program[op.condition].all():
        raise DeviceAssertionError(op.location, program.program_id, op.message)


@meaning(ops.Assume, ops.Barrier, logs.Mark)
def _nothing(op: ops.Assume | ops.Barrier | logs.Mark, program: Program) -> None:
    """A promise or a mark changes no result, and a program here has one thread."""
