"""The pass that turns a kernel's scopes into readings of the clock and writes to a log.

It runs on the optimised IR and serves every backend. The kernel gets three more arguments: the
log's memory, how many programs record, and the room for each unit's records. The count of records
is threaded through the control flow that holds scopes. `layout` describes the log.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from naiad.backends import GPUTarget, Options
from naiad.ir import Builder, Facts, Function, Op, Region, Type, Value, logs, ops
from naiad.ir.errors import CompilationError
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i1, i32, i64, u32
from naiad.profiler import mode as modes
from naiad.profiler.instrumentation.layout import MOST_SCOPES, TAG_SHIFT, WORD, Header, Layout, plan
from naiad.profiler.mode import Optimize

Path = tuple[str, ...]


def instrument(
    function: Function, target: GPUTarget, options: Options, metadata: dict[str, Any]
) -> None:
    mode = modes.parse(options.instrumentation_mode)
    if not isinstance(mode, modes.InstrumentationMode):
        return
    if isinstance(mode, modes.MMA):
        _mark_dots(function.body)
    scopes = _Scopes(function.body)
    if not scopes.numbers:
        return
    layout = plan(mode, target, options.num_warps, None if scopes.repeat else len(scopes.numbers))
    _Log(function, mode, layout, target).write_scopes(scopes.numbers)
    metadata.update(hidden_arguments=3, log=layout._asdict(), scopes=list(scopes.paths))


def _mark_dots(body: Region) -> None:
    def mark(op: Op, b: Builder) -> Sequence[Value] | None:
        if type(op) is not ops.Dot:
            return None
        name = f"dot at {os.path.basename(op.location.file)}:{op.location.line}"
        b.append(logs.Mark(name, True))
        b.region.ops.append(op)
        b.append(logs.Mark(name, False))
        return op.results

    rewrite(body, mark)


def _has_marks(op: Op) -> bool:
    return any(type(each) is logs.Mark for region in op.regions for each in region.walk())


class _Scopes:
    """Matches each end with its start. A scope is known by the names of those open around it."""

    def __init__(self, body: Region) -> None:
        self.paths: dict[Path, int] = {}
        self.numbers: dict[Op, int] = {}
        #: Whether any is in a loop.
        self.repeat = False
        for start in self._visit(body, []):
            raise CompilationError(start.location, f"the scope {start.scope!r} never ends")

    def _visit(self, region: Region, opened: list[logs.Mark]) -> list[logs.Mark]:
        for op in region.ops:
            if type(op) is logs.Mark:
                opened = self._start(op, opened) if op.starts else self._end(op, opened)
            elif not _has_marks(op):
                continue
            elif type(op) is ops.If:
                # One branch may return early, which leaves to the other the end that follows.
                opened = min((self._visit(each, opened) for each in op.regions), key=len)
            elif isinstance(op, ops.For | ops.While):
                self.repeat = True
                if type(op) is ops.While and any(type(o) is logs.Mark for o in op.test.walk()):
                    raise CompilationError(op.location, "a loop's condition cannot hold a scope")
                opened = self._visit(op.body, opened)
            else:
                raise CompilationError(op.location, "a scope cannot be in a function of elements")
        return opened

    def _start(self, op: logs.Mark, opened: list[logs.Mark]) -> list[logs.Mark]:
        path = tuple(each.scope for each in (*opened, op))
        self.numbers[op] = self.paths.setdefault(path, len(self.paths))
        if len(self.paths) > MOST_SCOPES:
            raise CompilationError(op.location, f"a kernel has at most {MOST_SCOPES} scopes")
        return [*opened, op]

    def _end(self, op: logs.Mark, opened: list[logs.Mark]) -> list[logs.Mark]:
        for start in reversed(opened):
            if start.scope == op.scope:
                self.numbers[op] = self.numbers[start]
                return [other for other in opened if other is not start]
        raise CompilationError(op.location, f"the scope {op.scope!r} ends, but has not started")


class _Log:
    def __init__(
        self, function: Function, mode: modes.InstrumentationMode, layout: Layout, target: GPUTarget
    ) -> None:
        self.function, self.layout, self.backend = function, layout, target.backend
        self.is_near = mode.buffer_type == "shared"
        self.pins = Optimize.SCHED_BARRIERS in mode.optimizations
        self.defers = Optimize.SCHED_STORES in mode.optimizations
        self.b = Builder(function.body, function.location)

    def write_scopes(self, numbers: dict[Op, int]) -> None:
        self.numbers = numbers
        body = self.function.body
        work, body.ops = body.ops, []
        self._find_own_memory()
        self._write_header()
        count = self._thread(work, self._number(0))
        self.b.location = self.function.location
        if self.is_near and self.layout.flushes:
            unwritten = self._do("rem", count, self.layout.capacity)
            self._copy(self._do("sub", count, unwritten), unwritten)
        elif self.is_near:
            self._copy(self._number(0), self._do("min", count, self.layout.capacity))
        self._put(Header.COUNT, self.b.cast(count, i64))

    # Arithmetic on scalars. A Python number takes the type of the other operand.

    def _number(self, value: int) -> Value:
        return self.b.constant(value, u32)

    def _like(self, model: Value, value: Value | int) -> Value:
        element: Any = model.element
        return value if isinstance(value, Value) else self.b.constant(value, element)

    def _do(self, kind: ops.BinaryKind, lhs: Value, rhs: Value | int) -> Value:
        return self.b.binary(kind, lhs, self._like(lhs, rhs))

    def _test(self, predicate: ops.Predicate, lhs: Value, rhs: Value | int) -> Value:
        return self.b.compare(predicate, lhs, self._like(lhs, rhs))

    def _advance(self, address: Value, words: Value) -> Value:
        words = self.b.cast(words, i64)
        if address.element.is_pointer:
            return self.b.emit(ops.AddPointer(address, words))
        return self._do("add", address, self._do("mul", words, WORD))

    # The start of a program

    def _add_argument(self, name: str, type: Type) -> Value:
        arguments = self.function.body.arguments
        arguments.append(argument := Value(type, name=name))
        self.function.facts[argument] = Facts(alias_group=len(arguments))
        return argument

    def _find_own_memory(self) -> None:
        b, layout = self.b, self.layout
        memory = self._add_argument("log", Type(logs.FAR))
        programs = b.cast(self._add_argument("log_programs", Type(i32)), i64)
        self.room = b.cast(self._add_argument("log_room", Type(i32)), u32)

        program = b.constant(0, i64)
        for axis in (2, 1, 0):
            size, own = (
                b.cast(b.emit(query(axis)), i64) for query in (ops.NumPrograms, ops.ProgramId)
            )
            program = self._do("add", self._do("mul", program, size), own)
        self.records, slot = self._find_unit()
        self.enabled = self._do("and", self.records, self._test("lt", program, programs))

        index = self._do("add", self._do("mul", program, len(layout.units)), b.cast(slot, i64))
        self.header = self._advance(memory, self._do("mul", index, len(Header)))
        headers = self._do("mul", programs, len(layout.units) * len(Header))
        before = self._do("mul", index, b.cast(self.room, i64))
        self.far = self.buffer = self._advance(memory, self._do("add", headers, before))
        if self.is_near or self.backend == "cpu":
            words = len(layout.units) * layout.capacity if self.is_near else 1
            self.space = b.emit(logs.Space(words * WORD))
        if self.is_near:
            self.buffer = self._advance(self.space, self._do("mul", slot, layout.capacity))

    def _find_unit(self) -> tuple[Value, Value]:
        """Whether this warp records, and its position among those that do."""
        warp, units = self.b.cast(self.b.emit(logs.Warp()), u32), self.layout.units
        unit = self._do("div", warp, self.layout.warps)
        leads = self._test("eq", self._do("rem", warp, self.layout.warps), 0)
        if units == list(range(len(units))):
            return self._do("and", leads, self._test("lt", unit, len(units))), unit
        chosen, slot = self.b.constant(0, i1), self._number(0)
        for position, number in enumerate(units):
            is_it = self._test("eq", unit, number)
            chosen = self._do("or", chosen, is_it)
            slot = self.b.select(is_it, self._number(position), slot)
        return self._do("and", leads, chosen), slot

    def _put(self, word: Header, value: Value) -> None:
        self.b.append(
            logs.Write(self._advance(self.header, self._number(word)), value, self.enabled)
        )

    def _write_header(self) -> None:
        time, processor = self._whereabouts()
        self._put(Header.TIME, time)
        self._put(Header.PROCESSOR, self.b.cast(processor, i64))
        # The first real record overwrites this one, whose cost `time_shift` takes off.
        first = self._read_clock()
        self.b.append(logs.Write(self.buffer, first, self.enabled))
        second = self._read_clock()
        self._put(Header.CLOCK, first)
        self._put(Header.NEXT_CLOCK, second)

    def _whereabouts(self) -> tuple[Value, Value]:
        emit = self.b.emit
        if self.backend == "cuda":
            time = emit(ops.InlineAsm("mov.u64 $0, %globaltimer;", "=l", (), (i64,), pure=False))
            return time, emit(ops.InlineAsm("mov.u32 $0, %smid;", "=r", (), (i32,), pure=False))
        if self.backend == "hip":
            time = emit(ops.ExternCall("__naiad_hip_memrealtime", (), i64, pure=False))
            return time, emit(ops.ExternCall("__naiad_hip_smid", (), i32, pure=False))
        # All cores share the CPU's counter, and each thread has its space at another address.
        return emit(ops.Clock()), self.space

    # Records

    def _read_clock(self) -> Value:
        if self.pins:
            self.b.append(logs.Fence())
        clock = self.b.emit(ops.Clock())
        if self.pins:
            self.b.append(logs.Fence())
        return clock

    def _record(self, mark: logs.Mark, clock: Value, count: Value) -> Value:
        layout, enabled = self.layout, self.enabled
        tag = (2 * self.numbers[mark] + (not mark.starts)) << TAG_SHIFT
        word = self._do("or", self._do("and", clock, (1 << layout.clock_bits) - 1), tag)
        if layout.flushes and not self.is_near:
            slot, enabled = count, self._do("and", enabled, self._test("lt", count, self.room))
        else:
            slot = count if layout.is_bounded else self._do("rem", count, layout.capacity)
        self.b.append(logs.Write(self._advance(self.buffer, slot), word, enabled))
        if layout.flushes and self.is_near:
            is_full = self._test("eq", slot, layout.capacity - 1)
            amount = self.b.select(is_full, self._number(layout.capacity), self._number(0))
            self._copy(self._do("sub", count, slot), amount)
        return self._do("add", count, 1)

    def _copy(self, first: Value, amount: Value) -> None:
        """Copy the start of the buffer to record `first` of the launch's memory, as far as it fits."""
        first = self._do("min", first, self.room)
        amount = self._do("min", amount, self._do("sub", self.room, first))
        amount = self.b.cast(self.b.select(self.enabled, amount, self._number(0)), i32)
        self.b.append(logs.Copy(self.buffer, self._advance(self.far, first), amount))

    def _thread(self, work: list[Op], count: Value) -> Value:
        """Append `work` with its marks replaced, and give the count of records after it."""
        waiting: list[tuple[logs.Mark, Value]] = []

        def write_waiting(count: Value) -> Value:
            while waiting:
                count = self._record(*waiting.pop(0), count)
            return count

        for op in work:
            if type(op) is logs.Mark:
                self.b.location = op.location
                waiting.append((op, self._read_clock()))
                if not (self.defers and op.starts):
                    count = write_waiting(count)
            elif _has_marks(op):
                count = self._thread_through(op, write_waiting(count))
            else:
                self.b.region.ops.append(op)
        return write_waiting(count)

    def _thread_through(self, op: Op, count: Value) -> Value:
        is_loop = isinstance(op, ops.For | ops.While)
        if isinstance(op, ops.For | ops.While):
            op.inits += (count,)
        for region in op.regions:
            if is_loop:
                region.arguments.append(count := Value(count.type))
            if type(op) is ops.While and region is op.test:
                continue
            work, region.ops = region.ops, []
            with self.b.inside(region):
                region.yields += (self._thread(work, count),)
        op.results += (Value(count.type, op),)
        self.b.region.ops.append(op)
        return op.results[-1]
