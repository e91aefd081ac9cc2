"""Moves the copies that open a pipelined trip into the trip's first dot.

An assembler keeps accesses to shared memory in order. With the copies first, the matrix units would
idle after the barrier until all were issued. After the dot's first reads, they hide behind its
products. Starting a copy later, but before the next wait, can cause no race.
"""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Isa
from naiad.ir import Effect, Function, Op, Region, ops
from naiad.ir.idioms import remade
from naiad.ir.rewriting import take_over


def overlap_copies(function: Function, isa: Isa) -> None:
    if isa.staging:
        return
    for loop in [op for op in function.body.walk() if type(op) is ops.For]:
        members = loop.body.ops
        started: list[Op] = []
        for position, op in enumerate(members):
            if isinstance(op, gpu.Copy | gpu.Commit):
                started.append(op)
            elif type(op) is ops.Dot:
                if started and isa.matrix_instruction(op):
                    dot = remade(op, gpu.OverlappedDot, meanwhile=Region([], started))
                    members[position] = take_over(dot, op)
                    loop.body.ops = [member for member in members if member not in started]
                break
            elif started and (op.regions or Effect.WRITE in op.effects):
                break
