"""Shared memory: buffers, rings, and transfers to and from registers."""

from __future__ import annotations

from collections.abc import Callable

from naiad.gpu import ops as gpu
from naiad.gpu.emitter import word_types
from naiad.gpu.isa import Address
from naiad.gpu.layouts.coalescing import in_memory_order
from naiad.gpu.layouts.linear import apply, inverse, span, union
from naiad.gpu.layouts.registers import Layout
from naiad.gpu.layouts.swizzles import plan_transfer, straight_bits
from naiad.gpu.layouts.visits import all_registers, reading, writing
from naiad.gpu.lowering.demand import WHOLE
from naiad.gpu.lowering.memory import vectors
from naiad.gpu.lowering.thread import Thread, Tile, View, lowers
from naiad.ir import Element, Value
from naiad.llvm.emitter import Reg, const
from naiad.llvm.formats import scalar_type

_MEMORY = "@naiad$shared"
_DECLARATION = f"{_MEMORY} = external addrspace(3) global [0 x i8], align 1024"


def addresses(t: Thread, view: View, threads: tuple[int, ...]) -> Callable[[int], Address]:
    """Gives this thread's address for the rest of an index.

    What cannot meet the thread's own bits is an offset in the instruction, and costs no register.
    """
    bases = [apply(view.swizzle, base) for base in threads]
    own = t.e.binary("xor", t.linear(bases), view.shift)
    shared_bits = union(bases) | view.shift_bits

    def address(index: int) -> Address:
        offset = apply(view.swizzle, index)
        mixed = t.e.binary("xor", own, offset & shared_bits)
        return Address(t.e.binary("add", mixed, view.start), offset & ~shared_bits)

    return address


def read(
    t: Thread,
    view: View,
    element: Element,
    layout: Layout,
    registers: tuple[int, ...],
    fixed: int = 0,
) -> Tile:
    """The elements at `fixed ^ key`, for each key that `registers` span."""
    straight = straight_bits(view.swizzle, element.bytes)
    visit = reading(t.isa, layout, registers)
    if fixed & union(straight):
        # Vectors start at aligned addresses, so none may cover a bit that is fixed.
        straight = straight[: next(k for k, bit in enumerate(straight) if bit & fixed)]
        visit = visit._replace(matrix_moves=(), column_load=None)
    transfer = plan_transfer(visit, straight, element.bytes)
    address, inner = addresses(t, view, transfer.lanes + layout.warps), span(transfer.inner)
    types, tile = word_types(element.bytes, len(inner)), Tile()
    for first in span(transfer.outer):
        if transfer.is_column_load:
            words = t.isa.load_column(t.e, address(first ^ fixed))
        else:
            words = t.isa.load_shared(t.e, address(first ^ fixed), types, transfer.matrix_move)
        elements = t.e.from_words(words, scalar_type(element))
        tile.update(zip([first | key for key in inner], elements, strict=True))
    return tile


def write(t: Thread, value: Value, layout: Layout, tile: Tile) -> None:
    view, size = t.views[value], value.element.bytes
    visit = writing(t.isa, layout, all_registers(value, layout))
    transfer = plan_transfer(visit, straight_bits(view.swizzle, size), size)
    address, inner = addresses(t, view, transfer.lanes + layout.warps), span(transfer.inner)
    for first in span(transfer.outer):
        words = t.e.to_words([tile[first | key] for key in inner])
        t.isa.store_shared(t.e, address(first), t.owns(layout), words, transfer.matrix_move)


def shared_memory(t: Thread) -> Reg:
    """The address at which the program's shared memory starts."""
    t.e.declarations[_MEMORY] = _DECLARATION
    return t.e.pure("i32", 1, f"ptrtoint ptr addrspace(3) {_MEMORY} to i32")


@lowers(gpu.Allocate)
def _allocate(t: Thread, op: gpu.Allocate) -> None:
    t.views[op.result] = View(t.e.binary("add", shared_memory(t), op.offset), op.swizzle)


