"""The tile IR: types, ops, the text form, analyses, target-neutral passes and the evaluator."""

from naiad.ir.builder import Builder, new_region
from naiad.ir.cloning import clone
from naiad.ir.core import Effect, Facts, Function, IRError, Op, Region, Value, op
from naiad.ir.location import Location
from naiad.ir.parser import parse_function
from naiad.ir.printer import print_function
from naiad.ir.types import Element, Number, Pointer, Shape, Type
from naiad.ir.verifier import verify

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
    "clone",
    "new_region",
    "op",
    "parse_function",
    "print_function",
    "verify",
]
