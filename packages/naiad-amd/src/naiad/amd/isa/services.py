"""Printing, assertions and questions about the hardware. `naiad.backends.device_log` has the log."""

from __future__ import annotations

from naiad.amd.architectures import Architecture
from naiad.amd.isa.intrinsics import GLOBAL, compute, fetch, perform, pointer
from naiad.backends.device_log import CAPACITY, CLAIMED, FAILURE, PROGRAM, RECORDS, WORD_BYTES
from naiad.gpu.emitter import WordEmitter
from naiad.gpu.isa import Regs
from naiad.ir import Op, ops
from naiad.llvm.emitter import Reg

#: The kernel's last parameter, if it has messages.
LOG = Reg("i64", 1, "%log")

_COMPUTE_UNIT, _REAL_TIME = "__naiad_hip_smid", "__naiad_hip_memrealtime"
#: The hardware register, first bit and width of the field that numbers a compute unit.
_CDNA_UNIT, _RDNA_UNIT = (4, 8, 8), (23, 10, 4)


def is_query(op: Op) -> bool:
    return type(op) is ops.ExternCall and op.symbol in (_COMPUTE_UNIT, _REAL_TIME)


def query(e: WordEmitter, chip: Architecture, op: ops.ExternCall) -> Reg:
    if op.symbol == _REAL_TIME:
        return e.effect("i64", 1, e.call_text("llvm.readsteadycounter", "i64", ()))
    register, first, width = _CDNA_UNIT if chip.is_cdna else _RDNA_UNIT
    return fetch(e, "s.getreg", "i32", register | first << 6 | width - 1 << 11)


def program_id(e: WordEmitter, axis: int) -> Reg:
    return compute(e, f"workgroup.id.{'xyz'[axis]}", "i32")


def _word(e: WordEmitter, place: int) -> Reg:
    return pointer(e, GLOBAL, LOG, place * WORD_BYTES)


def _write(e: WordEmitter, target: Reg, value: Reg) -> None:
    word = e.resize(e.to_words([value])[0], "i64")
    e.do(f"store {word}, {target}, align {WORD_BYTES}")


def print(e: WordEmitter, record: Regs) -> None:
    claim = f"atomicrmw add {_word(e, CLAIMED)}, i64 {len(record)} monotonic, align {WORD_BYTES}"
    start = e.effect("i64", 1, claim)
    capacity = e.effect("i64", 1, f"load i64, {_word(e, CAPACITY)}, align {WORD_BYTES}")
    address = e.binary("add", LOG, e.binary("mul", start, WORD_BYTES))

    def write(first: int, end: int) -> None:
        for place in range(first, end):
            _write(e, pointer(e, GLOBAL, address, (RECORDS + place) * WORD_BYTES), record[place])

    # The number alone lets the host tell that the last record is cut short.
    e.branch(e.compare("ult", start, capacity), lambda: write(0, 1))
    fits = e.compare("ule", e.binary("add", start, len(record)), capacity)
    e.branch(fits, lambda: write(1, len(record)))


def fail(e: WordEmitter, number: int) -> None:
    """The wave ends, and the others go on. A trap would end the host's process."""
    swap = f"cmpxchg {_word(e, FAILURE)}, i64 0, i64 {number + 1} monotonic monotonic, align 8"
    is_first = e.effect("i1", 1, f"extractvalue {e.effect('{i64, i1}', 1, swap)}, 1")

    def name_program() -> None:
        for axis in range(3):
            _write(e, _word(e, PROGRAM + axis), program_id(e, axis))

    e.branch(is_first, name_program)
    e.do("fence release")
    perform(e, "endpgm")
