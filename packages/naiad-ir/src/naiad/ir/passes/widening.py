"""Recomputes pointer offsets and their masks in 64 bits, for tensors of 2^31 elements or more.

The signed `+`, `-`, `*`, `//` and `select` that lead directly to an offset, or to a comparison in
a mask, get a wide twin. The way there may pass through views, hints, promotions, logic on masks
and control flow. Any other op ends it: its result is extended as it is, so hashes keep their
meaning. Every other use, a loop's trip count included, still sees the wrapped value.

A backward search finds the values that lead to an access. A forward search keeps those that could
have wrapped. Then one walk builds their twins. `eliminate_dead_code` removes unused originals.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from naiad.ir import ops
from naiad.ir.builder import Builder
from naiad.ir.cloning import clone_op
from naiad.ir.core import Function, Op, Region, Value
from naiad.ir.types import Type, i1, i64

_VIEWS = (ops.Broadcast, ops.Reshape, ops.Transpose, ops.Slice, ops.Concat, ops.Gather, ops.Hint)


def _is_arithmetic(op: Op | None) -> bool:
    if type(op) is ops.Unary:
        return op.kind == "neg" and op.source.element.is_signed
    kinds = ("add", "sub", "mul", "div")
    return type(op) is ops.Binary and op.kind in kinds and op.lhs.element.is_signed


def can_wrap(op: Op | None) -> bool:
    """Whether the op's result may differ from what 64 bits would give."""
    return op is not None and _is_arithmetic(op) and op.result.element.bits < 64


def passes_width_on(op: Op) -> bool:
    """Whether the op's result gets a wide twin when its operands have one."""
    if type(op) is ops.Cast:
        source = op.source.element
        return op.promotion and source.is_signed and op.to.is_signed and source.bits <= op.to.bits
    if type(op) is ops.Binary and op.lhs.element is i1:
        return op.kind in ("and", "or", "xor")
    return _is_arithmetic(op) or isinstance(op, (*_VIEWS, ops.Select, ops.Compare))


def _inputs(function: Function) -> dict[Value, Sequence[Value]]:
    """For each value that can have a twin, the values that the twin is made from."""
    inputs: dict[Value, Sequence[Value]] = {}
    for op in function.body.walk():
        if type(op) is ops.If:
            choices = zip(op.then.yields, op.otherwise.yields, strict=True)
            inputs.update(zip(op.results, choices, strict=True))
        elif isinstance(op, ops.For | ops.While):
            inputs.update(zip(op.carried, zip(op.inits, op.body.yields, strict=True), strict=True))
            passed_on = [[carried] for carried in op.carried]
            inputs.update(zip(op.results, passed_on, strict=True))
            if isinstance(op, ops.While):
                inputs.update(zip(op.test.arguments, passed_on, strict=True))
            elif op.index.element.is_signed:
                inputs[op.index] = [op.start]
        elif passes_width_on(op):
            inputs[op.result] = op.operands
    return {v: made for v, made in inputs.items() if v.element.is_signed or v.element is i1}


def _closure(seeds: Iterable[Value], following: Callable[[Value], Sequence[Value]]) -> set[Value]:
    found, pending = set(), list(seeds)
    while pending:
        value = pending.pop()
        if value not in found:
            found.add(value)
            pending += following(value)
    return found


def _values_to_widen(function: Function) -> set[Value]:
    inputs = _inputs(function)
    ends = [op.offset for op in function.body.walk() if type(op) is ops.AddPointer]
    ends += [op.mask for op in function.body.walk() if isinstance(op, ops.Access) and op.mask]
    leading = _closure(ends, lambda value: inputs.get(value, ()))
    users: dict[Value, list[Value]] = defaultdict(list)
    for value in leading:
        for made_from in inputs.get(value, ()):
            users[made_from].append(value)
    wrapping = [v for v in leading if can_wrap(v.producer)]
    return _closure(wrapping, users.__getitem__)


def _wide_type(value: Value) -> Type:
    return value.type if value.element is i1 else value.type.with_element(i64)


class _Widening:
    def __init__(self, chosen: set[Value]) -> None:
        self.chosen = chosen
        self.twins: dict[Value, Value] = {}

    def wide(self, value: Value, b: Builder) -> Value:
        if value in self.twins:
            return self.twins[value]
        return value if value.element is i1 else b.cast(value, i64)

    def new_twin(self, value: Value) -> Value:
        twin = self.twins[value] = Value(_wide_type(value), value.producer, value.name)
        return twin

    def region(self, region: Region, owner: Op | None = None, slots: Sequence[int] = ()) -> None:
        """Build the twins in `region`, and also yield those of the yields at `slots`."""
        pending, region.ops = region.ops, []
        b = Builder(region)
        if type(owner) is ops.For and owner.index in self.chosen:
            b.location = owner.location
            lost = b.binary("sub", self.wide(owner.start, b), b.cast(owner.start, i64))
            self.twins[owner.index] = b.binary("add", b.cast(owner.index, i64), lost)
        for op in pending:
            b.location = op.location
            self.op(op, b)
        region.yields += tuple(self.wide(region.yields[slot], b) for slot in slots)

    def op(self, op: Op, b: Builder) -> None:
        if type(op) is ops.If:
            slots = [slot for slot, result in enumerate(op.results) if result in self.chosen]
            for region in op.regions:
                self.region(region, op, slots)
            op.results += tuple(self.new_twin(op.results[slot]) for slot in slots)
        elif isinstance(op, ops.For | ops.While):
            self.loop(op, b)
        elif type(op) is ops.AddPointer:
            op.offset = self.twins.get(op.offset, op.offset)
        elif type(op) is ops.Block:
            op.map_operands(lambda value: self.twins.get(value, value))
        elif isinstance(op, ops.Access):
            op.mask = op.mask and self.twins.get(op.mask, op.mask)
        elif op.regions:
            for region in op.regions:
                self.region(region)
        elif op.results and op.results[0] in self.chosen:
            twin = clone_op(op, {operand: self.wide(operand, b) for operand in op.operands})
            wide = twin.source if type(twin) is ops.Cast else b.emit(twin)
            self.twins[op.result] = wide
        b.region.ops.append(op)

    def loop(self, op: ops.For | ops.While, b: Builder) -> None:
        slots = [slot for slot, carried in enumerate(op.carried) if carried in self.chosen]
        op.inits += tuple(self.wide(op.inits[slot], b) for slot in slots)
        op.body.arguments += [self.new_twin(op.carried[slot]) for slot in slots]
        if isinstance(op, ops.While):
            op.test.arguments += [self.new_twin(op.test.arguments[slot]) for slot in slots]
            self.region(op.test)
        self.region(op.body, op, slots)
        op.results += tuple(self.new_twin(op.results[slot]) for slot in slots)


def widen_offsets(function: Function) -> None:
    _Widening(_values_to_widen(function)).region(function.body)
