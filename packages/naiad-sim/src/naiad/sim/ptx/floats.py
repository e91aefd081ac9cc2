"""Floating-point arithmetic. What hardware approximates is computed to the nearest value."""

from __future__ import annotations

from naiad.sim.ptx.statement import FLOATS, HALVES, ROUNDINGS, Statement, decodes, width
from naiad.sim.ptx.translator import Translator

_ARITHMETIC = {
    "add": ("float_add", 2),
    "sub": ("float_subtract", 2),
    "mul": ("float_multiply", 2),
    "fma": ("float_multiply_add", 3),
    "mad": ("float_multiply_add", 3),
}
_ROOTS = {
    "sqrt": "float_square_root",
    "rcp": "float_reciprocal",
    "rsqrt": "float_reciprocal_square_root",
}
_TRANSCENDENTAL = {
    "sin": ("float_sine", ("f32",)),
    "cos": ("float_cosine", ("f32",)),
    "lg2": ("float_log2", ("f32",)),
    "ex2": ("float_exp2", ("f32", *HALVES)),
    "tanh": ("float_tanh", ("f32", *HALVES)),
}

#: The truth table of `a ? b : c`, bit by bit.
_BIT_SELECT = 0xCA


def _flushing(s: Statement, type: str) -> dict[str, bool]:
    flush = type != "f64" and s.flag("ftz")
    return {"flush_sources": flush, "flush_result": flush}


@decodes(*_ARITHMETIC, floats=True)
def arithmetic(t: Translator, s: Statement) -> None:
    (operation, arity), type = _ARITHMETIC[s.name], s.type(FLOATS)
    roundings = ("rn",) if type in HALVES else ROUNDINGS
    rounding = s.need(roundings) if arity == 3 else s.take(roundings) or "rn"
    result, *operands = s.expect(arity + 1)
    sources = [t.source(each, type) for each in operands]
    # With mixed precision, all sources but the last are narrow.
    if type == "f32" and s.name not in ("mul", "mad") and (narrow := s.take(("f16", "bf16"))):
        sources[:-1] = [
            t.compute("float_convert", type, each, source_type=narrow) for each in sources[:-1]
        ]
    t.compute(
        operation,
        type,
        *sources,
        into=t.result(result),
        rounding=ROUNDINGS[rounding],
        saturate=type in ("f32", "f16", "f16x2") and s.flag("sat"),
        relu=type in HALVES and arity == 3 and s.flag("relu"),
        **_flushing(s, type),
    )


@decodes("div", floats=True)
def divide(t: Translator, s: Statement) -> None:
    type = s.type(("f32", "f64"))
    mode = s.need((*ROUNDINGS, "approx", "full") if type == "f32" else ROUNDINGS)
    operation = "float_divide_by_reciprocal" if mode == "approx" else "float_divide"
    t.operate(
        s, operation, type, 2, rounding=ROUNDINGS.get(mode, "nearest_even"), **_flushing(s, type)
    )


@decodes(*_ROOTS, floats=True)
def root(t: Translator, s: Statement) -> None:
    operation, type = _ROOTS[s.name], s.type(("f32", "f64"))
    mode = s.need(("approx",) if s.name == "rsqrt" else ("approx", *ROUNDINGS))
    if type == "f64" and mode == "approx" and s.flag("ftz"):
        # These read and write only the upper half of the number.
        result, source = s.expect(2)
        upper = t.constant(-(2**32))
        value = t.compute("and", "u64", t.source(source, type), upper)
        value = t.compute(operation, type, value, flush_sources=True, flush_result=True)
        t.compute("and", "u64", value, upper, into=t.result(result))
    else:
        rounding = ROUNDINGS.get(mode, "nearest_even")
        t.operate(s, operation, type, 1, rounding=rounding, **_flushing(s, type))


@decodes(*_TRANSCENDENTAL, floats=True)
def transcendental(t: Translator, s: Statement) -> None:
    operation, types = _TRANSCENDENTAL[s.name]
    s.need(("approx",))
    type = s.type(types)
    t.operate(s, operation, type, 1, **_flushing(s, type))


@decodes("abs", "neg", floats=True)
def sign(t: Translator, s: Statement) -> None:
    type = s.type(FLOATS)
    t.operate(
        s, "float_absolute" if s.name == "abs" else "float_negate", type, 1, **_flushing(s, type)
    )


@decodes("copysign", floats=True)
def copy_sign(t: Translator, s: Statement) -> None:
    type = s.type(("f32", "f64"))
    result, *sources = s.expect(3)
    sign_bit, (a, b) = t.constant(1 << width(type) - 1), (t.source(each, type) for each in sources)
    t.compute("truth_table", type, sign_bit, a, b, t.constant(_BIT_SELECT), into=t.result(result))


@decodes("min", "max", floats=True)
def extreme(t: Translator, s: Statement) -> None:
    type = s.type(FLOATS)
    operation = f"float_{s.name}imum{'_or_nan' if s.flag('NaN') else ''}"
    flushing = _flushing(s, type)
    result, *sources = s.expect(3, 4) if type == "f32" else s.expect(3)
    values = [t.source(each, type) for each in sources]
    if len(values) == 3:
        if s.flag("abs"):
            values = [t.compute("float_absolute", type, each) for each in values]
        values[:2] = [t.compute(operation, type, *values[:2], into=t.temporary(), **flushing)]
    t.compute(operation, type, *values, into=t.result(result), **flushing)
