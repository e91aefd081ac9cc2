"""Branches and loops. Scalars pass through phis, and tiles through buffers that outlive the op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from naiad.cpu.abi import WORD, ThreadWord
from naiad.cpu.lowering.buffers import Buffer, advance
from naiad.cpu.lowering.context import THREAD, Context, lower
from naiad.cpu.lowering.formulas import copy_into
from naiad.ir import Region, Value, ops
from naiad.llvm.emitter import Reg, Values
from naiad.llvm.expressions import Expr, where

# A loop that is sure to do less work than this does not poll.
_BRIEF = 1 << 20


def _scalars(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if not value.shape]


def _registers(cx: Context, values: Sequence[Value]) -> list[Reg]:
    return [cx.scalars[value] for value in _scalars(values)]


def _result_buffers(cx: Context, results: Sequence[Value]) -> dict[int, Buffer]:
    return {k: cx.allocate(result) for k, result in enumerate(results) if result.shape}


@lower.register
def _if(op: ops.If, cx: Context) -> None:
    targets = _result_buffers(cx, op.results)

    def arm(region: Region) -> Values:
        cx.run(region)
        for position, target in targets.items():
            copy_into(cx, target, region.yields[position])
        return _registers(cx, region.yields)

    merged = cx.e.branch(cx.scalars[op.condition], lambda: arm(op.then), lambda: arm(op.otherwise))
    cx.scalars.update(zip(_scalars(op.results), merged, strict=True))


class _Loop:
    """The carried values of a `for` or a `while`."""

    def __init__(self, op: ops.For | ops.While, cx: Context) -> None:
        self.op, self.cx = op, cx
        self.targets = _result_buffers(cx, op.results)
        for position, target in self.targets.items():
            copy_into(cx, target, op.inits[position])
        self.inits = _registers(cx, op.inits)

    def enter(self, carried: Sequence[Value], scalars: Values) -> None:
        self.cx.scalars.update(zip(_scalars(carried), scalars, strict=True))
        for position, target in self.targets.items():
            self.cx.buffers[carried[position]] = replace(target, anchor=self.cx.e.anchor())

    def run_body(self, scalars: Values) -> list[Reg]:
        cx, carried, yields = self.cx, self.op.carried, self.op.body.yields
        self.enter(carried, scalars)
        cx.run(self.op.body)
        moving = [
            k
            for k in self.targets
            if yields[k] is not carried[k] and cx.plan.homes.get(yields[k]) is not carried[k]
        ]
        # All tiles change at once, so one that goes to another's place is set aside first.
        for tile in dict.fromkeys(yields[k] for k in moving if yields[k] in carried):
            aside = cx.scratch(tile.type)
            copy_into(cx, aside, tile)
            cx.buffers[tile] = aside
        for position in moving:
            copy_into(cx, self.targets[position], yields[position])
        return _registers(cx, yields)

    def finish(self, scalars: Values) -> None:
        self.cx.scalars.update(zip(_scalars(self.op.results), scalars, strict=True))


def _polling(cx: Context, trips: int | None, body: Callable[[], list[Reg]]) -> list[Reg]:
    """Emit a loop's body, then the test for Ctrl-C and other programs' errors if it may run long."""
    e, work_before = cx.e, cx.work
    cx.work = 1
    following = body()
    work, cx.work = cx.work, work_before
    if trips is not None and trips * work < _BRIEF:
        cx.work += trips * work
        return following
    cx.polls = True
    counter = advance(e, THREAD, ThreadWord.PATIENCE * WORD)
    patience = Expr(e, e.effect("i64", 1, f"load i64, {counter}")) - work
    e.do(f"store {patience.reg}, {counter}")
    e.branch((patience < 0).reg, lambda: cx.serve(ThreadWord.POLL), likely=False)
    return following


def _constant_trips(op: ops.For) -> int | None:
    bounds = [value.producer for value in (op.start, op.stop, op.step)]
    numbers = [int(bound.value) for bound in bounds if type(bound) is ops.Constant]
    if len(numbers) < 3 or not numbers[2]:
        return None
    start, stop, step = numbers
    return max(-((start - stop) // step), 0)


@lower.register
def _for(op: ops.For, cx: Context) -> None:
    e, loop, signed = cx.e, _Loop(op, cx), op.start.element.is_signed
    start, stop, step = (Expr(e, cx.scalars[bound]) for bound in (op.start, op.stop, op.step))
    rises = step > 0 if signed else step.differs(0)

    def distance(index: Expr) -> Expr:
        return where(rises, stop - index, index - stop)

    def trip(values: list[Reg]) -> tuple[Reg, Values]:
        index = Expr(e, values[0])
        cx.scalars[op.index] = index.reg
        following = _polling(cx, _constant_trips(op), lambda: loop.run_body(values[1:]))
        # Comparing the next index instead would go wrong where it wraps.
        again = distance(index).compare("ugt", where(rises, step, -step))
        return again.reg, [(index + step).reg, *following]

    if signed:
        begins = where(rises, start < stop, (step < 0) & (start > stop))
    else:
        begins = rises & start.compare("ult", stop)
    loop.finish(
        e.branch(
            begins.reg, lambda: e.repeat([start.reg, *loop.inits], trip)[1:], lambda: loop.inits
        )
    )


@lower.register
def _while(op: ops.While, cx: Context) -> None:
    e, loop = cx.e, _Loop(op, cx)

    def trip(values: list[Reg]) -> tuple[Reg, Values]:
        def test_and_body() -> list[Reg]:
            loop.enter(op.test.arguments, values)
            cx.run(op.test)
            again = cx.scalars[op.test.yields[0]]
            return [again, *e.branch(again, lambda: loop.run_body(values), lambda: values)]

        again, *following = _polling(cx, None, test_and_body)
        return again, following

    loop.finish(e.repeat(loop.inits, trip))
