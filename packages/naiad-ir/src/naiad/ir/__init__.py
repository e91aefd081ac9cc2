"""The tile IR: types, ops, the text form, analyses, target-neutral passes and the evaluator."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from naiad.ir.builder import Builder, new_region
from naiad.ir.cloning import clone
from naiad.ir.core import Effect, Facts, Function, IRError, Op, Region, Value, op
from naiad.ir.location import Location
from naiad.ir.macros import Macro, expand_macros
from naiad.ir.rewriting import rewrite
from naiad.ir.types import Element, Number, Pointer, Shape, Type

if TYPE_CHECKING:
    from naiad.ir.parser import parse_function
    from naiad.ir.printer import print_function
    from naiad.ir.verifier import verify

__all__ = [
    "Builder",
    "Effect",
    "Element",
    "Facts",
    "Function",
    "IRError",
    "Location",
    "Macro",
    "Number",
    "Op",
    "Pointer",
    "Region",
    "Shape",
    "Type",
    "Value",
    "clone",
    "expand_macros",
    "new_region",
    "op",
    "parse_function",
    "print_function",
    "rewrite",
    "verify",
]

# A process that finds its kernels in a cache never needs these.
_LAZY = {"parse_function": "parser", "print_function": "printer", "verify": "verifier"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
        return value
