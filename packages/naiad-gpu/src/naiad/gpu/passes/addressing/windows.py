"""Replaces the 64-bit addresses of an access by a scalar base and 32-bit byte offsets.

That is exact in two cases: if the pointer tile is a scalar plus tiles whose sum has a known range,
or if it derives from one argument whose storage is small. The base lies almost 2^31 bytes below that
scalar or argument. Every address then has an unsigned offset, whatever the signs of its terms, and
wrapping arithmetic in 32 bits finds it. The offset stays positive even if LLVM moves a constant term
into the instruction, where the hardware would add it without wrapping.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.isa import WINDOW_BYTES, Isa
from naiad.gpu.layouts.moves import MOVES
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.passes.placing.conversions import LayoutBuilder
from naiad.ir import Builder, Function, Op, Pointer, Value, ops
from naiad.ir.addresses import Patterns, uniform_scalar
from naiad.ir.cloning import clone_op
from naiad.ir.origins import pointer_origins
from naiad.ir.passes import eliminate_dead_code
from naiad.ir.remarks import remark
from naiad.ir.rewriting import rewrite
from naiad.ir.types import i64, u32, u64

_BELOW = WINDOW_BYTES - (1 << 31)
#: How far from its scalar a proven address may lie. A small storage begins no further below.
_REACH = (1 << 31) - (1 << 24)
_REPEATS = (ops.Broadcast, ops.Reshape, ops.Transpose, ops.Slice)


class _Split(NamedTuple):
    base: Value
    offsets: Value
    #: A bound on their distance from the base, either way.
    reach: int


def open_windows(function: Function, isa: Isa, threads: Threads) -> None:
    if isa.has_windows:
        rewrite(function.body, _Opener(function, isa, threads).rule)
        eliminate_dead_code(function)


class _Opener:
    """Builds the offsets of every pointer right after it, so they leave the loops that it does."""

    def __init__(self, function: Function, isa: Isa, threads: Threads) -> None:
        self.isa, self.threads = isa, threads
        self.patterns, self.origins = Patterns(function), pointer_origins(function)
        self.small: set[Value] = set()
        if isa.trusts_small_tensors:
            self.small = {v for v, facts in function.facts.items() if facts.pointer_range == 32}
        for op in function.body.walk():
            if type(op) is ops.AddPointer and _may_be_distance(op.offset, function):
                self.small -= self.origins.get(op.pointer) or set()
        self.proven: dict[Value, _Split] = {}
        self.wrapped: dict[Value, Value] = {}

    def rule(self, op: Op, plain: Builder) -> Sequence[Value] | None:
        b = LayoutBuilder(plain.region, plain.location, self.threads)
        if isinstance(op, gpu.Spread) and op.pointer.shape and self.isa.takes_window(op):
            self.open(b, op)
        elif isinstance(op, (ops.AddPointer, *_REPEATS)) and op.result.element.is_pointer:
            if gpu.buffer_of(op.result):
                return None
            b.region.ops.append(op)
            if op.result.shape and (split := self.prove(b, op)):
                self.proven[op.result] = split
            if self.argument_of(op.result):
                self.wrapped[op.result] = self.wrap(b, op)
            return op.results
        return None

    def open(self, b: LayoutBuilder, op: gpu.Spread) -> None:
        if split := self.proven.get(op.pointer):
            base, offsets = split.base, split.offsets
        elif argument := self.argument_of(op.pointer):
            base, offsets = argument, self.offsets_of(b, op.pointer)
        else:
            remark(op, "no buffer instruction: the offsets may need more than 32 bits")
            return
        base = b.emit(ops.AddPointer(base, b.constant(-_BELOW // _size(base), i64)))
        if base.element != op.pointer.element:
            base = b.emit(ops.Bitcast(base, op.pointer.element))
        live, op.mask = _without_scalar(op.mask)
        op.pointer = self.beside(b, op.pointer, gpu.Window(base, offsets, live))

    def prove(self, b: LayoutBuilder, op: Op) -> _Split | None:
        source = op.operands[0]
        if not source.shape:
            return _Split(source, self.repeated(b, op.result, _BELOW), 0)
        if not (split := self.proven.get(source)):
            return None
        if type(op) is not ops.AddPointer:
            moved = self.beside(b, op.result, clone_op(op, {source: split.offsets}))
            return split._replace(offsets=moved)
        base, offsets, reach = split
        # In a small tensor a sum stays whole, as its offsets then serve several bases.
        for term in [op.offset] if self.argument_of(source) else self.terms(op.offset):
            if step := uniform_scalar(term):
                base = b.emit(ops.AddPointer(base, step))
                continue
            pattern = self.patterns[term]
            reach += max(pattern.high, -pattern.low) * _size(source)
            if reach > _REACH:
                return None
            offsets = self.advanced(b, offsets, term, op.result)
        return _Split(base, offsets, reach)

    def terms(self, offset: Value) -> list[Value]:
        """A sum may be taken apart if it wraps as addresses do, or if it never carries."""
        op = offset.producer
        if type(op) is ops.Binary and op.kind == "add":
            for start, rest in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
                step, added = self.patterns[start].common_divisor, self.patterns[rest]
                is_exact = offset.element.bits == 64 or 0 <= added.low <= added.high < step
                if is_exact and uniform_scalar(start):
                    return [start, rest]
        return [offset]

    def argument_of(self, pointer: Value) -> Value | None:
        """The small tensor that `pointer` points into."""
        origins = self.origins.get(pointer)
        return (
            next(iter(origins)) if origins and len(origins) == 1 and origins <= self.small else None
        )

    def wrap(self, b: LayoutBuilder, op: Op) -> Value:
        offsets = self.offsets_of(b, op.operands[0])
        if type(op) is ops.AddPointer:
            return self.advanced(b, offsets, op.offset, op.result)
        return self.beside(b, op.result, clone_op(op, {op.operands[0]: offsets}))

    def offsets_of(self, b: LayoutBuilder, pointer: Value) -> Value:
        argument = self.argument_of(pointer)
        assert argument
        if pointer is argument:
            return b.constant(_BELOW, u32)
        if pointer in self.wrapped:
            return self.wrapped[pointer]
        low = self.beside(
            b, pointer, ops.Cast(self.beside(b, pointer, ops.Bitcast(pointer, u64)), u32)
        )
        start = b.cast(b.emit(ops.Bitcast(argument, u64)), u32)
        shift = self.repeated(b, pointer, b.binary("sub", b.constant(_BELOW, u32), start))
        return self.beside(b, pointer, ops.Binary("add", low, shift))

    def advanced(self, b: LayoutBuilder, offsets: Value, count: Value, model: Value) -> Value:
        """`offsets` plus `count` of the elements that `model` points to."""
        if count.element is not u32:
            count = self.beside(b, model, ops.Cast(count, u32))
        size = self.repeated(b, model, _size(model))
        distance = self.beside(b, model, ops.Binary("mul", count, size))
        return self.beside(b, model, ops.Binary("add", offsets, distance))

    def repeated(self, b: LayoutBuilder, model: Value, number: Value | int) -> Value:
        scalar = number if isinstance(number, Value) else b.constant(number, u32)
        return self.beside(b, model, ops.Broadcast(scalar, model.shape)) if model.shape else scalar

    def beside(self, b: LayoutBuilder, model: Value, op: Op) -> Value:
        """Add an op whose result has the layout of `model`."""
        layout = self.threads.layout_of(model)
        return b.place(op, layout)[0]


def _size(pointer: Value) -> int:
    assert isinstance(pointer.element, Pointer)
    return pointer.element.pointee.bytes


def _without_scalar(mask: Value | None) -> tuple[Value | None, Value | None]:
    """A scalar and a tile whose conjunction is `mask`. Either may be absent."""
    if mask and (scalar := uniform_scalar(mask)):
        return scalar, None
    op = mask and mask.producer
    if type(op) is ops.Binary and op.kind == "and" and (scalar := uniform_scalar(op.rhs)):
        return scalar, op.lhs
    return None, mask


def _may_be_distance(offset: Value, function: Function) -> bool:
    """Whether a 64-bit term comes from outside unscaled, as that from one tensor to another does."""
    pending, seen = [offset], set()
    while pending:
        value = pending.pop()
        op = value.producer
        if value.element.bits < 64 or value in seen:
            continue
        seen.add(value)
        if value.element.is_pointer or value in function.body.arguments:
            return True
        if isinstance(op, ops.Access | gpu.Read):
            return True
        is_scaled = type(op) is ops.Binary and op.kind in ("mul", "shl", "rem", "and")
        if isinstance(op, (ops.Elementwise, gpu.Exchange, *MOVES)) and not is_scaled:
            pending += op.operands
    return False
