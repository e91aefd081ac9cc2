"""Ops that combine the elements along an axis."""

from __future__ import annotations

import math
from typing import Literal

from naiad.ir.core import Op, Region, Value, op
from naiad.ir.ops.elementwise import Binary, BinaryKind
from naiad.ir.ops.shapes import replace_axis
from naiad.ir.types import Number, Type, i1, i32

Precision = Literal["ieee", "tf32", "tf32x3", "bf16x3", "bf16x6"]


class Combining(Op):
    """`combiner` takes one scalar of each source, then another of each, and yields one of each."""

    sources: tuple[Value, ...]
    axis: int
    combiner: Region

    def check_combiner(self) -> None:
        self.require(len({source.shape for source in self.sources}) == 1, "sources of one shape")
        self.require(0 <= self.axis < len(self.sources[0].shape), f"tiles with axis {self.axis}")
        scalars = [Type(source.element) for source in self.sources]
        takes = [argument.type for argument in self.combiner.arguments]
        gives = [value.type for value in self.combiner.yields]
        self.require(takes == scalars * 2 and gives == scalars, "a combiner of the sources' types")

    @property
    def simple_kind(self) -> BinaryKind | None:
        """The operation, if the combiner only applies one to its two arguments in order."""
        match self.combiner.ops:
            case [Binary() as only] if (
                only.operands == self.combiner.arguments and only.results == self.combiner.yields
            ):
                return only.kind
        return None

    @property
    def neutral(self) -> float | None:
        """A number by which the combiner changes no other, where one is certain."""
        element, kind = self.sources[0].element, self.simple_kind
        # Arithmetic on 8-bit floats saturates their infinities.
        if not kind or not isinstance(element, Number) or (element.is_float and element.bits == 8):
            return None
        if element.is_float:
            floats = {"add": -0.0, "mul": 1.0, "min_nan": math.inf, "max_nan": -math.inf}
            return {**floats, "min": math.nan, "max": math.nan}.get(kind)
        limits = {"min": element.highest, "max": element.lowest, "and": element.wrap(-1)}
        return {**limits, "add": 0, "or": 0, "xor": 0, "mul": 1}.get(kind)


@op("reduce")
class Reduce(Combining):
    """Remove an axis by combining its elements in any order and grouping."""

    sources: tuple[Value, ...]
    axis: int
    combiner: Region

    def infer(self) -> tuple[Type, ...]:
        self.check_combiner()
        return tuple(Type(s.element, replace_axis(s.shape, self.axis)) for s in self.sources)


@op("scan")
class Scan(Combining):
    """Combine every prefix, in any grouping. The combiner's first arguments come earlier in the scan."""

    sources: tuple[Value, ...]
    axis: int
    combiner: Region
    reverse: bool = False

    def infer(self) -> tuple[Type, ...]:
        self.check_combiner()
        return tuple(source.type for source in self.sources)


@op("sort")
class Sort(Op):
    """Sort along the last axis. -0.0 is less than 0.0, and NaN is greater than every number."""

    source: Value
    descending: bool = False

    def infer(self) -> Type:
        self.require(self.source.shape and not self.source.element.is_pointer, "a tile of numbers")
        return self.source.type


@op("histogram")
class Histogram(Op):
    """Count how often each of 0, ..., `bins` - 1 occurs where `mask` holds."""

    source: Value
    bins: int
    mask: Value | None = None

    def infer(self) -> Type:
        source = self.source
        self.require(len(source.shape) == 1 and source.element.is_integer, "a 1-D integer tile")
        self.require(
            not self.mask or self.mask.type == Type(i1, source.shape), "a mask of its shape"
        )
        self.require(self.bins > 0, "at least one bin")
        return Type(i32, (self.bins,))


@op("dot")
class Dot(Op):
    """Compute `acc + a @ b` in any order, over the last two axes; those before them are a batch.

    Products and sums have the type of `acc`, or `f32` if that is a narrower float. `precision` is
    the least that `f32` operands get, and a backend may give more.
    """

    a: Value
    b: Value
    acc: Value
    precision: Precision = "ieee"
    max_imprecise_terms: int = 0
    #: Matrix units round once for many products. This asks a host, which has none, to sum in `f64`.
    wide_sums: bool = False

    def infer(self) -> Type:
        a, b, acc = self.a, self.b, self.acc
        self.require(2 <= len(a.shape) == len(b.shape), "matrices of one rank")
        fits = a.shape[:-2] == b.shape[:-2] and a.shape[-1] == b.shape[-2]
        self.require(fits and acc.shape == (*a.shape[:-1], b.shape[-1]), "shapes MxK, KxN and MxN")
        elements = (a.element, b.element, acc.element)
        one_kind = all(e.is_float for e in elements) or all(e.is_integer for e in elements)
        self.require(one_kind, "all floats or all integers")
        return acc.type
