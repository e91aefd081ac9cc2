"""Loads and stores of global memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from naiad.gpu import ops as gpu
from naiad.gpu.emitter import word_types
from naiad.gpu.isa import Address, Window
from naiad.gpu.layouts.coalescing import vector_bits
from naiad.gpu.layouts.linear import span, union
from naiad.gpu.lowering.demand import contiguous_bits
from naiad.gpu.lowering.thread import Thread, Tile, lowers
from naiad.llvm.emitter import Reg, const
from naiad.llvm.formats import scalar_type


class Vector(NamedTuple):
    """What one instruction of one thread accesses."""

    keys: list[int]
    address: Address
    enabled: Reg | None


def vectors(t: Thread, op: gpu.Spread, owner: Reg | None) -> Iterator[Vector]:
    within = vector_bits(op, t.layout(op.pointer))
    run, inner = contiguous_bits(op), span(within)
    window, source = None, op.pointer.producer
    if type(source) is gpu.Window:
        window = Window(t.scalar(source.base), t.scalar(source.live) if source.live else None)
    for first in t.registers(op.pointer, ~union(within)):
        distance = (first & run) // (run & -run or 1) * op.element_bytes
        address = Address(t.tiles[op.pointer][first & ~run], distance, window)
        mask = t.tiles[op.mask][first] if op.mask else None
        yield Vector([first | key for key in inner], address, t.both(owner, mask))


@lowers(gpu.Window)
def _window(t: Thread, op: gpu.Window) -> Tile:
    return t.tiles[op.offsets]


@lowers(gpu.Load, gpu.AtomicLoad)
def _load(t: Thread, op: gpu.Load | gpu.AtomicLoad) -> Tile:
    e, result, earlier = t.e, Tile(), len(t.e.effects)
    other = t.tiles[op.other] if isinstance(op, gpu.Load) and op.other else None
    owner = t.owns(t.layout(op.pointer)) if gpu.runs_in_owners(op) else None
    for keys, address, enabled in vectors(t, op, owner):
        if other:
            fill = e.to_words([other[key] for key in keys])
        else:
            fill = [const(0, word) for word in word_types(op.element_bytes, len(keys))]
        words = t.isa.load(e, op, address, enabled, fill)
        result.update(zip(keys, e.from_words(words, scalar_type(op.result.element)), strict=True))
    if isinstance(op, gpu.Load) and not op.volatile and op.cache != ".cv":
        t.plain_loads.update(reg.name for reg in e.effects[earlier:])
    return result


@lowers(gpu.Store)
def _store(t: Thread, op: gpu.Store) -> None:
    value = t.tiles[op.value]
    for keys, address, enabled in vectors(t, op, t.owns(t.layout(op.pointer))):
        t.isa.store(t.e, op, address, enabled, t.e.to_words([value[key] for key in keys]))
