"""Memory ops. Scalars, atomics and volatile loads go one checked lane at a time."""

from __future__ import annotations

from naiad.cpu.abi import Fault, ThreadWord
from naiad.cpu.lowering.bounds import is_inside, origin_at
from naiad.cpu.lowering.buffers import Index, from_stored, stored_type, to_stored
from naiad.cpu.lowering.context import Context, lower
from naiad.cpu.lowering.formulas import Reader
from naiad.cpu.lowering.tile_access import load_tile, store_tile
from naiad.cpu.planning import is_lanewise
from naiad.ir import Effect, Element, Pointer, Value, ops
from naiad.ir.types import i1
from naiad.llvm.arithmetic import binary
from naiad.llvm.emitter import Emitter, Reg, Values, bits_of, const
from naiad.llvm.expressions import Expr

_ORDERINGS = {"relaxed": "monotonic", "acquire": "acquire", "release": "release"}
# An atomic takes as long as this many elements of vector arithmetic.
_ATOMIC_WORK = 64


@lower.register
def _access(op: ops.Access, cx: Context) -> None:
    if is_lanewise(op):
        _access_lanes(op, cx)
    elif isinstance(op, ops.Load):
        load_tile(op, cx)
    elif isinstance(op, ops.Store):
        store_tile(op, cx)


@lower.register
def _barrier(op: ops.Barrier, cx: Context) -> None:
    """A program has one thread, so there is nothing to wait for."""


def _access_lanes(op: ops.Access, cx: Context) -> None:
    e, shape, site = cx.e, op.pointer.shape, cx.site(op)
    assert isinstance(op.pointer.element, Pointer)
    element = op.pointer.element.pointee
    target = cx.allocate(op.result) if op.results and shape else None
    zeros = [const(0, stored_type(element))] * len(op.results)
    writes = Effect.WRITE in op.effects

    def lane(index: Index) -> None:
        reader = Reader(cx)
        address, origin = Expr(e, reader.read(op.pointer, index)), origin_at(reader, op, index)
        inside = is_inside(cx, origin, address, address.like(element.bytes))
        live = reader.read(op.mask, index) if op.mask else const(1, "i1")
        data = _data_operands(op)
        given = [to_stored(e, reader.read(value, index)) for value in data]

        def outside() -> Values:
            fault = const(Fault.WRITE if writes else Fault.LOAD)
            arguments = fault, site, origin.reg, address.reg
            cx.serve(ThreadWord.FAULT, *arguments, may_stop=writes or cx.strict_loads)
            return zeros

        def touch() -> Values:
            return _touch(cx, op, element, address.cast("inttoptr", "ptr").reg, given)

        masked = given if type(op) is ops.Load and given else zeros
        results = e.branch(live, lambda: e.branch(inside.reg, touch, outside, True), lambda: masked)
        if target:
            target.write(e, index, results[0])
        elif results:
            cx.scalars[op.result] = from_stored(e, results[0], element)

    if isinstance(op, ops.Atomic):
        cx.work += _ATOMIC_WORK * op.pointer.type.size
    cx.sweep(shape, 1, lane)


def _data_operands(op: ops.Access) -> list[Value]:
    names = [name for name in ("other", "expected", "value") if name in op.roles]
    return [value for name in names if (value := getattr(op, name))]


def _touch(cx: Context, op: ops.Access, element: Element, pointer: Reg, given: Values) -> Values:
    """Make one access. Values are in the form that they have in memory."""
    e, scalar, align = cx.e, stored_type(element), f"align {element.bytes}"
    if isinstance(op, ops.Load):
        volatile = "volatile " if op.volatile else ""
        return [e.effect(scalar, 1, f"load {volatile}{scalar}, {pointer}, align 1")]
    if isinstance(op, ops.Store):
        e.do(f"store {given[0]}, {pointer}, align 1")
        return []
    assert isinstance(op, ops.Atomic)
    ordering = _ORDERINGS.get(op.ordering, "acq_rel")
    if isinstance(op, ops.AtomicLoad):
        ordering = "monotonic" if op.ordering == "relaxed" else "acquire"
        return [e.effect(scalar, 1, f"load atomic {scalar}, {pointer} {ordering}, {align}")]
    if not isinstance(op, ops.AtomicUpdate):
        return [_compare_and_swap(e, pointer, given[0], given[1], ordering)[0]]
    kind, (value,) = op.kind, given
    if kind == "xchg" or (element.is_integer and element is not i1):
        name = f"u{kind}" if kind in ("min", "max") and not element.is_signed else kind
        return [e.effect(scalar, 1, f"atomicrmw {name} {pointer}, {value} {ordering}, {align}")]

    def attempt(seen: list[Reg]) -> tuple[Reg, Values]:
        old, operand = (from_stored(e, reg, element) for reg in (seen[0], value))
        new = to_stored(e, binary(e, kind, element, old, operand, cx.features))
        found, swapped = _compare_and_swap(e, pointer, seen[0], new, ordering)
        return e.binary("xor", swapped, 1), [found]

    guess = e.effect(scalar, 1, f"load atomic {scalar}, {pointer} monotonic, {align}")
    return e.repeat([guess], attempt)


def _compare_and_swap(
    e: Emitter, pointer: Reg, expected: Reg, value: Reg, ordering: str
) -> tuple[Reg, Reg]:
    """What was in memory, and whether it had the expected bits."""
    integer = f"i{bits_of(value.scalar)}"
    old, new = (e.cast("bitcast", reg, integer) for reg in (expected, value))
    failure = "acquire" if ordering.startswith("acq") else "monotonic"
    pair = e.effect(
        f"{{{integer}, i1}}", 1, f"cmpxchg {pointer}, {old}, {new} {ordering} {failure}"
    )
    found = e.effect(integer, 1, f"extractvalue {pair}, 0")
    return e.cast("bitcast", found, value.scalar), e.effect("i1", 1, f"extractvalue {pair}, 1")
