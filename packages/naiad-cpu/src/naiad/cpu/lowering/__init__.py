"""From prepared tile IR to the LLVM IR of one program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from naiad.cpu import abi

# Importing these registers their lowerings.
from naiad.cpu.lowering import (  # noqa: F401
    access,
    control,
    dot,
    logs,
    program,
    reductions,
    scans,
    tiles,
)
from naiad.cpu.lowering.buffers import from_stored, stored_type
from naiad.cpu.lowering.context import ARENA, ARGUMENTS, THREAD, Context, granule_of
from naiad.cpu.planning import make_plan
from naiad.ir import Function, remarks
from naiad.llvm.features import Features
from naiad.llvm.lines import LineTable


@dataclass(frozen=True)
class Lowered:
    text: str
    arena_bytes: int
    #: Roughly the elements that one program computes, or -1 if its loops may run long.
    work: int
    #: What the native library may report on, by number.
    sites: list[dict[str, Any]]


def lower_function(
    function: Function, features: Features, strict_loads: bool, lines: LineTable
) -> Lowered:
    cx = Context(make_plan(function, granule_of(features)), features, strict_loads, lines)
    for position, argument in enumerate(function.body.arguments):
        stored = cx.word(ARGUMENTS, position * abi.ARGUMENT_WORDS, stored_type(argument.element))
        cx.scalars[argument] = from_stored(cx.e, stored, argument.element)
    cx.run(function.body)
    cx.e.do("ret i64 0")
    if remarks.are_wanted():
        from naiad.cpu.lowering.explaining import explain

        explain(function, cx)
    parameters = f"{ARGUMENTS}, {THREAD}, ptr align 64 {ARENA.name}"
    attributes = f'nounwind "min-legal-vector-width"="{features.vector_bits}"'

    def slot(size: int) -> str:
        return f"getelementptr i8, {ARENA}, i64 {cx.arena.reserve(size)}"

    text = cx.e.definitions(abi.ENTRY, f"({parameters}) {attributes}", lines, slot)
    return Lowered(text, cx.arena.size, -1 if cx.polls else cx.work, cx.sites)
