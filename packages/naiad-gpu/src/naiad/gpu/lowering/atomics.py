"""Atomic updates. What the hardware lacks is a loop around compare-and-swap."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from naiad.gpu import ops as gpu
from naiad.gpu.isa import Address, Regs
from naiad.gpu.lowering.memory import vectors
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.llvm.arithmetic import binary
from naiad.llvm.emitter import Reg, const
from naiad.llvm.formats import constant, scalar_type

#: The narrowest compare-and-swap. A byte is updated with its neighbour, which is left as it is.
_LEAST_BITS = 16


@lowers(gpu.AtomicUpdate)
def _update(t: Thread, op: gpu.AtomicUpdate) -> Tile:
    e, element, result = t.e, op.value.element, Tile()

    def updated(value: Reg, old: Reg) -> Reg:
        return (
            value if op.kind == "xchg" else binary(e, op.kind, element, old, value, t.isa.features)
        )

    t.isa.fence(e, op, "release")
    for keys, address, enabled in vectors(t, op, t.owns(t.layout(op.pointer))):
        values = [t.tiles[op.value][key] for key in keys]
        if t.isa.atomic_width(op):
            is_used = op.result in t.demand.bits
            words = t.isa.atomic(e, op, address, enabled, e.to_words(values), is_used)
            old = e.from_words(words, scalar_type(element))
        else:
            old = [_retry(t, op, address, enabled, partial(updated, values[0]))]
        result.update(zip(keys, old, strict=False))
    t.isa.fence(e, op, "acquire")
    return result


@lowers(gpu.AtomicCompareSwap)
def _compare_swap(t: Thread, op: gpu.AtomicCompareSwap) -> Tile:
    e, element, result = t.e, op.value.element, Tile()

    def swapped(expected: Reg, value: Reg, old: Reg) -> Reg:
        return e.select(e.compare("eq", old, expected), value, old)

    t.isa.fence(e, op, "release")
    for (key,), address, enabled in vectors(t, op, t.owns(t.layout(op.pointer))):
        expected, value = t.tiles[op.expected][key], t.tiles[op.value][key]
        if element.bits < _LEAST_BITS:
            result[key] = _retry(t, op, address, enabled, partial(swapped, expected, value))
        else:
            words = (e.to_words([reg])[0] for reg in (expected, value))
            old = t.isa.compare_swap(e, op, address, enabled, *words)
            (result[key],) = e.from_words([old], scalar_type(element))
    t.isa.fence(e, op, "acquire")
    return result


def _retry(
    t: Thread,
    op: gpu.AtomicUpdate | gpu.AtomicCompareSwap,
    address: Address,
    enabled: Reg | None,
    update: Callable[[Reg], Reg],
) -> Reg:
    """Apply `update` indivisibly, and give the old element."""
    e, element = t.e, op.value.element
    field, word = f"i{8 * element.bytes}", f"i{max(element.bits, _LEAST_BITS)}"
    shift = const(0, word)
    if field != word:
        exact = e.binary("add", address.base, address.offset)
        address = Address(e.binary("and", exact, -2))
        shift = e.binary("shl", e.resize(e.binary("and", exact, 1), word), 3)

    def attempt(guesses: list[Reg]) -> tuple[Reg, Regs]:
        guess = guesses[0]
        bits = e.resize(e.binary("lshr", guess, shift), field)
        (old,) = e.from_words([bits], scalar_type(element))
        change = e.resize(e.binary("xor", bits, e.to_words([update(old)])[0]), word)
        wanted = e.binary("xor", guess, e.binary("shl", change, shift))
        found = t.isa.compare_swap(e, op, address, None, guess, wanted)
        return e.compare("ne", found, guess), [found, old]

    zero = constant(0, element)
    return e.when(enabled, lambda: e.repeat([const(0, word), zero], attempt)[1:], [zero])[0]
