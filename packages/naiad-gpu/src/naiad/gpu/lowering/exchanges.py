"""What the lanes of a warp do together: changes of layout, and reductions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Regs
from naiad.gpu.layouts.linear import apply, bits, inverse, span, union
from naiad.gpu.layouts.shuffles import plan_shuffle
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.llvm.emitter import Reg

#: The simple combiners that give both partners of an exchange the same bits.
COMMUTATIVE = ("add", "mul", "min", "max", "min_nan", "max_nan", "and", "or", "xor")


def shuffled(t: Thread, elements: Regs, source: Reg | int) -> list[Reg]:
    """One word of elements from another lane: a given one, or one that differs by some bits."""
    e = t.e

    def move(word: Reg) -> Reg:
        if isinstance(source, int):
            return t.isa.shuffle_xor(e, word, source)
        return t.isa.shuffle(e, word, source)

    (word,) = e.to_words(elements)
    if word.scalar == "i64":
        halves = e.reinterpret(word, "i32")
        word = e.reinterpret(e.pack([move(e.extract(halves, k)) for k in range(2)]), "i64")
    else:
        word = e.resize(move(e.resize(word, "i32")), word.scalar)
    return e.from_words([word], elements[0].scalar)


def _choose(t: Thread, choices: Sequence[tuple[int, int]], give: Callable[[int], Regs]) -> Regs:
    """What `give` gives for the index bits that this thread's number selects."""
    options = [give(key) for key in span(index_bit for _, index_bit in choices)]
    for thread_bit, _ in choices:
        has_bit = t.has_bit(thread_bit)
        options = [
            [t.e.select(has_bit, b, a) for a, b in zip(low, high, strict=True)]
            for low, high in zip(options[::2], options[1::2], strict=True)
        ]
    return options[0]


@lowers(gpu.Exchange)
def _exchange(t: Thread, op: gpu.Exchange) -> Tile:
    source, target, size = t.layout(op.source), t.layout(op.result), op.source.type.size
    plan = plan_shuffle(source, target, size, op.source.element.bytes, op.flip)
    assert plan
    tile, registers, inner = t.tiles[op.source], source.registers(size), span(plan.packed)
    to_lane = inverse(source.lanes, size)
    lanes = [apply(to_lane, base) for base in target.threads]

    def fetch(index: int, chosen: int) -> Regs:
        elements = [tile[(index ^ chosen ^ key) & registers] for key in inner]
        if not plan.crosses_lanes:
            return elements
        lane = apply(to_lane, index)
        if source == target:
            return shuffled(t, elements, lane)
        return shuffled(t, elements, t.e.binary("xor", t.linear(lanes), lane))

    result: Tile = {}
    for first in t.registers(op.result, ~union(plan.packed)):
        elements = _choose(t, plan.choices, partial(fetch, first ^ op.flip))
        result.update(zip([first | key for key in inner], elements, strict=True))
    return result


@lowers(gpu.Fold)
def _fold(t: Thread, op: gpu.Fold) -> list[Tile]:
    first, layout = op.sources[0], t.layout(op.sources[0])
    size, tiles = first.type.size, [t.tiles[source] for source in op.sources]
    within = span(bits(layout.registers(size) & op.bits))
    lanes = sum(1 << k for k, base in enumerate(layout.lanes) if base & op.bits)
    to_result = inverse(bits(size - 1 & ~op.bits), size)
    results: list[Tile] = [{} for _ in tiles]
    for start in t.registers(first, ~op.bits):
        # A tree is as short as a chain, and its steps overlap.
        terms = [[tile[start | key] for tile in tiles] for key in within]
        if (kind := op.simple_kind) and len(terms) > 2:
            total = t.isa.reduce_registers(t.e, kind, first.element, [term[0] for term in terms])
            terms = [[total]] if total else terms
        while len(terms) > 1:
            terms = [
                t.call(op.combiner, a + b) for a, b in zip(terms[::2], terms[1::2], strict=True)
            ]
        for result, total in zip(results, _across_lanes(t, op, terms[0], lanes), strict=True):
            result[apply(to_result, start)] = total
    return results


def _across_lanes(t: Thread, op: gpu.Fold, values: list[Reg], lanes: int) -> list[Reg]:
    kind = op.simple_kind
    whole, element = lanes == t.isa.warp_size - 1, op.sources[0].element
    if kind and whole and (total := t.isa.reduce_warp(t.e, kind, element, values[0])):
        return [total]
    for bit in bits(lanes):
        values = t.call(op.combiner, values + [shuffled(t, [value], bit)[0] for value in values])
    if lanes and kind not in COMMUTATIVE:
        # Each lane has combined in another order, but copies must be equal.
        leader = t.e.binary("and", t.number, ~lanes)
        values = [shuffled(t, [value], leader)[0] for value in values]
    return values
