"""Computes elements of tiles inside the loop that needs them."""

from __future__ import annotations

from dataclasses import replace

from naiad.cpu.lowering.buffers import Buffer, Index, dense_strides
from naiad.cpu.lowering.context import Context
from naiad.cpu.lowering.prefetch import Prefetcher, read_ahead
from naiad.ir import Op, Value, ops
from naiad.ir.addresses import View, source_axes
from naiad.llvm.arithmetic import lower_elementwise, scalar_type
from naiad.llvm.emitter import Reg, Values, const_vector, type_text
from naiad.llvm.mathlib import lower_math


class Reader:
    """Evaluates tiles in one body of one loop, each position once.

    A tile that does not vary along the vector comes back as a scalar.
    """

    def __init__(self, cx: Context, passengers: dict[Value, Buffer] | None = None) -> None:
        self.cx = cx
        self.passengers = passengers or {}
        self.known: dict[tuple[Value, Index], Reg] = {}

    def read(self, value: Value, index: Index) -> Reg:
        if not value.shape:
            return self.cx.scalars[value]
        reg = self.known.get((value, index))
        if reg is None:
            self.cx.note_read(value, index.lanes)
            outer = self.cx.attribute_to(value.producer)
            if value in self.passengers:
                reg = self.compute(value, index)
                self.passengers[value].write(self.cx.e, index, reg)
            elif value in self.cx.buffers:
                read_ahead(self.cx, value, index)
                reg = self.cx.buffers[value].read(self.cx.e, index)
            else:
                reg = self.compute(value, index)
            self.cx.e.may_cut()
            self.cx.e.annotation = outer
            self.known[value, index] = reg
        return reg

    def vector(self, value: Value, index: Index) -> Reg:
        return self.cx.e.splat(self.read(value, index), index.lanes)

    def sample(self, view: View, index: Index) -> Reg:
        """A tile of an access's box, at that access's index."""
        return self.read(view.value, index.through(view.axes))

    def compute(self, value: Value, index: Index) -> Reg:
        """Apply the formula of `value`, even if it has a buffer."""
        op, e = value.producer, self.cx.e
        assert op is not None
        if type(op) is ops.Select:
            choices = [self.read(choice, index) for choice in (op.if_true, op.if_false)]
            return self.choose(op.condition, index, *choices)
        if isinstance(op, ops.Elementwise):
            operands = [self.read(operand, index) for operand in op.operands]
            lanes = max((operand.lanes for operand in operands), default=1)
            return self.elementwise(op, [e.splat(operand, lanes) for operand in operands], lanes)
        if type(op) is ops.Iota:
            first = e.splat(e.cast("trunc", index.at[0], "i32"), index.lanes)
            return e.binary("add", const_vector(range(index.lanes), "i32"), first)
        if type(op) is ops.Slice:
            start = e.binary("add", index.at[op.axis], op.start)
            shifted = index.moved(op.axis, start)
            return self.read(op.source, shifted.through(View.of(op.source).axes))
        (source,) = op.operands
        if (axes := source_axes(value)) is not None:
            return self.read(source, index.through(axes))
        regrouped = dense_strides(value.shape, value.element)
        return replace(self.cx.buffers[source], strides=regrouped).read(e, index)

    def choose(self, condition: Value, index: Index, if_true: Reg, if_false: Reg) -> Reg:
        """Keep scalar what does not vary along the vector: LLVM packs a repeated mask into bytes."""
        e, op = self.cx.e, condition.producer
        tests = [condition]
        if type(op) is ops.Binary and op.kind == "and" and condition not in self.cx.buffers:
            repeated = all(type(side.producer) is ops.Broadcast for side in op.operands)
            tests = op.operands if repeated else tests
        for test in tests:
            mask = self.read(test, index)
            lanes = max(reg.lanes for reg in (mask, if_true, if_false))
            if_true = e.select(mask, e.splat(if_true, lanes), e.splat(if_false, lanes))
        return if_true

    def elementwise(self, op: Op, operands: Values, lanes: int) -> Reg:
        e, features = self.cx.e, self.cx.features
        if type(op) is ops.Math:
            elements = [argument.element for argument in op.arguments]
            return lower_math(e, op.function, operands, elements, features)
        if type(op) is ops.ExternCall:
            calls = [[e.extract(operand, lane) for operand in operands] for lane in range(lanes)]
            return e.pack([self.call_extern(op, arguments) for arguments in calls])
        return lower_elementwise(e, op, operands, features)

    def call_extern(self, op: ops.ExternCall, operands: Values) -> Reg:
        e = self.cx.e
        arguments = [
            e.cast("inttoptr", reg, "ptr") if value.element.is_pointer else reg
            for value, reg in zip(op.arguments, operands, strict=True)
        ]
        returns = "ptr" if op.returns.is_pointer else scalar_type(op.returns)
        symbol = "".join(f"\\{byte:02X}" for byte in op.symbol.encode())
        # Even a pure function may trap on arguments that the kernel would never have given it.
        result = e.effect(returns, 1, e.call_text(f'"{symbol}"', type_text(returns), arguments))
        return e.cast("ptrtoint", result, "i64") if op.returns.is_pointer else result


class Pass:
    """The loop of an op over its tile, which also computes passengers and prefetches."""

    def __init__(self, cx: Context, op: Op) -> None:
        self.cx = cx
        riding = cx.plan.passengers.get(cx.plan.timeline.time[op], ())
        self.passengers = {tile: cx.allocate(tile) for tile in riding}
        self.prefetcher = Prefetcher(cx, op)

    def step(self, index: Index) -> Reader:
        self.prefetcher.in_step(index)
        return Reader(self.cx, self.passengers)


def copy_into(cx: Context, target: Buffer, tile: Value) -> None:
    def step(index: Index) -> None:
        target.write(cx.e, index, Reader(cx).read(tile, index))

    cx.sweep(tile.shape, cx.granule // 2, step)
