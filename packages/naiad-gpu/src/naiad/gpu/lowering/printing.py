"""`device_print` and `device_assert`."""

from __future__ import annotations

from functools import partial

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Regs
from naiad.gpu.layouts.linear import log2
from naiad.gpu.layouts.registers import axis_bits
from naiad.gpu.lowering.thread import Thread, lowers
from naiad.ir import Element, Number, ops
from naiad.ir.device_print import label_of
from naiad.ir.types import f64
from naiad.llvm.emitter import Reg, const
from naiad.llvm.formats import convert


def _line(t: Thread, template: str, arguments: Regs) -> Regs:
    program = [t.isa.grid_query(t.e, ops.ProgramId(axis)) for axis in range(3)]
    t.isa.print(t.e, f"pid (%u, %u, %u) {template}\n", [*program, *arguments])
    return ()


@lowers(ops.Print)
def _print_text(t: Thread, op: ops.Print) -> None:
    text = op.prefix.lstrip(" ").replace("%", "%%")
    t.e.when(t.owns(t.threads.spread(())), partial(_line, t, text, ()))


@lowers(gpu.Print)
def _print_value(t: Thread, op: gpu.Print) -> None:
    e, shape, layout = t.e, op.value.shape, t.layout(op.value)
    place = ", ".join(f"%{len(str(size - 1))}u" for size in op.extent)
    label = label_of(op.prefix, op.operand).replace("%", "%%")
    for key in t.registers(op.value):
        index = e.binary("or", t.linear(layout.threads), key)
        enabled, coordinates = t.owns(layout), []
        for axis, (size, extent) in enumerate(zip(shape, op.extent, strict=True)):
            step = min(axis_bits(shape, axis), default=1)
            coordinates.append(e.binary("and", e.binary("lshr", index, log2(step)), size - 1))
            if extent < size:
                enabled = t.both(enabled, e.compare("ult", coordinates[-1], extent))
        form, number = _formatted(t, t.tiles[op.value][key], op.value.element, op.hex)
        t.e.when(enabled, partial(_line, t, f"idx ({place}){label} {form}", [*coordinates, number]))


def _formatted(t: Thread, value: Reg, element: Element, hex: bool) -> tuple[str, Reg]:
    e = t.e
    if not isinstance(element, Number):
        return "0x%llx", value
    if hex:
        return f"0x%0{2 * element.bytes}llx", e.resize(e.to_words([value])[0], "i64")
    if element.is_float:
        return "%f", convert(e, value, element, f64, "rtne", t.isa.features)
    if element.is_signed:
        return "%lld", e.cast("sext", value, "i64")
    return "%llu", e.resize(value, "i64")


@lowers(ops.Assert)
def _assert(t: Thread, op: ops.Assert) -> None:
    e, holds = t.e, const(1, "i1")
    for key in t.registers(op.condition):
        holds = e.binary("and", holds, t.tiles[op.condition][key])
    fails = t.both(t.owns(t.layout(op.condition)), e.binary("xor", holds, 1))
    assert fails
    e.branch(fails, lambda: t.isa.fail(e, op.message, op.location), likely=False)
