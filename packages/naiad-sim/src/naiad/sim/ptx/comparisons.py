"""Comparisons and selection."""

from __future__ import annotations

from naiad.sim.code import EQUAL, GREATER, LESS, UNORDERED, ZERO, Register, form
from naiad.sim.ptx.statement import HALVES, SCALARS, Statement, decodes, width
from naiad.sim.ptx.translator import Translator

_ORDERED = {
    "eq": EQUAL,
    "ne": LESS | GREATER,
    "lt": LESS,
    "le": LESS | EQUAL,
    "gt": GREATER,
    "ge": GREATER | EQUAL,
}
_UNSIGNED = {"lo": LESS, "ls": LESS | EQUAL, "hi": GREATER, "hs": GREATER | EQUAL}
_FLOAT = {
    **_ORDERED,
    **{f"{name}u": relation | UNORDERED for name, relation in _ORDERED.items()},
    "num": LESS | EQUAL | GREATER,
    "nan": UNORDERED,
}

#: What `set` gives for true, in one element of its result.
_TRUE = {"u16": -1, "s16": -1, "u32": -1, "s32": -1, "f32": 0x3F800000}
_TRUE |= {"f16": 0x3C00, "f16x2": 0x3C00, "bf16": 0x3F80, "bf16x2": 0x3F80}


def _compare(t: Translator, s: Statement, type: str, both: bool) -> list[Register]:
    """The truth for each element; for a scalar with `both`, the truth and its complement."""
    combine = s.take(("and", "or", "xor"))
    _, a, b, *other = s.expect(4 if combine else 3)
    sources = t.source(a, type), t.source(b, type)
    if type[0] in "us":
        relations = _ORDERED | _UNSIGNED if type[0] == "u" else _ORDERED
        truths = [t.compute("compare", type, *sources, relation=relations[s.need(relations)])]
    else:
        relation, flush = _FLOAT[s.need(_FLOAT)], type != "f64" and s.flag("ftz")
        truths = [
            t.compute("float_compare", type, *sources, relation=relation, flush_sources=flush)
        ]
    if type.endswith("x2"):
        truths.append(t.compute("shift_right", "u32", truths[0], t.constant(1)))
    elif both:
        truths.append(t.compute("not", "u1", truths[0]))
    if combine:
        third = t.source(other[0], "u1")
        truths = [t.compute(combine, "u1", truth, third) for truth in truths]
    return truths


@decodes("setp")
def set_predicate(t: Translator, s: Statement) -> None:
    first, second = t.result_pair(s.expect(3, 4)[0])
    truths = _compare(t, s, s.type((*SCALARS, *HALVES)), both=second is not None)
    for result, truth in zip((first, second), truths, strict=False):
        if result is not None:
            t.compute("move", "u1", truth, into=result)


@decodes("set")
def set_value(t: Translator, s: Statement) -> None:
    true = t.constant(_TRUE[s.need(_TRUE)])
    truths = _compare(t, s, s.type((*SCALARS, *HALVES)), both=False)
    values = [t.compute("select", "u32", true, ZERO, truth) for truth in truths]
    t.compute("pack", "u16x2" if len(values) == 2 else "u32", *values, into=t.result(s.operands[0]))


@decodes("selp", "slct")
def select(t: Translator, s: Statement) -> None:
    type = s.type(SCALARS)
    result, a, b, condition = s.expect(4)
    if s.name == "selp":
        chosen = t.source(condition, "u1")
    elif s.need(("s32", "f32")) == "s32":
        chosen = t.compute("compare", "s32", t.source(condition), ZERO, relation=_ORDERED["ge"])
    else:
        value, flush = t.source(condition, "f32"), s.flag("ftz")
        chosen = t.compute(
            "float_compare", "f32", value, relation=_FLOAT["ge"], flush_sources=flush
        )
    sources = t.source(a, type), t.source(b, type), chosen
    pointers = 0b11 if width(type) == 64 else 0
    t.emit(form("select", type, pointer_sources=pointers), (t.result(result),), sources)


@decodes("testp")
def classify(t: Translator, s: Statement) -> None:
    type = s.type(("f32", "f64"))
    smallest, infinity = (1 << 23, 0xFF << 23) if type == "f32" else (1 << 52, 0x7FF << 52)
    # Each class is a range of magnitudes, or what lies outside one. PTX takes zero to be normal.
    classes = {
        "finite": (0, infinity),
        "infinite": (infinity, infinity + 1),
        "number": (0, infinity + 1),
        "notanumber": (infinity + 1, 1 << width(type) - 1),
        "normal": (smallest, infinity),
        "subnormal": (1, smallest),
    }
    start, stop = classes[name := s.need(classes)]
    result, source = s.expect(2)
    bits = f"u{width(type)}"
    magnitude = t.compute("float_absolute", type, t.source(source, type))
    distance = t.compute("subtract", bits, magnitude, t.constant(start))
    inside = t.compute("compare", bits, distance, t.constant(stop - start), relation=LESS)
    zero = t.compute("compare", bits, magnitude, relation=EQUAL) if name == "normal" else ZERO
    t.compute("or", "u1", inside, zero, into=t.result(result))
