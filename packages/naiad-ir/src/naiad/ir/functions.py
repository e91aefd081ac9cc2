"""The signatures of the functions that the `math` op applies. Names follow libdevice's."""

from naiad.ir.types import Element, Number, f32, f64

Signatures = dict[tuple[Element, ...], Number]


def _real(arity: int) -> Signatures:
    return {(f32,) * arity: f32, (f64,) * arity: f64}


_ONE_ARGUMENT = (
    "ceil", "cos", "erf", "exp", "exp2", "floor", "log", "log2", "rsqrt", "sin", "sqrt", "sqrt_rn",
    "tanh",
)  # fmt: skip

FUNCTIONS: dict[str, Signatures] = {
    **{name: _real(1) for name in _ONE_ARGUMENT},
    "div_rn": _real(2),
}


def result_of(function: str, arguments: tuple[Element, ...]) -> Number | None:
    """The result type, or None if there is no such function for these arguments."""
    return FUNCTIONS.get(function, {}).get(arguments)
