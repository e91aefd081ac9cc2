"""The signatures of the functions that the `math` op applies.

The names are those of `tl.extra.libdevice`, and so are the types, oddities included: a conversion
to an unsigned integer gives its bits as a signed one, and `signbit` gives an `i32`.
"""

from typing import Literal, NamedTuple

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
_SIGNED = {u32: i32, u64: i64}

CONVERSIONS = {
    f"{_C_NAMES[source]}2{_C_NAMES[to]}_{direction}": Conversion(source, to, direction)
    for source in _C_NAMES
    for to in _C_NAMES
    if (source.is_float or to.is_float) and source is not to and (source, to) != (f32, f64)
    for direction in _DIRECTIONS
    if direction == "rn" or (source.bits, to) != (32, f64)
}

_ROUNDED_ARITIES = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "rcp": 1, "sqrt": 1}
#: Operations whose exact result is rounded once in a stated direction.
ROUNDED: dict[str, tuple[str, Direction]] = {
    f"{operation}_{direction}": (operation, direction)
    for operation in _ROUNDED_ARITIES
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


def _real(arity: int) -> Signatures:
    return {(f32,) * arity: f32, (f64,) * arity: f64}


def _closed(arity: int, *numbers: Number) -> Signatures:
    return {(number,) * arity: number for number in numbers}


def _giving(result: Number, *sources: Number) -> Signatures:
    return {(source,): result for source in sources}


def _each(names: str, signatures: Signatures) -> dict[str, Signatures]:
    return dict.fromkeys(names.split(), signatures)


FUNCTIONS: dict[str, Signatures] = {
    **_each("exp exp2 exp10 expm1 log log2 log10 log1p logb sqrt rsqrt cbrt rcbrt", _real(1)),
    **_each("sin cos tan sinpi cospi asin acos atan sinh cosh tanh asinh acosh atanh", _real(1)),
    **_each("erf erfc erfcx erfinv erfcinv normcdf normcdfinv lgamma tgamma", _real(1)),
    **_each("j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1", _real(1)),
    **_each("floor ceil trunc round rint nearbyint", _real(1)),
    **_each("atan2 copysign fdim fmod remainder nextafter hypot rhypot", _real(2)),
    **_each("fma norm3d rnorm3d", _real(3)),
    **_each("norm4d rnorm4d", _real(4)),
    **_each("ldexp scalbn", {(f32, i32): f32, (f64, i32): f64}),
    **_each("jn yn", {(i32, f32): f32, (i32, f64): f64}),
    "pow": {**_real(2), (f32, i32): f32, (f64, i32): f64},
    **_each("rsqrt_rn saturatef", _closed(1, f32)),
    "rcp64h": _closed(1, f64),
    **_each("isnan isinf", _giving(i1, f32, f64)),
    "finitef": _giving(i1, f32),
    "isfinited": _giving(i1, f64),
    **_each("signbit ilogb", _giving(i32, f32, f64)),
    **_each("llrint llround", _giving(i64, f32, f64)),
    **_each("double2hiint double2loint", _giving(i32, f64)),
    "hiloint2double": {(i32, i32): f64},
    "abs": _closed(1, f32, f64, i32, i64),
    "brev": _closed(1, i32, i64),
    **_each("clz popc ffs", _giving(i32, i32, i64)),
    **_each("hadd rhadd mul24", _closed(2, i32, u32)),
    "mulhi": _closed(2, i32, u32, i64, u64),
    "byte_perm": _closed(3, i32),
    "sad": {(i32, i32, u32): i32, (u32, u32, u32): u32},
    **{name: _closed(1, f32) for name in SYNONYMS if name.startswith("fast_")},
    **_each("fast_powf fast_dividef", _closed(2, f32)),
    **{name: _real(_ROUNDED_ARITIES[operation]) for name, (operation, _) in ROUNDED.items()},
    **{name: _giving(_SIGNED.get(to, to), source) for name, (source, to, _) in CONVERSIONS.items()},
    **{name: _giving(to, source) for name, (source, to) in REINTERPRETATIONS.items()},
}


def result_of(function: str, arguments: tuple[Element, ...]) -> Number | None:
    """The result type, or None if there is no such function for these arguments."""
    return FUNCTIONS.get(function, {}).get(arguments)
