"""Two ops of the language's own, and a pass over them."""

from __future__ import annotations

from naiad.ir import Builder, Function, Macro, Op, Type, Value, op, ops, rewrite
from naiad.ir.types import f32


class Activation(Macro):
    source: Value

    def infer(self) -> Type:
        self.require(self.source.element is f32, "f32")
        return self.source.type

    def over_one_plus_exp(self, b: Builder, numerator: Value) -> Value:
        power = b.emit(ops.Math("exp", (b.emit(ops.Unary("neg", self.source)),)))
        return b.binary("div", numerator, b.binary("add", b.constant(1, f32, power.shape), power))


@op("arrays.sigmoid")
class Sigmoid(Activation):
    source: Value

    def expand(self, b: Builder) -> Value:
        return self.over_one_plus_exp(b, b.constant(1, f32, self.source.shape))


@op("arrays.silu")
class Silu(Activation):
    source: Value

    def expand(self, b: Builder) -> Value:
        return self.over_one_plus_exp(b, self.source)


def recognise_silu(function: Function) -> None:
    """`x * sigmoid(x)` needs no multiplication."""

    def rule(op: Op, b: Builder) -> Value | None:
        if isinstance(op, ops.Binary) and op.kind == "mul":
            for x, other in (op.lhs, op.rhs), (op.rhs, op.lhs):
                if isinstance(other.producer, Sigmoid) and other.producer.source is x:
                    return b.emit(Silu(x))
        return None

    rewrite(function.body, rule)
