"""Puts a barrier between any two accesses that may touch one byte from different threads.

That covers shared memory by byte range, and global memory by the arguments that pointers derive
from, so that a program's accesses take effect in the order that it wrote them.

Each op has a summary: the touches that can be reached from its start without a barrier, and those
from which its end can. A barrier goes before the first op that conflicts with what is pending. A
loop's body is scanned a second time with its own pending touches. What was pending before a loop
gets its barrier outside.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from naiad.gpu import async_ops
from naiad.gpu import ops as gpu
from naiad.gpu.layouts.registers import Threads
from naiad.ir import Effect, Function, Op, Region, Value, ops
from naiad.ir.addresses import Patterns, uniform_scalar
from naiad.ir.addresses.views import long_axes
from naiad.ir.origins import Origins, may_overlap, pointer_origins
from naiad.ir.queries import defined_values, used_values, within


class _Shared(NamedTuple):
    start: int
    end: int
    writes: bool


class _Global(NamedTuple):
    op: Op
    writes: bool
    #: The regions of the outermost loop whose back edge the touch has crossed.
    aged: frozenset[Region] = frozenset()


Touch = _Shared | _Global


class _Summary(NamedTuple):
    exposed: frozenset[Touch] = frozenset()
    pending: frozenset[Touch] = frozenset()
    #: Whether some path through has no barrier.
    open: bool = True


_BARRIER = _Summary(open=False)


def place_barriers(function: Function, threads: Threads) -> None:
    _Placer(function, threads).scan(function.body)


def _shared(views: Iterable[Value], writes: bool) -> frozenset[Touch]:
    buffers = filter(None, map(gpu.buffer_of, views))
    return frozenset(_Shared(b.offset, b.end, writes) for b in buffers)


class _Placer:
    def __init__(self, function: Function, threads: Threads) -> None:
        self.function, self.threads = function, threads
        self.origins = pointer_origins(function)
        #: Of every op that all threads reach together: not of those in maps and combiners.
        self.summaries: dict[Op, _Summary] = {}

    def scan(self, region: Region, incoming: Iterable[Touch] = ()) -> _Summary:
        exposed: set[Touch] = set()
        # By kind, so that a long run of unrelated accesses is passed over in one step.
        pending: dict[object, set[Touch]] = defaultdict(set)
        for touch in incoming:
            pending[self.kind(touch)].add(touch)
        members, is_open = list[Op](), True
        for op in region.ops:
            if op not in self.summaries:
                self.summaries[op] = self.summarise(op)
            summary = self.summaries[op]
            if any(self.meets(old, new) for new in summary.exposed for old in pending.values()):
                members.append(barrier := ops.Barrier())
                barrier.location, is_open = op.location, False
                pending.clear()
            members.append(op)
            if is_open:
                exposed |= summary.exposed
            if not summary.open:
                is_open = False
                pending.clear()
            for touch in summary.pending:
                pending[self.kind(touch)].add(touch)
        region.ops = members
        return _Summary(frozenset(exposed), frozenset[Touch]().union(*pending.values()), is_open)

    def summarise(self, op: Op) -> _Summary:
        match op:
            case ops.Barrier() | async_ops.Meet():
                return _BARRIER
            case async_ops.Roles():
                # The producer only loads, and its channels tell it when it may.
                return self.scan(op.consumer)
            case ops.If():
                a, b = self.scan(op.then), self.scan(op.otherwise)
                return _Summary(a.exposed | b.exposed, a.pending | b.pending, a.open or b.open)
            case ops.For():
                first = self.scan(op.body)
                return self.scan(op.body, _aged(first.pending, op.body))._replace(open=True)
            case ops.While():
                test = self.scan(op.test)
                body = self.scan(op.body, test.pending)
                test = self.scan(op.test, _aged(body.pending, op.test, op.body))
                body = self.scan(op.body, test.pending)
                exposed = test.exposed | body.exposed if test.open else test.exposed
                return _Summary(exposed, test.pending, test.open)
            case gpu.Acquire():
                return _Summary(exposed=_shared([op.ring], writes=True))
            case gpu.Wait():
                arrived = () if op.pending is None else op.rings
                return _Summary(pending=_shared(arrived, writes=True))
            case async_ops.GroupWait():
                return _Summary(pending=_shared(op.held, writes=False))
            case gpu.Release() | async_ops.Drain():
                return _Summary(pending=_shared(op.views, writes=False))
            case gpu.Scan() if op.scratch:
                return _Summary(_shared(op.scratch, True), _shared(op.scratch, False), open=False)
            case gpu.Write() | gpu.Put() if type(op.view.producer) is gpu.Allocate:
                touches = _shared([op.view], writes=True)
                return _Summary(touches, touches)
            case gpu.Read() | gpu.Pick() | ops.Dot() | async_ops.GroupDot():
                own = [v for v in op.operands if type(gpu.slot_of(v).producer) is gpu.Allocate]
                return _Summary(_shared(op.operands, writes=False), _shared(own, writes=False))
        touches = frozenset(
            _Global(each, Effect.WRITE in each.effects and type(each) is not gpu.Copy)
            for each in within(op)
            if isinstance(each, ops.Access)
        )
        if type(op) is async_ops.BulkStore:
            return _Summary(touches | _shared([op.view], writes=False), touches)
        return _Summary(touches, touches)

    def kind(self, touch: Touch) -> object:
        """All that `are_related` asks of a touch."""
        if isinstance(touch, _Shared):
            return touch
        return type(touch.op), touch.writes, _ordering(touch.op), self.origins_of(touch)

    def origins_of(self, touch: _Global) -> Origins:
        assert isinstance(touch.op, gpu.Spread)
        return self.origins.get(touch.op.pointer)

    def meets(self, kind: set[Touch], new: Touch) -> bool:
        return self.are_related(next(iter(kind)), new) and any(self.race(old, new) for old in kind)

    def are_related(self, old: Touch, new: Touch) -> bool:
        """Whether their order matters, if different threads make them."""
        if isinstance(old, _Shared) or isinstance(new, _Shared):
            if not (isinstance(old, _Shared) and isinstance(new, _Shared)):
                return False
            return (old.writes or new.writes) and old.start < new.end and new.start < old.end
        if _are_ordered(old.op, new.op):
            return True
        origins = self.origins_of(old), self.origins_of(new)
        return (old.writes or new.writes) and may_overlap(self.function, *origins)

    def race(self, old: Touch, new: Touch) -> bool:
        """Whether two related touches need a barrier."""
        if isinstance(old, _Shared) or isinstance(new, _Shared):
            return True
        first, second = old.op, new.op
        assert isinstance(first, gpu.Spread) and isinstance(second, gpu.Spread)
        if self.commute(first, second):
            return False
        if self.only_first_thread(first) and self.only_first_thread(second):
            return False
        return _are_ordered(first, second) or not self.same_threads(old, new)

    def commute(self, first: Op, second: Op) -> bool:
        """Whether both only accumulate in the same way, so that nobody can see their order."""
        return (
            type(first) is gpu.AtomicUpdate
            and type(second) is gpu.AtomicUpdate
            and first.kind == second.kind != "xchg"
            and first.pointer.type.size > 1 < second.pointer.type.size
            and first.value.element is second.value.element
            and self.used.isdisjoint((first.result, second.result))
        )

    def only_first_thread(self, op: gpu.Spread) -> bool:
        return op.pointer.type.size == 1 and gpu.runs_in_owners(op) and op in self.summaries

    def same_threads(self, old: _Global, new: _Global) -> bool:
        """Whether each byte that both touch is touched by the same one thread."""
        first, second = old.op, new.op
        assert isinstance(first, gpu.Spread) and isinstance(second, gpu.Spread)
        layout = self.threads.layout_of(first.pointer)
        for op in (first, second):
            tile = op.pointer.type
            alike = tile == first.pointer.type and self.threads.layout_of(op.pointer) == layout
            repeated = layout.copies and not gpu.runs_in_owners(op)
            if not alike or repeated or op.contiguous < tile.size or op not in self.summaries:
                return False
        anchor = first.pointer
        if anchor is not second.pointer or self.changes(anchor, old.aged):
            base = self.aligned_base(first.pointer)
            return bool(
                base
                and base is self.aligned_base(second.pointer)
                and not self.changes(base, old.aged)
            )
        return True

    def aligned_base(self, pointer: Value) -> Value | None:
        """A scalar from which the contiguous tile starts a multiple of its own size away."""
        size, axes = pointer.type.size, long_axes(pointer.shape)
        while type(step := pointer.producer) is ops.AddPointer and axes:
            offset = self.patterns[step.offset]
            if offset.divisor(axes[0], size) % size:
                return None
            pointer = step.pointer
        return uniform_scalar(pointer)

    def changes(self, value: Value, loops: Iterable[Region]) -> bool:
        return any(value in defined_values(loop) for loop in loops)

    # Most kernels never ask for these.

    @cached_property
    def patterns(self) -> Patterns:
        return Patterns(self.function)

    @cached_property
    def used(self) -> set[Value]:
        return used_values(self.function.body)


def _ordering(op: Op) -> str:
    return op.ordering if isinstance(op, ops.Atomic) else "relaxed"


def _are_ordered(first: Op, second: Op) -> bool:
    return _ordering(first) in ("acquire", "acq_rel") or _ordering(second) in ("release", "acq_rel")


def _aged(touches: Iterable[Touch], *loop: Region) -> frozenset[Touch]:
    return frozenset(
        touch._replace(aged=frozenset(loop)) if isinstance(touch, _Global) else touch
        for touch in touches
    )
