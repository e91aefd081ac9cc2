"""The tile IR: types, ops, the text form, analyses, target-neutral passes and the evaluator."""

from naiad.ir.builder import Builder, new_region
from naiad.ir.core import Effect, Facts, Function, IRError, Op, Region, Value, op
from naiad.ir.location import Location
from naiad.ir.types import Element, Number, Pointer, Shape, Type

__all__ = [
    "Builder",
    "Effect",
    "Element",
    "Facts",
    "Function",
    "IRError",
    "Location",
    "Number",
    "Op",
    "Pointer",
    "Region",
    "Shape",
    "Type",
    "Value",
    "new_region",
    "op",
]
