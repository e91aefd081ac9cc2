"""Memory ops. Scalars, atomics and volatile loads are checked and made a lane or a few at a time."""

from __future__ import annotations

from naiad.cpu.abi import Fault, ThreadWord
from naiad.cpu.lowering.atomics import neighbours_at_once, touch_atomically
from naiad.cpu.lowering.bounds import is_inside, origin_at
from naiad.cpu.lowering.buffers import Index, from_stored, stored_type, to_stored
from naiad.cpu.lowering.context import Context, lower
from naiad.cpu.lowering.formulas import Reader
from naiad.cpu.lowering.tile_access import load_tile, store_tile
from naiad.cpu.planning import is_lanewise
from naiad.ir import Effect, Element, Pointer, Value, ops
from naiad.llvm.emitter import Reg, Values, const, const_vector
from naiad.llvm.expressions import Expr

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

    def neighbours(index: Index) -> None:
        """One instruction serves lanes that are all live and fill an aligned piece of memory."""
        if (axis := index.axis) is None:
            return lane(index)

        def each_lane() -> None:
            first = index.at[axis]
            end = e.binary("add", first, index.lanes)
            e.loop(first, end, 1, lambda at, _: lane(index.vector(axis, at, 1)))

        if index.lanes.bit_count() > 1:
            return each_lane()
        reader, size = Reader(cx), index.lanes * element.bytes
        steps = Expr(e, const_vector(range(0, size, element.bytes), "i64"))
        addresses = Expr(e, reader.vector(op.pointer, index))
        address = Expr(e, e.extract(addresses.reg, 0))
        apart = (addresses - steps).differs(Expr(e, e.splat((address & -size).reg, index.lanes)))
        if op.mask:
            apart |= ~Expr(e, reader.vector(op.mask, index))
        inside = is_inside(cx, origin_at(reader, op, index), address, address.like(size))

        def together() -> None:
            given = [to_stored(e, Reader(cx).vector(value, index)) for value in _data_operands(op)]
            (old,) = _touch(cx, op, element, address.cast("inttoptr", "ptr").reg, given)
            if target:
                target.write(e, index, old)

        e.branch((inside & ~Expr(e, apart.any())).reg, together, each_lane, likely=True)

    if isinstance(op, ops.Atomic):
        cx.work += _ATOMIC_WORK * op.pointer.type.size
    cx.sweep(shape, neighbours_at_once(cx, op), neighbours)


def _data_operands(op: ops.Access) -> list[Value]:
    names = [name for name in ("other", "expected", "value") if name in op.roles]
    return [value for name in names if (value := getattr(op, name))]


def _touch(cx: Context, op: ops.Access, element: Element, pointer: Reg, given: Values) -> Values:
    """Make one access. Values are in the form that they have in memory."""
    e, scalar = cx.e, stored_type(element)
    if isinstance(op, ops.Load):
        volatile = "volatile " if op.volatile else ""
        return [e.effect(scalar, 1, f"load {volatile}{scalar}, {pointer}, align 1")]
    if isinstance(op, ops.Store):
        e.do(f"store {given[0]}, {pointer}, align 1")
        return []
    assert isinstance(op, ops.Atomic)
    return [touch_atomically(cx, op, pointer, given)]
