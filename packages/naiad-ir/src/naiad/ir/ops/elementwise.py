"""Ops that compute each result element from the operands' elements at the same index."""

from __future__ import annotations

from typing import Literal

from naiad.ir.core import Effect, Op, Region, Value, op
from naiad.ir.functions import result_of
from naiad.ir.types import Element, Number, Type, i1

UnaryKind = Literal["neg", "abs"]
BinaryKind = Literal[
    "add", "sub", "mul", "div", "rem", "min", "max", "min_nan", "max_nan",
    "and", "or", "xor", "shl", "shr", "mulhi",
]  # fmt: skip
Predicate = Literal["eq", "ne", "lt", "le", "gt", "ge"]
Rounding = Literal["rtne", "rtz"]

_INTEGER_ONLY = frozenset({"and", "or", "xor", "shl", "shr", "mulhi"})
_FLOAT_ONLY = frozenset({"min_nan", "max_nan"})


class Elementwise(Op):
    """All operands and results have one shape. Broadcasting is a separate op."""

    def common_type(self, *values: Value) -> Type:
        first = values[0].type
        self.require(all(value.type == first for value in values), "operands of one type")
        return first

    def shaped_like_operands(self, element: Element) -> Type:
        shapes = {operand.shape for operand in self.operands} or {()}
        self.require(len(shapes) == 1, "operands of one shape")
        return Type(element, shapes.pop())


@op("unary")
class Unary(Elementwise):
    """Negate, or take the magnitude.

    Integers wrap. Of a float, only the sign bit changes. A format without -0.0 keeps its zero and
    its NaN as they are.
    """

    kind: UnaryKind
    source: Value

    def infer(self) -> Type:
        self.require(not self.source.element.is_pointer, "a number")
        return self.source.type


@op("binary")
class Binary(Elementwise):
    """Arithmetic in the operands' type. Nothing traps.

    Integers wrap. Their `div` and `rem` truncate, `x div 0` is 0 and `x rem 0` is `x`. A shift
    reads its amount as unsigned, and by the width or more it shifts every bit out. `shr` and
    `mulhi`, the upper half of the double-width product, follow the type's signedness.

    A float result is rounded once, to nearest even, and `rem` has the sign of `lhs`. `min` and
    `max` skip a NaN, while `min_nan` and `max_nan` return it. Which of two zeros they give is open.
    On a GPU, `div` of `f32` may be off by 2 ulp, as in Triton.
    """

    kind: BinaryKind
    lhs: Value
    rhs: Value

    def infer(self) -> Type:
        element = self.lhs.element
        self.require(not element.is_pointer, "numbers")
        barred = _INTEGER_ONLY if element.is_float else _FLOAT_ONLY
        self.require(self.kind not in barred, f"a type that has `{self.kind}`")
        return self.common_type(self.lhs, self.rhs)


@op("fma")
class Fma(Elementwise):
    """Compute `a * b + c`, rounding once. Types narrower than `f32` compute in `f32` first."""

    a: Value
    b: Value
    c: Value

    def infer(self) -> Type:
        self.require(self.a.element.is_float, "floats")
        return self.common_type(self.a, self.b, self.c)


@op("compare")
class Compare(Elementwise):
    """Compare numbers or addresses. With a NaN only `ne` holds."""

    predicate: Predicate
    lhs: Value
    rhs: Value

    def infer(self) -> Type:
        return self.common_type(self.lhs, self.rhs).with_element(i1)


@op("select")
class Select(Elementwise):
    """Choose between two values."""

    condition: Value
    if_true: Value
    if_false: Value

    def infer(self) -> Type:
        self.require(self.condition.element is i1, "an i1 condition")
        return self.shaped_like_operands(self.common_type(self.if_true, self.if_false).element)


