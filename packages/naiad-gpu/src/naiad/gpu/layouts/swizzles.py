"""How a tile lies in shared memory, and the instructions that move it there and back.

A swizzle is a linear map from an element's index to its byte offset. Its *straight* bits fill the
lowest bytes in order, so vectors can move them. Each other bit also picks a bank, and those are
chosen so that the lanes that the hardware serves together never meet in one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from naiad.gpu.isa import VECTOR_BYTES, ColumnLoad, MatrixMove
from naiad.gpu.layouts.linear import apply, bits, log2, rank, span, union

WORD_BYTES = 4
#: The bytes that all banks together serve in one cycle, on most chips.
LINE_BYTES = 128

Bits = tuple[int, ...]


class Visit(NamedTuple):
    """One way in which threads read or write a buffer, in bits of the buffer's index."""

    lanes: Bits
    #: In the order in which neighbouring registers should get them.
    registers: Bits
    matrix_moves: tuple[MatrixMove, ...] = ()
    #: Bits that must be straight, because the source of a copy has them in this order.
    copied: Bits | None = None
    column_load: ColumnLoad | None = None
    line_bytes: int = LINE_BYTES
    #: How often it is made, each time for another part of the buffer.
    times: int = 1


class Transfer(NamedTuple):
    """The instructions for a visit."""

    #: The register bits that one instruction covers, and those that count instructions.
    inner: Bits
    outer: Bits
    #: The index whose address each lane gives.
    lanes: Bits
    #: The bytes at each address.
    width: int
    matrix_move: MatrixMove | None = None
    is_column_load: bool = False
    line_bytes: int = LINE_BYTES

    @property
    def phase(self) -> Bits:
        """The lanes that are served together."""
        return self.lanes[: log2(self.line_bytes // max(self.width, WORD_BYTES))]


def straight_bits(swizzle: Sequence[int], element_bytes: int) -> Bits:
    found: list[int] = []
    for offset in bits(VECTOR_BYTES - element_bytes):
        users = [k for k, base in enumerate(swizzle) if base & offset]
        if len(users) != 1 or swizzle[users[0]] != offset:
            break
        found.append(1 << users[0])
    return tuple(found)


def plan_transfer(visit: Visit, straight: Bits, element_bytes: int) -> Transfer:
    """The fewest instructions that do `visit`."""

    def rest(inner: Bits) -> Bits:
        return tuple(bit for bit in visit.registers if bit not in inner)

    vector = visit.copied
    if vector is None:
        vector = tuple(takewhile(visit.registers.__contains__, straight))
    best = Transfer(vector, rest(vector), visit.lanes, element_bytes << len(vector))
    for move in visit.matrix_moves:
        if found := _matrix_rows(move, visit, straight, element_bytes):
            word, row, rows = found
            matrices = rest(word)[: log2(move.most)]
            inner = word + matrices
            if row == straight and len(inner) > len(best.inner):
                lanes = (rows + matrices + (0,) * len(visit.lanes))[: len(visit.lanes)]
                best = Transfer(inner, rest(inner), lanes, VECTOR_BYTES, move)
    if (load := visit.column_load) and load.element_bytes == element_bytes:
        count, group = log2(load.size // element_bytes), log2(load.group)
        inner, row = visit.registers[:count], visit.lanes[:count]
        if row == straight[:count] and len(best.inner) < len(inner) == count:
            lanes = visit.lanes[count:group] + inner + visit.lanes[group:]
            best = Transfer(inner, rest(inner), lanes, load.size, is_column_load=True)
    return best._replace(line_bytes=visit.line_bytes)


def _matrix_rows(
    move: MatrixMove, visit: Visit, straight: Bits, element_bytes: int
) -> tuple[Bits, Bits, Bits] | None:
    """The bits that fill one register, those along a row in memory, and those that count rows."""
    if element_bytes not in move.element_bytes:
        return None
    count = log2(WORD_BYTES // element_bytes)
    along, across = (tuple(visit.lanes[k] for k in group) for group in (move.along, move.across))
    word = straight[:count]
    if move.transposes or not straight:
        # A matrix instruction keeps in one register the neighbours just below its first lane's.
        word = tuple(visit.lanes[0] >> count - k for k in range(count))
    if not all(bit in visit.registers for bit in word):
        return None
    return (word, along, word + across) if move.transposes else (word, word + along, across)


def conflicts(transfer: Transfer, swizzle: Sequence[int]) -> int:
    """How many cycles each phase of an instruction takes."""
    words = [apply(swizzle, lane) // WORD_BYTES for lane in transfer.phase]
    return 1 << rank(words) - rank(word % (transfer.line_bytes // WORD_BYTES) for word in words)


@lru_cache(maxsize=1024)
def choose_swizzle(size: int, element_bytes: int, visits: tuple[Visit, ...]) -> Bits:
    """The swizzle under which `visits` cost least."""
    best: tuple[int, Bits] | None = None
    required = max((visit.copied or () for visit in visits), key=len, default=())
    for straight in dict.fromkeys(_candidates(size, element_bytes, visits, required)):
        transfers = [plan_transfer(visit, straight, element_bytes) for visit in visits]
        swizzle = _spread_over_banks(size, element_bytes, straight, transfers)
        costs = (_cost(transfer, swizzle, element_bytes) for transfer in transfers)
        cost = sum(each * visit.times for each, visit in zip(costs, visits, strict=True))
        if best is None or cost < best[0]:
            best = cost, swizzle
    assert best
    return best[1]


def cost_of(visit: Visit, swizzle: Bits, element_bytes: int) -> int:
    transfer = plan_transfer(visit, straight_bits(swizzle, element_bytes), element_bytes)
    return _cost(transfer, swizzle, element_bytes)


def _cost(transfer: Transfer, swizzle: Bits, element_bytes: int) -> int:
    phases = max((element_bytes << len(transfer.inner)) // WORD_BYTES, 1)
    wasted = phases * (conflicts(transfer, swizzle) - 1)
    return 2 + phases + 8 * wasted << len(transfer.outer)


def _candidates(
    size: int, element_bytes: int, visits: Sequence[Visit], required: Bits
) -> Iterator[Bits]:
    most = log2(VECTOR_BYTES // element_bytes)
    least = max(log2(WORD_BYTES) - log2(element_bytes), len(required))
    everywhere = [b for b in bits(size - 1) if all(b in visit.registers for visit in visits)]
    wishes: list[Sequence[int]] = [bits(size - 1), everywhere]
    for visit in visits:
        wishes += [visit.registers, [*everywhere, *visit.registers], [*everywhere, *visit.lanes]]
        wishes += [visit.lanes] if visit.column_load else []
        for move in visit.matrix_moves:
            if found := _matrix_rows(move, visit, (), element_bytes):
                wishes.append(found[1])
    for wish in wishes:
        order = tuple(filter(None, dict.fromkeys([*required, *wish, *bits(size - 1)])))
        yield from (order[:length] for length in range(most, least - 1, -1))


def _spread_over_banks(
    size: int, element_bytes: int, straight: Bits, transfers: Sequence[Transfer]
) -> Bits:
    """Give each other bit a bank, so that the banks of each phase's bits are independent.

    Two proper subspaces never cover a space, so with two transfers the greedy choice succeeds.
    """
    unit = element_bytes << len(straight)
    others = bits(size - 1 & ~union(straight))
    line_bytes = max((transfer.line_bytes for transfer in transfers), default=LINE_BYTES)
    bank_count = min(line_bytes // unit, 1 << len(others))
    phases = [[bit for bit in transfer.phase if bit in others] for transfer in transfers]
    banks: dict[int, int] = {}
    for bit in dict.fromkeys(bit for phase in phases for bit in phase):
        taken = [set(span(banks.get(b, 0) for b in phase)) for phase in phases if bit in phase]
        banks[bit] = min(
            range(1, bank_count), key=lambda bank: sum(bank in each for each in taken), default=0
        )
    offsets = {bit: element_bytes << k for k, bit in enumerate(straight)}
    # The first independent bits make up a line of banks. Each later one also picks a line.
    reached, line = {0}, unit * bank_count
    for bit in dict.fromkeys([*banks, *others]):
        bank = banks[bit] if bit in banks else min(set(range(bank_count)) - reached, default=0)
        offsets[bit] = bank * unit
        if bank in reached:
            offsets[bit] += line
            line *= 2
        reached |= {each ^ bank for each in reached}
    if line > size * element_bytes:
        # The banks that the phases chose span too little for the map to fill the buffer exactly.
        offsets.update((bit, unit << k) for k, bit in enumerate(others))
    return tuple(offsets[bit] for bit in bits(size - 1))
