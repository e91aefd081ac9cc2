"""Exchanges within a wave. DPP rides on an arithmetic instruction; the others pass through LDS."""

from __future__ import annotations

from collections.abc import Callable

from naiad.amd.architectures import Architecture
from naiad.amd.isa.intrinsics import FALSE, TRUE, fetch
from naiad.gpu.emitter import WordEmitter
from naiad.llvm.emitter import Reg, poison

#: DPP's controls. A row is 16 lanes. A mirror is an xor with 15, and a half mirror with 7.
_ROTATE_8, _MIRROR, _HALF_MIRROR, _XOR = 0x128, 0x140, 0x141, 0x160
#: Lane 15 of each row to the next row, and lane 31 to the upper half of the wave.
_BROADCAST_15, _BROADCAST_31 = 0x142, 0x143
_ALL_ROWS = _ALL_BANKS = 0xF


def _quad(flip: int) -> int:
    return sum((lane ^ flip) << 2 * lane for lane in range(4))


_CDNA_FLIPS = {1: _quad(1), 2: _quad(2), 3: _quad(3), 7: _HALF_MIRROR, 8: _ROTATE_8, 15: _MIRROR}


def _dpp(e: WordEmitter, word: Reg, control: int) -> Reg:
    arguments = poison("i32"), word, control, _ALL_ROWS, _ALL_BANKS, TRUE
    return fetch(e, "update.dpp.i32", "i32", *arguments)


def shuffle(e: WordEmitter, word: Reg, lane: Reg) -> Reg:
    return fetch(e, "ds.bpermute", "i32", e.binary("shl", lane, 2), word)


def shuffle_xor(e: WordEmitter, chip: Architecture, word: Reg, flip: int, thread: Reg) -> Reg:
    if not flip:
        return word
    if not chip.is_cdna:
        if flip < 16:
            return _dpp(e, word, _XOR + flip)
        low, high = (sum((half + k ^ flip) % 16 << 4 * k for k in range(8)) for half in (0, 8))
        return fetch(e, "permlanex16.i32", "i32", poison("i32"), word, low, high, TRUE, FALSE)
    if flip in _CDNA_FLIPS:
        return _dpp(e, word, _CDNA_FLIPS[flip])
    if flip < 16:
        first = next(each for each in _CDNA_FLIPS if each ^ flip in _CDNA_FLIPS)
        return _dpp(e, _dpp(e, word, _CDNA_FLIPS[first]), _CDNA_FLIPS[first ^ flip])
    if flip < 32:
        return fetch(e, "ds.swizzle", "i32", word, flip << 10 | 0x1F)
    return shuffle(e, word, e.binary("xor", thread, flip))


def reduce(
    e: WordEmitter, chip: Architecture, combine: Callable[[Reg, Reg], Reg], value: Reg, thread: Reg
) -> Reg:
    """Combine the 32-bit values of all lanes into a scalar register."""

    def step(move: Callable[[Reg], Reg]) -> Reg:
        moved = move(e.cast("bitcast", value, "i32"))
        return combine(e.cast("bitcast", moved, value.scalar), value)

    # Once groups of lanes agree, a mirror pairs them as well as an xor.
    controls = [_quad(1), _quad(2), _HALF_MIRROR, _MIRROR]
    for control in controls + [_BROADCAST_15, _BROADCAST_31] * chip.is_cdna:
        value = step(lambda word: _dpp(e, word, control))  # noqa: B023
    if not chip.is_cdna:
        value = step(lambda word: shuffle_xor(e, chip, word, 16, thread))
    word = fetch(e, "readlane.i32", "i32", e.cast("bitcast", value, "i32"), chip.warp_size - 1)
    return e.cast("bitcast", word, value.scalar)
