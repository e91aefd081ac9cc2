"""`wgmma`, the products of sm_90 by groups of four warps.

Each batch is one statement of assembly. Its operands are then computed before its fence, and LLVM
has few registers to keep in step.
"""

from __future__ import annotations

from collections.abc import Sequence

from naiad.gpu.assembly import call_assembly
from naiad.gpu.async_ops import GroupDot
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.engines import GroupProducts, Panels, Regs, Sum
from naiad.ir import Element, Number, ops
from naiad.ir.types import bf16, f16, f32, i8, u8
from naiad.llvm.emitter import Reg
from naiad.llvm.formats import scalar_type
from naiad.nvidia.isa.ptx import CONSTRAINTS

_OPERAND_TYPES: dict[Element, str] = {
    f16: "f16", bf16: "bf16", f32: "tf32", i8: "s8", u8: "u8",
    Number.f8e4nv: "e4m3", Number.f8e5: "e5m2",
}  # fmt: skip
_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}
#: A matrix descriptor counts bytes in this unit, in fields of 14 bits.
_UNIT, _FIELD = 16, 0x3FFF
_COMMIT = "wgmma.commit_group.sync.aligned;"
_CORE_ROWS, _STEP_BITS = 8, 256


class _Statement:
    """Assembly whose first operands are its results. Some begin with the value of an input."""

    def __init__(self, types: Sequence[str]) -> None:
        self.types = types
        self.constraints = [f"=&{CONSTRAINTS[type]}" for type in types]
        self.inputs: list[Reg] = []
        self.lines: list[str] = []

    def name(self, reg: Reg, constraint: str = "") -> str:
        self.inputs.append(reg)
        self.constraints.append(constraint or CONSTRAINTS[reg.scalar])
        return f"${len(self.constraints) - 1}"

    def tie(self, first: int, regs: Regs) -> None:
        for position, reg in enumerate(regs, first):
            self.name(reg, str(position))

    def emit(self, e: WordEmitter) -> list[Reg]:
        text = r"\0A\09".join(self.lines)
        return call_assembly(
            e, f'"{text}"', ",".join(self.constraints), self.types, self.inputs, False
        )


class Wgmma(GroupProducts):
    name = "wgmma"
    warps, least_columns, most_columns = 4, 16, 256

    def takes(self, dot: ops.Dot) -> bool:
        # Mixing signed and unsigned bytes would need PTX 8.4.
        return dot.a.element.is_float or dot.a.element is dot.b.element

    def transposes(self, element: Element) -> bool:
        return element.bits == 16

    def is_imprecise(self, element: Element) -> bool:
        return element.is_float and element.bits == 8

    def start(
        self,
        e: WordEmitter,
        op: GroupDot,
        columns: int,
        operands: tuple[Panels | None, Panels],
        sums: Sequence[Sum],
        enabled: Reg | None,
    ) -> list[Regs]:
        count, (a, b) = columns // 2, operands
        statement = _Statement([scalar_type(op.element)] * (count * len(sums)))
        lines = statement.lines
        lines += ["{", ".reg .b32 low;", ".reg .b64 left, right;"]
        if enabled:
            # `ptxas` would make a branch and a fence of each instruction's own predicate.
            lines.append(f"@!{statement.name(enabled)} bra.uni skip;")
        lines.append("wgmma.fence.sync.aligned;")
        starts = {each: statement.name(_low_word(e, each)) for each in operands if each}

        def describe(register: str, panels: Panels, offset: int) -> str:
            lines.append(f"add.u32 low, {starts[panels]}, {offset // _UNIT};")
            lines.append(f"mov.b64 {register}, {{low, {_high_word(panels):#x}}};")
            return register

        opcode, trailing = _spelling(op, columns, a, b)
        for number, (start, steps) in enumerate(sums):
            statement.tie(number * count, start or ())
            total = ", ".join(f"${k}" for k in range(number * count, (number + 1) * count))
            for position, step in enumerate(steps):
                if isinstance(step.a, int):
                    assert a
                    left = describe("left", a, step.a)
                else:
                    left = f"{{{', '.join(map(statement.name, e.to_words(step.a)))}}}"
                right, adds = describe("right", b, step.b), int(bool(start or position))
                lines.append(f"{opcode} {{{total}}}, {left}, {right}, {adds}{trailing};")
        lines.append(_COMMIT)
        if enabled:
            lines += ["bra.uni done;", "skip:", _COMMIT, "done:"]
        lines.append("}")
        results = statement.emit(e)
        return [results[first : first + count] for first in range(0, len(results), count)]

    def hold_back(self, e: WordEmitter, warp: Reg, values: Regs = ()) -> Regs:
        # `ptxas` starts an instruction as early as its basic block allows. This loop, which it cannot
        # tell is never entered, begins a new one.
        statement = _Statement([reg.scalar for reg in values])
        statement.tie(0, values)
        never = statement.name(e.compare("slt", warp, 0))
        statement.lines += ["{", "spin:", f"@!{never} bra.uni on;", "nanosleep.u32 0;"]
        statement.lines += ["bra.uni spin;", "on:", "}"]
        return statement.emit(e)

    def wait(self, e: WordEmitter, pending: int, results: Regs, held: Regs) -> Regs:
        statement = _Statement([reg.scalar for reg in results])
        statement.tie(0, results)
        for reg in held:
            statement.name(reg)
        statement.lines.append(f"wgmma.wait_group.sync.aligned {pending};")
        return statement.emit(e)


def _spelling(op: GroupDot, columns: int, a: Panels | None, b: Panels) -> tuple[str, str]:
    """The opcode, and the operands after the one that says whether to add."""
    element = op.a.element
    types = f"{_OPERAND_TYPES[element]}.{_OPERAND_TYPES[op.b.element]}"
    opcode = f"wgmma.mma_async.sync.aligned.m64n{columns}k{_STEP_BITS // element.bits}"
    if element.is_integer:
        return f"{opcode}.s32.{types}", ""
    transposes = "".join(f", {int(each.transposed)}" for each in (a, b) if each)
    return f"{opcode}.f32.{types}", ", 1, 1" + transposes * (element.bits == 16)


def _low_word(e: WordEmitter, panels: Panels) -> Reg:
    """The start, and the leading offset, which leads from one transposed panel to the next."""
    start = e.binary("and", e.binary("lshr", panels.start, _UNIT.bit_length() - 1), _FIELD)
    first = e.binary("or", start, (panels.size // _UNIT & _FIELD if panels.transposed else 1) << 16)
    return e.binary("add", first, e.binary("mul", panels.slot, panels.pitch // _UNIT))


def _high_word(panels: Panels) -> int:
    """The stride offset, which leads from eight rows to the next eight, and the swizzle."""
    return _CORE_ROWS * panels.width // _UNIT | _SWIZZLE_MODES[panels.width] << 30
