"""The signatures of the functions that the `math` op applies.

The names are those of `tl.extra.libdevice`, and so are the types, oddities included: a conversion
to an unsigned integer gives its bits as a signed one, and `signbit` gives an `i32`.
"""

from typing import Literal, NamedTuple

from naiad.ir.libdevice_table import SYMBOLS
from naiad.ir.types import Element, Number, f32, f64, i1, i32, i64, u32, u64

Signatures = dict[tuple[Element, ...], Number]
#: To nearest even, towards zero, down and up.
Direction = Literal["rn", "rz", "rd", "ru"]
_DIRECTIONS: tuple[Direction, ...] = ("rn", "rz", "rd", "ru")


class Conversion(NamedTuple):
    """A change of format. To an integer it saturates, and NaN gives 0."""

    source: Number
    to: Number
    direction: Direction


_C_NAMES = {f32: "float", f64: "double", i32: "int", u32: "uint", i64: "ll", u64: "ull"}

CONVERSIONS = {
    f"{_C_NAMES[source]}2{_C_NAMES[to]}_{direction}": Conversion(source, to, direction)
    for source in _C_NAMES
    for to in _C_NAMES
    if (source.is_float or to.is_float) and source is not to and (source, to) != (f32, f64)
    for direction in _DIRECTIONS
    if direction == "rn" or (source.bits, to) != (32, f64)
}

#: Operations whose exact result is rounded once in a stated direction.
ROUNDED: dict[str, tuple[str, Direction]] = {
    f"{operation}_{direction}": (operation, direction)
    for operation in ("add", "sub", "mul", "div", "fma", "rcp", "sqrt")
    for direction in _DIRECTIONS
}

#: Functions that read their argument's bits as another type.
REINTERPRETATIONS = {
    "float_as_int": (f32, i32),
    "float_as_uint": (f32, i32),
    "int_as_float": (i32, f32),
    "uint_as_float": (u32, f32),
    "double_as_longlong": (f64, i64),
    "longlong_as_double": (i64, f64),
}

#: Functions that mean the same as another. A GPU may approximate the `fast_` ones.
SYNONYMS = {
    **{
        f"fast_{name}f": name
        for name in ("cos", "exp", "exp10", "log", "log10", "log2", "pow", "sin", "tan", "tanh")
    },
    "fast_dividef": "div_rn",
    "fma": "fma_rn",
    "sqrt": "sqrt_rn",
    "nearbyint": "rint",
    "scalbn": "ldexp",
}


#: libdevice has no boolean, and answers these with an `i32`.
_PREDICATES = ("finitef", "isfinited", "isinf", "isnan")
#: These are kinds of the `binary` op.
_OMITTED = ("max", "min")


def _from_libdevice() -> dict[str, Signatures]:
    functions: dict[str, Signatures] = {}
    for name, arguments, result, _ in SYMBOLS:
        if name not in _OMITTED:
            functions.setdefault(name, {})[arguments] = i1 if name in _PREDICATES else result
    return functions


FUNCTIONS = _from_libdevice()


def result_of(function: str, arguments: tuple[Element, ...]) -> Number | None:
    """The result type, or None if there is no such function for these arguments."""
    return FUNCTIONS.get(function, {}).get(arguments)