@op("cast")
class Cast(Elementwise):
    """Convert a number to another format, rounding once.

    Any nonzero value becomes a true `i1`. Integers extend by their own signedness and truncate by
    wrapping. Floats become integers by truncating and saturating, with NaN as 0. Conversion to an
    8-bit float saturates too, infinities included, and keeps NaN. `rounding` applies between floats.

    `promotion` says that the type rules made the cast and the user did not write it. It changes no
    result here, but `widen_offsets` sees through such a cast.
    """

    source: Value
    to: Number
    rounding: Rounding = "rtne"
    promotion: bool = False

    def infer(self) -> Type:
        self.require(not self.source.element.is_pointer, "a number")
        return self.source.type.with_element(self.to)


@op("bitcast")
class Bitcast(Elementwise):
    """Read the same bits as another type. This also converts pointers to and from integers."""

    source: Value
    to: Element

    def infer(self) -> Type:
        self.require(self.source.element.bits == self.to.bits, f"a source as wide as {self.to}")
        return self.source.type.with_element(self.to)


@op("addptr")
class AddPointer(Elementwise):
    """Advance by `offset` elements. The offset first extends to 64 bits by its own signedness."""

    pointer: Value
    offset: Value

    def infer(self) -> Type:
        suits = self.pointer.element.is_pointer and self.offset.element.is_integer
        self.require(suits, "a pointer and an integer")
        return self.shaped_like_operands(self.pointer.element)


@op("math")
class Math(Elementwise):
    """Apply a function of `naiad.ir.functions`. With `fast`, a GPU may use its approximation."""

    function: str
    arguments: tuple[Value, ...]
    fast: bool = False

    def infer(self) -> Type:
        result = result_of(self.function, tuple(value.element for value in self.arguments))
        self.require(result, f"arguments that `{self.function}` is defined for")
        assert result is not None
        return self.shaped_like_operands(result)


@op("hint")
class Hint(Elementwise):
    """Give `source` back, with the user's promise for each axis."""

    source: Value
    kind: Literal["multiple_of", "max_contiguous", "max_constancy"]
    amounts: tuple[int, ...]

    def infer(self) -> Type:
        self.require(len(self.amounts) == max(len(self.source.shape), 1), "an amount for each axis")
        return self.source.type


class Foreign(Elementwise):
    """Code that the compiler cannot see into."""

    pure: bool

    @property
    def effects(self) -> Effect:
        return Effect.NONE if self.pure else ~Effect.NONE


@op("extern")
class ExternCall(Foreign):
    """Call a scalar function of a bitcode library for each element."""

    symbol: str
    arguments: tuple[Value, ...]
    returns: Element
    pure: bool = True
    library_path: str = ""

    def infer(self) -> Type:
        return self.shaped_like_operands(self.returns)


@op("asm")
class InlineAsm(Foreign):
    """Run the target's assembly on `pack` elements at a time."""

    text: str
    constraints: str
    arguments: tuple[Value, ...]
    returns: tuple[Element, ...]
    pure: bool = True
    pack: int = 1

    def infer(self) -> tuple[Type, ...]:
        return tuple(self.shaped_like_operands(element) for element in self.returns)


@op("map")
class Map(Elementwise):
    """Run a scalar region, which may branch and loop, on `pack` elements at a time.

    The region takes `pack` scalars of the first source, then of the second, and so on. It yields
    its results in the same order.
    """

    sources: tuple[Value, ...]
    body: Region
    pack: int = 1

    def infer(self) -> tuple[Type, ...]:
        self.require(self.sources and self.pack > 0, "a source and a positive `pack`")
        self.require(self.sources[0].type.size % self.pack == 0, "a size that `pack` divides")
        count = len(self.sources) * self.pack
        self.require(len(self.body.arguments) == count, f"a region that takes {count} scalars")
        scalars = [Type(source.element) for source in self.sources for _ in range(self.pack)]
        self.require([a.type for a in self.body.arguments] == scalars, "a region that takes them")
        firsts = self.body.yields[:: self.pack]
        packed = [Type(value.element) for value in firsts for _ in range(self.pack)]
        self.require([v.type for v in self.body.yields] == packed, "a region that yields scalars")
        return tuple(self.shaped_like_operands(value.element) for value in firsts)
