"""Control flow. Outside maps and combiners, all threads of a program take the same path."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from naiad.gpu.async_ops import BulkLoad
from naiad.gpu.emitter import word_types
from naiad.gpu.isa import Regs
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.ir import Region, Value, ops
from naiad.ir.types import i1
from naiad.llvm.emitter import Reg, const
from naiad.llvm.formats import scalar_type


def _is_packed(value: Value) -> bool:
    return value.element.bytes < 4 and value.element is not i1 and bool(value.shape)


def flatten(t: Thread, values: Sequence[Value]) -> list[Reg]:
    """The registers of `values`. Narrow elements share words, or each would take a register."""
    flat: list[Reg] = []
    for value in values:
        elements = [t.tiles[value][key] for key in t.registers(value)]
        flat += t.e.to_words(elements) if _is_packed(value) else elements
    return flat


def unflatten(t: Thread, values: Sequence[Value], flat: Regs) -> list[Tile]:
    tiles, start = [], 0
    for value in values:
        keys, packed = t.registers(value), _is_packed(value)
        count = len(word_types(value.element.bytes, len(keys))) if packed else len(keys)
        part = flat[start : start + count]
        elements = t.e.from_words(part, scalar_type(value.element)) if packed else part
        tiles.append(dict(zip(keys, elements, strict=True)))
        start += count
    return tiles


def _run(t: Thread, region: Region, arguments: Regs = ()) -> list[Reg]:
    t.tiles.update(zip(region.arguments, unflatten(t, region.arguments, arguments), strict=True))
    t.run(region)
    return flatten(t, region.yields)


@lowers(ops.If)
def _if(t: Thread, op: ops.If) -> list[Tile]:
    condition = t.scalar(op.condition)
    flat = t.e.branch(condition, lambda: _run(t, op.then), lambda: _run(t, op.otherwise))
    return unflatten(t, op.results, flat)


@lowers(ops.While)
def _while(t: Thread, op: ops.While) -> list[Tile]:
    def trip(carried: list[Reg]) -> tuple[Reg, Regs]:
        (again,) = _run(t, op.test, carried)
        return again, t.e.branch(again, lambda: _run(t, op.body, carried), lambda: carried)

    return unflatten(t, op.results, t.e.repeat(flatten(t, op.inits), trip, op.hoist))


@lowers(ops.For)
def _for(t: Thread, op: ops.For) -> list[Tile]:
    e, inits = t.e, flatten(t, op.inits)
    start, stop, step = (t.scalar(bound) for bound in (op.start, op.stop, op.step))
    sign = "s" if op.index.element.is_signed else "u"

    def towards_stop(index: Reg, bound: Reg) -> Reg:
        if step.known is not None or sign == "u":
            falls = sign == "s" and (step.known or 0) < 0
            return e.compare(sign + ("gt" if falls else "lt"), index, bound)
        rises = e.compare("sgt", step, 0)
        return e.select(rises, e.compare("slt", index, bound), e.compare("sgt", index, bound))

    # The last index is compared before it steps, against a bound that saturates, so it never wraps.
    last = e.intrinsic(f"{sign}sub.sat", stop, step)

    def trip(values: list[Reg]) -> tuple[Reg, Regs]:
        if op.unroll == 1 or t.has_many_loops:
            t.isa.keep_rolled(e)
        following = _run(t, op.body, values)
        return towards_stop(values[0], last), [e.binary("add", values[0], step), *following]

    moves = e.compare("ne", step, 0) if step.known is None else const(step.known != 0, "i1")
    enters = e.binary("and", moves, towards_stop(start, stop))
    is_interrupted = any(type(each) is BulkLoad and each.is_early for each in op.body.ops)
    repeat = partial(_with_rare_work, t) if is_interrupted else e.repeat
    flat = e.branch(enters, lambda: repeat([start, *inits], trip, op.hoist)[1:], lambda: inits)
    return unflatten(t, op.results, flat)


def _with_rare_work(
    t: Thread, inits: Regs, trip: Callable[[list[Reg]], tuple[Reg, Regs]], hoist: bool
) -> list[Reg]:
    """Leave the loop for what a trip has put off, and enter it again.

    The assembler would lay a branch's code out in the middle of the loop, however unlikely it is.
    """
    e, outer, t.rare_work = t.e, t.rare_work, []
    verdicts: list[Reg] = []

    def common(values: list[Reg]) -> tuple[Reg, Regs]:
        again, following = trip(values)
        verdicts.append(again)
        is_needed = reduce(partial(e.binary, "or"), (needed for needed, _ in t.rare_work))
        return e.binary("and", again, e.binary("xor", is_needed, 1)), following

    def rare(values: list[Reg]) -> tuple[Reg, Regs]:
        following = e.repeat(values, common, hoist)
        for is_needed, work in t.rare_work:
            e.branch(is_needed, work, likely=False)
        return verdicts[0], following

    results, t.rare_work = e.repeat(inits, rare, hoist), outer
    return results


@lowers(ops.Barrier)
def _barrier(t: Thread, op: ops.Barrier) -> None:
    t.barrier()


@lowers(ops.ProgramId, ops.NumPrograms)
def _grid_query(t: Thread, op: ops.GridQuery) -> Tile:
    return {0: t.isa.grid_query(t.e, op)}


@lowers(ops.Clock)
def _clock(t: Thread, op: ops.Clock) -> Tile:
    return {0: t.isa.clock(t.e)}
