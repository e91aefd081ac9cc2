"""Writes on each access what is known about its addresses, and drops the hints that told it.

`(start + iota) % n` is contiguous only if the dividend is not negative, which is rarely provable
and nearly always so. Where that decides the width of an access, its pointer becomes a choice, on
one scalar test, between a twin with a dividend that is provably not negative and the original.
"""

from __future__ import annotations

from naiad.gpu import ops as gpu
from naiad.gpu.isa import VECTOR_BYTES, Isa
from naiad.gpu.passes.sampling import DEEPEST, is_computable, sample
from naiad.ir import Builder, Function, Number, Op, Value, ops
from naiad.ir.addresses import Patterns
from naiad.ir.addresses.views import long_axes
from naiad.ir.cloning import clone_op
from naiad.ir.idioms import UNSIGNED, against, both, remade, with_number
from naiad.ir.passes.rules import LANEWISE
from naiad.ir.rewriting import rewrite, take_over
from naiad.ir.types import i32

_DESCRIBED: dict[type[Op], type[gpu.Spread]] = {
    ops.Load: gpu.Load,
    ops.Store: gpu.Store,
    ops.AtomicUpdate: gpu.AtomicUpdate,
    ops.AtomicCompareSwap: gpu.AtomicCompareSwap,
    ops.AtomicLoad: gpu.AtomicLoad,
}
_COPIED = LANEWISE | {ops.Broadcast, ops.Reshape, ops.Transpose, ops.Hint}


def describe_accesses(function: Function, isa: Isa) -> None:
    patterns = Patterns(function)

    def describe(op: Op, b: Builder) -> tuple[Value, ...] | None:
        if type(op) not in _DESCRIBED:
            return None
        access = remade(op, _DESCRIBED[type(op)])
        _measure(access, patterns, isa)
        if access.vector < min(access.nearby, _widest(access, isa)):
            access = _guarded(b, access, patterns, isa) or access
        # The results change hands, so that what is known about them stays valid.
        b.region.ops.append(take_over(access, op))
        return op.results

    rewrite(function.body, describe)
    rewrite(function.body, lambda op, _: op.source if type(op) is ops.Hint else None)


def _widest(access: gpu.Spread, isa: Isa) -> int:
    if isinstance(access, ops.AtomicUpdate):
        return max(isa.atomic_width(access), 1)
    return 1 if isinstance(access, ops.Atomic) else VECTOR_BYTES // access.element_bytes


def _measure(access: gpu.Spread, patterns: Patterns, isa: Isa) -> None:
    shape = access.pointer.shape
    if not shape:
        return
    pointer = patterns[access.pointer]

    def lengths(axis: int) -> tuple[int, int, int, int]:
        runs, size = pointer.axes[axis], shape[axis]
        masked = patterns[access.mask].axes[axis].constant if access.mask else size
        vector = min(pointer.aligned(axis), masked, size, _widest(access, isa))
        return vector, min(runs.nearby, size), axis, min(runs.contiguous, size)

    best = max(map(lengths, range(len(shape))))
    access.vector, access.nearby, access.axis, access.contiguous = best


def _guarded(b: Builder, access: gpu.Spread, patterns: Patterns, isa: Isa) -> gpu.Spread | None:
    """The access under a guard, if that makes it wider. What this builds in vain is dead code."""
    twins: dict[Value, Value] = {}
    guard: Value | None = None

    def twin(value: Value, depth: int) -> Value:
        nonlocal guard
        op = value.producer
        if not op or not value.shape or type(op) not in _COPIED or depth > DEEPEST:
            return value
        if value not in twins:
            changed = {operand: twin(operand, depth + 1) for operand in op.operands}
            if type(op) is ops.Binary and op.kind in ("div", "rem"):
                dividend = changed[op.lhs]
                if test := _sign_test(b, dividend, patterns):
                    assert isinstance(dividend.element, Number)
                    guard = both(b, guard, test)
                    changed[op.lhs] = with_number(b, "and", dividend, dividend.element.highest)
            twins[value] = value
            if any(old is not new for old, new in changed.items()):
                b.region.ops.append(copy := clone_op(op, changed))
                twins[value] = copy.result
        return twins[value]

    hopeful = remade(access, type(access), pointer=twin(access.pointer, 0), guarded=True)
    if guard is None:
        return None
    _measure(hopeful, patterns, isa)
    condition = b.emit(ops.Broadcast(guard, access.pointer.shape))
    hopeful.pointer = b.select(condition, hopeful.pointer, access.pointer)
    return hopeful if hopeful.vector > access.vector else None


def _sign_test(b: Builder, dividend: Value, patterns: Patterns) -> Value | None:
    """For a ramp of unknown sign, whether none of it is negative."""
    element, axes = dividend.element, long_axes(dividend.shape)
    if not isinstance(element, Number) or not element.is_signed or len(axes) != 1:
        return None
    pattern, size = patterns[dividend], dividend.type.size
    is_ramp = pattern.axes[axes[0]].contiguous >= size and size <= element.highest
    if pattern.low >= 0 or not is_ramp or not is_computable(dividend):
        return None
    first = sample(b, dividend, [b.constant(0, i32)] * len(dividend.shape))
    return against(b, "le", b.cast(first, UNSIGNED[element.bits]), element.highest - (size - 1))
