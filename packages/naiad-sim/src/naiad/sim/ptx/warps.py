"""Instructions in which the lanes of a warp exchange values."""

from __future__ import annotations

from naiad.sim.code import EQUAL, GREATER, LESS, ZERO, Register, form
from naiad.sim.ptx.statement import Statement, decodes
from naiad.sim.ptx.translator import Translator

_REDUCTIONS = {
    "add": ("add", ("u32", "s32")),
    "min": ("minimum", ("u32", "s32", "f32")),
    "max": ("maximum", ("u32", "s32", "f32")),
    "and": ("and", ("b32",)),
    "or": ("or", ("b32",)),
    "xor": ("xor", ("b32",)),
}


def exchange(
    t: Translator,
    operation: str,
    type: str,
    members: Register,
    *sources: Register,
    **options: object,
) -> Register:
    result = t.temporary()
    # A mask of zero must still be checked, and register zero would mean that there is none.
    members = members or t.compute("move", "u32", members)
    t.emit(form(operation, type, **options), (result,), sources, members=members)
    return result


@decodes("shfl")
def shuffle(t: Translator, s: Statement) -> None:
    s.need(("sync",))
    mode, type = s.need(("up", "down", "bfly", "idx")), s.type(("b32",))
    target, value, distance, limits, members = s.expect(5)
    result, predicate = t.result_pair(target)
    lane, five = t.preset("lane"), t.constant(5)
    distance_bits = t.compute("extract_field", type, t.source(distance), ZERO, five)
    clamp = t.compute("extract_field", type, t.source(limits), ZERO, five)
    segment = t.compute("extract_field", type, t.source(limits), t.constant(8), five)

    def within_segment(index: Register) -> Register:
        return t.compute("truth_table", type, segment, lane, index, t.constant(0xCA))

    if mode == "idx":
        wanted = within_segment(distance_bits)
    else:
        step = {"up": "subtract", "down": "add", "bfly": "xor"}[mode]
        wanted = t.compute(step, type, lane, distance_bits)
    relation = EQUAL | (GREATER if mode == "up" else LESS)
    valid = t.compute("compare", "s32", wanted, within_segment(clamp), relation=relation)
    chosen = t.compute("select", type, wanted, lane, valid)
    received = exchange(t, "read_lane", type, t.source(members), t.source(value), chosen)
    if predicate is not None:
        t.compute("move", "u1", valid, into=predicate)
    t.compute("move", type, received, into=result)


@decodes("vote")
def vote(t: Translator, s: Statement) -> None:
    s.need(("sync",))
    mode = s.need(("all", "any", "uni", "ballot"))
    s.need(("b32",) if mode == "ballot" else ("pred",))
    target, condition, mask = s.expect(3)
    result, truth, members = t.result(target), t.source(condition, "u1"), t.source(mask)
    ayes = exchange(t, "ballot", "u32", members, truth)
    if mode == "ballot":
        t.compute("move", "u32", ayes, into=result)
    elif mode == "any":
        t.compute("compare", "u32", ayes, ZERO, into=result, relation=GREATER)
    else:
        voters = exchange(t, "ballot", "u32", members, t.constant(1))
        if mode == "uni":
            voters = t.compute("select", "u32", voters, ZERO, truth)
        t.compute("compare", "u32", ayes, voters, into=result, relation=EQUAL)


@decodes("activemask")
def active_mask(t: Translator, s: Statement) -> None:
    t.compute("ballot", s.type(("b32",)), t.constant(1), into=t.result(s.expect(1)[0]))


@decodes("match")
def match_values(t: Translator, s: Statement) -> None:
    s.need(("sync",))
    mode, type = s.need(("any", "all")), s.type(("b32", "b64"))
    target, value, mask = s.expect(3)
    (result, predicate), members = t.result_pair(target), t.source(mask)
    alike = exchange(t, "match", type, members, t.source(value, type))
    agreed = t.constant(1)
    if mode == "all":
        everyone = exchange(t, "ballot", "u32", members, t.constant(1))
        agreed = t.compute("compare", "u32", alike, everyone, relation=EQUAL)
    if predicate is not None:
        t.compute("move", "u1", agreed, into=predicate)
    t.compute("select", "u32", alike, ZERO, agreed, into=result)


@decodes("redux")
def reduce(t: Translator, s: Statement) -> None:
    s.need(("sync",))
    combine, types = _REDUCTIONS[s.need(_REDUCTIONS)]
    type = s.type(types)
    result, source, members = s.expect(3)
    value = t.source(source, type)
    if type == "f32":
        combine = f"float_{combine}{'_or_nan' if s.flag('NaN') else ''}"
        value = t.compute("float_absolute", type, value) if s.flag("abs") else value
    total = exchange(t, "reduce", type, t.source(members), value, combine=combine)
    t.compute("move", type, total, into=t.result(result))


@decodes("elect")
def elect(t: Translator, s: Statement) -> None:
    s.need(("sync",))
    target, members = s.expect(2)
    (result, predicate), lane = t.result_pair(target), t.preset("lane")
    leader = exchange(t, "reduce", "u32", t.source(members), lane, combine="minimum")
    if predicate is not None:
        t.compute("compare", "u32", leader, lane, into=predicate, relation=EQUAL)
    t.compute("move", "u32", leader, into=result)
