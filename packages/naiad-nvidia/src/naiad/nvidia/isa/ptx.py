"""Writes PTX instructions as inline assembly, which means the same to every version of LLVM."""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu.assembly import call_assembly
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Address, Regs
from naiad.llvm.emitter import Reg

CONSTRAINTS = {"i1": "b", "i16": "h", "i32": "r", "i64": "l", "float": "f", "double": "d"}

#: A list of registers is a vector in braces, and a string stands for itself.
Operand = Reg | Address | list[Reg] | str


def instruction(
    e: WordEmitter,
    opcode: str,
    *operands: Operand,
    results: Sequence[str] = (),
    braces: bool = False,
    enabled: Reg | None = None,
    otherwise: Regs = (),
    pure: bool = False,
) -> list[Reg]:
    """Emit one instruction. Where it is not `enabled`, its results are `otherwise`."""
    inputs: list[Reg] = []

    def name(reg: Reg) -> str:
        # PTX has no registers of 8 bits.
        inputs.append(e.resize(reg, "i16") if reg.scalar == "i8" else reg)
        return f"${len(results) + len(inputs) - 1}"

    def group(names: list[str]) -> str:
        return f"{{{', '.join(names)}}}" if braces or len(names) > 1 else names[0]

    def spell(operand: Operand) -> str:
        if isinstance(operand, Reg):
            return name(operand)
        if isinstance(operand, Address):
            return f"[{name(operand.base)}+{operand.offset}]"
        return operand if isinstance(operand, str) else group([name(reg) for reg in operand])

    parts = [group([f"${k}" for k in range(len(results))])] if results else []
    text = f"{opcode} {', '.join([*parts, *map(spell, operands)])};"
    if enabled:
        text = f"@{name(enabled)} {text}"
    types = ["i16" if type == "i8" else type for type in results]
    constraints = [f"={CONSTRAINTS[type]}" for type in types]
    constraints += [CONSTRAINTS[reg.scalar] for reg in inputs]
    for position, initial in enumerate(otherwise if enabled else ()):
        name(initial)
        constraints.append(str(position))
    given = call_assembly(e, f'"{text}"', ",".join(constraints), types, inputs, pure)
    return [e.cast("trunc", reg, type) for reg, type in zip(given, results, strict=True)]


def compute(e: WordEmitter, opcode: str, result: str, *operands: Operand) -> Reg:
    """Emit an instruction without effects."""
    return instruction(e, opcode, *operands, results=[result], pure=True)[0]


def vector_suffix(types: Sequence[str]) -> str:
    """Such as `.v4.b32`."""
    return (f".v{len(types)}" if len(types) > 1 else "") + f".b{types[0][1:]}"
