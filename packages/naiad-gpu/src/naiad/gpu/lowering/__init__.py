"""Translates a scheduled function into the LLVM IR that one thread runs."""

from __future__ import annotations

from typing import NamedTuple

from naiad.gpu.isa import Isa
from naiad.gpu.lowering import (  # noqa: F401 (they register their rules)
    atomics,
    bulk,
    control,
    dots,
    elementwise,
    exchanges,
    groups,
    logs,
    memory,
    printing,
    scans,
    shared,
    turns,
)
from naiad.gpu.lowering.checks import check_length, check_schedule
from naiad.gpu.lowering.thread import Thread
from naiad.gpu.recipes import Recipe
from naiad.gpu.shaping import reshape
from naiad.ir import Function, ops
from naiad.ir.types import i1
from naiad.llvm.emitter import Reg
from naiad.llvm.formats import scalar_type


class Kernel(NamedTuple):
    text: str
    #: The dynamic shared memory, and the warps, that a launch must give each program.
    shared_bytes: int
    num_warps: int
    #: The paths that the kernel's own calls name.
    libraries: tuple[str, ...]
    #: Whether `text` calls functions that a library must define.
    needs_linking: bool
    #: The maps that follow the arguments, and the scratch memory of each program, which comes last.
    maps: tuple[Recipe, ...] = ()
    scratch_bytes: int = 0


def lower(function: Function, isa: Isa, line_info: bool = True) -> Kernel:
    """The kernel's parameters are the function's arguments. An `i1` is a byte."""
    program = check_schedule(function, isa)
    shared_bytes = logs.place_logs(function, program.shared_bytes)
    t = Thread(function, isa, program.warps, line_info)
    parameters = []
    for position, argument in enumerate(function.body.arguments):
        is_flag = argument.element is i1
        parameter = Reg("i8" if is_flag else scalar_type(argument.element), 1, f"%p{position}")
        parameters.append(parameter)
        t.tiles[argument] = {0: t.e.compare("ne", parameter, 0) if is_flag else parameter}
    t.run(function.body)
    t.e.do("ret void")
    reshape(t)
    check_length(t.e.cost(), function.location)
    scratch_bytes, warps = 0, program.warps + t.extra_warps
    if unit := isa.bulk_copies:
        parameters += (unit.declare_map(f"%map{k}") for k in range(len(t.recipes)))
        if scratch_bytes := len(t.made_maps) * unit.map_bytes:
            parameters.append(bulk.SCRATCH)
    header = isa.define(t.e, function.name, parameters, warps * isa.warp_size)
    text = t.e.module_text(header + t.lines.subprogram) + t.lines.metadata()
    calls = (op for op in function.body.walk() if type(op) is ops.ExternCall)
    libraries = tuple(dict.fromkeys(op.library_path for op in calls if op.library_path))
    return Kernel(
        text, shared_bytes, warps, libraries, t.e.needs_linking, tuple(t.recipes), scratch_bytes
    )