@lowers(gpu.Write)
def _write(t: Thread, op: gpu.Write) -> None:
    if type(op.view.producer) is gpu.Acquire:
        t.isa.before_refill(t.e)
    write(t, op.view, t.layout(op.value), t.tiles[op.value])


@lowers(gpu.Read)
def _read(t: Thread, op: gpu.Read) -> Tile:
    layout, view = t.layout(op.result), t.views[op.view]
    registers = all_registers(op.view, layout)
    # The layout from which a slice is at hand may give each thread all of the sliced axis.
    tile = Tile()
    for start, varying in t.demand.parts(op.result) or [WHOLE]:
        kept = tuple(bit for bit in registers if bit & varying)
        renamed = op.flip & union(kept)
        part = read(t, view, op.view.element, layout, kept, start ^ op.flip ^ renamed)
        tile.update((start | key ^ renamed, element) for key, element in part.items())
    return tile


def _indexed(t: Thread, op: gpu.Pick | gpu.Put) -> dict[int, Address]:
    view, indices = t.views[op.view], t.tiles[op.indices]
    return {
        key: Address(t.e.binary("add", t.linear(view.swizzle, indices[key]), view.start))
        for key in t.registers(op.indices)
    }


@lowers(gpu.Pick)
def _pick(t: Thread, op: gpu.Pick) -> Tile:
    types, scalar = word_types(op.view.element.bytes, 1), scalar_type(op.view.element)
    return {
        key: t.e.from_words(t.isa.load_shared(t.e, address, types), scalar)[0]
        for key, address in _indexed(t, op).items()
    }


@lowers(gpu.Put)
def _put(t: Thread, op: gpu.Put) -> None:
    owner = t.owns(t.layout(op.indices))
    for key, address in _indexed(t, op).items():
        enabled = t.both(owner, t.tiles[op.mask][key] if op.mask else None)
        words = t.e.to_words([t.tiles[op.value][key]])
        if op.adds:
            t.isa.add_shared(t.e, address, enabled, words[0])
        else:
            t.isa.store_shared(t.e, address, enabled, words)


def _slot(t: Thread, ring: Value, slot: Value) -> View:
    buffer, view = ring.producer, t.views[ring]
    assert type(buffer) is gpu.Allocate
    index = t.scalar(slot) if buffer.slots > 1 else const(0, "i32")
    start = t.e.binary("add", view.start, t.e.binary("mul", index, buffer.slot_bytes))
    return View(start, view.swizzle)


@lowers(gpu.Acquire)
def _acquire(t: Thread, op: gpu.Acquire) -> None:
    t.views[op.result] = _slot(t, op.ring, op.slot)


@lowers(gpu.Copy)
def _copy(t: Thread, op: gpu.Copy) -> None:
    layout, view = t.layout(op.pointer), t.views[op.view]
    if op.direct:
        places = inverse(in_memory_order(op.view.shape, op.axis), op.view.type.size)
        view = View(view.start, tuple(place * op.element_bytes for place in places))
    address, owner = addresses(t, view, layout.threads), t.owns(layout)
    for keys, source, mask in vectors(t, op, None):
        t.isa.copy(t.e, op, address(keys[0]), source, len(keys) * op.element_bytes, owner, mask)


@lowers(gpu.Commit)
def _commit(t: Thread, op: gpu.Commit) -> None:
    t.isa.commit(t.e)


@lowers(gpu.Wait)
def _wait(t: Thread, op: gpu.Wait) -> None:
    if op.pending is not None:
        t.isa.wait(t.e, op.pending)
    for ring, view in zip(op.rings, op.results, strict=True):
        t.views[view] = _slot(t, ring, op.slot)


@lowers(gpu.Release)
def _release(t: Thread, op: gpu.Release) -> None:
    """The barrier that it causes, before the next acquisition, does its work."""
