"""Loads, stores and atomics, with their bounds checks."""

import warnings

import numpy as np

from naiad.ir import ops
from naiad.ir.core import Effect
from naiad.ir.errors import NaiadError, OutOfBoundsError, OutOfBoundsWarning
from naiad.ir.evaluator import arithmetic, memory
from naiad.ir.evaluator.elementwise import number_of
from naiad.ir.evaluator.program import Program, meaning
from naiad.ir.formats import Array
from naiad.ir.types import Element, Pointer


def _pointee(op: ops.Access) -> Element:
    element = op.pointer.element
    assert isinstance(element, Pointer)
    return element.pointee


def _report_outside(op: ops.Access, program: Program, pointer: Array) -> None:
    storage = program.memory.storages[int(pointer["storage"])]
    access = "atomic" if isinstance(op, ops.Atomic) else op.mnemonic
    offset = (int(pointer["address"]) - storage.begin + 2**63) % 2**64 - 2**63
    facts = (program.program_id, storage.name, access, offset, storage.end - storage.begin)
    if Effect.WRITE in op.effects or program.memory.strict_loads:
        raise OutOfBoundsError(op.location, *facts)
    if not program.memory.has_warned:
        program.memory.has_warned = True
        warnings.warn(OutOfBoundsWarning(op.location, *facts), stacklevel=2)


def _checked_lanes(op: ops.Access, program: Program) -> tuple[Array, Array]:
    """The row-major positions and the addresses of the lanes that touch memory."""
    pointers = program[op.pointer].reshape(-1)
    lanes = np.flatnonzero(program[op.mask]) if op.mask else np.arange(len(pointers))
    pointers = pointers[lanes]
    inside = program.memory.inside(pointers, _pointee(op).bytes)
    if not inside.all():
        _report_outside(op, program, pointers[~inside][0, ...])
    if Effect.WRITE in op.effects:
        for number in np.unique(pointers["storage"]):
            storage = program.memory.storages[number]
            if not storage.writable:
                raise NaiadError(f"{op.location}: the kernel writes read-only `{storage.name}`")
    return lanes[inside], pointers["address"][inside]


def _zeros(op: ops.Access) -> Array:
    return np.zeros(op.pointer.type.size, memory.dtype_of(_pointee(op)))


@meaning(ops.Load, ops.AtomicLoad)
def _load(op: ops.Load | ops.AtomicLoad, program: Program) -> Array:
    lanes, addresses = _checked_lanes(op, program)
    loaded = _zeros(op)
    loaded[lanes] = memory.read(addresses, _pointee(op))
    loaded = loaded.reshape(op.pointer.shape)
    if isinstance(op, ops.Load) and op.mask and op.other:
        return np.where(program[op.mask], loaded, program[op.other])
    return loaded


@meaning(ops.Store)
def _store(op: ops.Store, program: Program) -> None:
    lanes, addresses = _checked_lanes(op, program)
    memory.write(addresses, program[op.value].reshape(-1)[lanes], _pointee(op))


def _turns(addresses: Array) -> list[Array]:
    """Groups of positions, in which the lanes that share an address come one after another."""
    order = np.argsort(addresses, kind="stable")
    ordered = addresses[order]
    turn = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])


@meaning(ops.AtomicUpdate, ops.AtomicCompareSwap)
def _atomic(op: ops.AtomicUpdate | ops.AtomicCompareSwap, program: Program) -> Array:
    lanes, addresses = _checked_lanes(op, program)
    element, olds = _pointee(op), _zeros(op)
    values = program[op.value].reshape(-1)
    for turn in _turns(addresses):
        old = olds[lanes[turn]] = memory.read(addresses[turn], element)
        new = values[lanes[turn]]
        if isinstance(op, ops.AtomicCompareSwap):
            expected = memory.to_bits(program[op.expected], element).flat[lanes[turn]]
            new = np.where(memory.to_bits(old, element) == expected, new, old)
        elif op.kind != "xchg":
            new = arithmetic.binary(op.kind, old, new, number_of(op.value))
        memory.write(addresses[turn], new, element)
    return olds.reshape(op.pointer.shape)
