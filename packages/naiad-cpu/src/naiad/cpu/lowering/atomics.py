"""Atomic instructions. Values are in the form that they have in memory."""

from __future__ import annotations

from naiad.cpu.lowering.buffers import from_stored, stored_type, to_stored
from naiad.cpu.lowering.context import Context
from naiad.ir import ops
from naiad.ir.types import i1
from naiad.llvm.arithmetic import binary
from naiad.llvm.emitter import Emitter, Reg, Values, bits_of, type_text

_ORDERINGS = {"relaxed": "monotonic", "acquire": "acquire", "release": "release"}


def neighbours_at_once(cx: Context, op: ops.Access) -> int:
    """How many neighbouring elements one compare-and-swap can update for `op`."""
    if not isinstance(op, ops.AtomicUpdate) or cx.plan.lane_origins(op):
        return 1
    widest = 8 if cx.features.is_x86 and "cx16" not in cx.features else 16
    return widest // op.value.element.bytes


def touch_atomically(cx: Context, op: ops.Atomic, pointer: Reg, given: Values) -> Reg:
    """Give what memory held. Only an update takes vectors, at an address that their size divides."""
    e, element = cx.e, op.accessed_type().element
    scalar, align = stored_type(element), f"align {element.bytes}"
    ordering = _ORDERINGS.get(op.ordering, "acq_rel")
    if isinstance(op, ops.AtomicLoad):
        ordering = "monotonic" if op.ordering == "relaxed" else "acquire"
        return e.effect(scalar, 1, f"load atomic {scalar}, {pointer} {ordering}, {align}")
    if not isinstance(op, ops.AtomicUpdate):
        return _compare_and_swap(e, pointer, given[0], given[1], ordering)[0]
    kind, (value,) = op.kind, given
    if value.lanes == 1 and (kind == "xchg" or (element.is_integer and element is not i1)):
        name = f"u{kind}" if kind in ("min", "max") and not element.is_signed else kind
        return e.effect(scalar, 1, f"atomicrmw {name} {pointer}, {value} {ordering}, {align}")

    def attempt(seen: list[Reg]) -> tuple[Reg, Values]:
        new = value
        if kind != "xchg":
            old, operand = (from_stored(e, reg, element) for reg in (seen[0], value))
            new = to_stored(e, binary(e, kind, element, old, operand, cx.features))
        found, swapped = _compare_and_swap(e, pointer, seen[0], new, ordering)
        return e.binary("xor", swapped, 1), [found]

    # A torn or stale guess only costs another attempt.
    guess = f"load volatile {type_text(scalar, value.lanes)}, {pointer}, {align}"
    return e.repeat([e.effect(scalar, value.lanes, guess)], attempt)[0]


def _compare_and_swap(
    e: Emitter, pointer: Reg, expected: Reg, value: Reg, ordering: str
) -> tuple[Reg, Reg]:
    """What was in memory, and whether it had the expected bits."""
    integer = f"i{bits_of(value.scalar) * value.lanes}"
    old, new = (e.reinterpret(reg, integer) for reg in (expected, value))
    failure = "acquire" if ordering.startswith("acq") else "monotonic"
    pair = e.effect(
        f"{{{integer}, i1}}", 1, f"cmpxchg {pointer}, {old}, {new} {ordering} {failure}"
    )
    found = e.effect(integer, 1, f"extractvalue {pair}, 0")
    return e.reinterpret(found, value.scalar), e.effect("i1", 1, f"extractvalue {pair}, 1")
