"""Turns each `dot` into conversions, a packing of its right operand, and a micro-kernel's product."""

from naiad.cpu import microkernels
from naiad.cpu.ops import Pack, PackedDot
from naiad.ir import Builder, Function, Number, Op, Value, ops
from naiad.ir.remarks import remark
from naiad.ir.rewriting import rewrite
from naiad.ir.types import f32, f64, i8, i32
from naiad.llvm.features import Features


def pack_dots(function: Function, features: Features) -> None:
    def rule(op: Op, b: Builder) -> Value | None:
        return _pack(op, b, features) if type(op) is ops.Dot else None

    rewrite(function.body, rule)


def _pack(dot: ops.Dot, b: Builder, features: Features) -> Value:
    left, right, result = dot.a.element, dot.b.element, dot.acc.element
    assert isinstance(left, Number) and isinstance(right, Number) and isinstance(result, Number)
    sums = result if result.bits >= 32 else f32 if result.is_float else i32
    sums = f64 if dot.wide_sums and result.is_float else sums
    depth, columns = dot.b.shape[-2:]
    operand = microkernels.choose_operand(features, left, right, sums, depth)
    if operand is sums and left.bits == right.bits < sums.bits:
        grouped = microkernels.choose_operand(features, left, right, sums, 64) is not sums
        reason = "needs an even K" if grouped else "is not on this processor"
        remark(dot, f"{left} is converted to {sums}: an instruction for {left} {reason}")
    group = microkernels.instruction_for(operand, sums).group
    width = microkernels.panel_width(features, sums, columns, group)
    lanes = min(width, microkernels.register_lanes(features, sums))
    panels = b.emit(Pack(b.cast(dot.b, operand), width, group, lanes))
    a, acc = b.cast(dot.a, operand), b.cast(dot.acc, sums)
    if operand is i8 and left is i8:
        a, acc = _make_unsigned(b, a, panels, acc)
    return b.cast(b.emit(PackedDot(a, panels, acc)), result)


def _make_unsigned(b: Builder, a: Value, panels: Value, acc: Value) -> tuple[Value, Value]:
    """Add 128 to every byte of `a`, and take what that adds to each column from `acc`."""
    *batch, _, depth = a.shape
    one_row = b.constant(0, i32, (*batch, 1, acc.shape[-1]))
    excess = b.emit(PackedDot(b.constant(-128, i8, (*batch, 1, depth)), panels, one_row))
    raised = b.binary("xor", a, b.constant(-128, i8, a.shape))
    return raised, b.binary("sub", acc, b.emit(ops.Broadcast(excess, acc.shape)))
