"""The instructions that move values between the lanes of a wave."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

from naiad.sim import _engine
from naiad.sim.amdgpu.chips import CDNA, RDNA, Chip
from naiad.sim.amdgpu.intrinsics import intrinsic
from naiad.sim.amdgpu.translator import Registers, Translator, Value
from naiad.sim.amdgpu.types import Type
from naiad.sim.code import ZERO, Register, form
from naiad.sim.errors import Invalid

ROW = 16


def gather(places: Sequence[tuple[int, int]]) -> _engine.Form:
    """For each result and then each lane, the lane and the source from which it reads."""
    return _engine.Form("gather_lanes", "u64", placement=[(*place, 0) for place in places])


def _in_quad(selectors: int, lane: int) -> int:
    return lane & ~3 | selectors >> 2 * (lane & 3) & 3


def _dpp_source(control: int, lane: int, chip: Chip) -> int | None:
    """The lane that `lane` reads, if there is one."""
    row, column = lane - lane % ROW, lane % ROW
    kind, amount = divmod(control, 16)
    if control < 0x100:
        return _in_quad(control, lane)
    if kind in (0x10, 0x11) and amount:  # row_shl, row_shr
        column += amount if kind == 0x10 else -amount
        return row + column if 0 <= column < ROW else None
    if kind == 0x12 and amount:  # row_ror
        return row + (column - amount) % ROW
    if control in (0x140, 0x141):  # row_mirror, row_half_mirror
        return lane ^ (15 if control == 0x140 else 7)
    if kind == 0x15:  # row_share, or row_newbcast
        return row + amount
    if kind == 0x16 and chip.name in RDNA:  # row_xmask
        return lane ^ amount
    across_rows = {
        0x130: lane + 1,  # wave_shl
        0x134: (lane + 1) % 64,  # wave_rol
        0x138: lane - 1,  # wave_shr
        0x13C: (lane - 1) % 64,  # wave_ror
        0x142: row - 1,  # row_bcast:15
        0x143: 31 if lane >= 32 else -1,  # row_bcast:31
    }
    if control not in across_rows or chip.name not in CDNA:
        raise Invalid(f"{chip.name} has no DPP control {control:#x}")
    return across_rows[control] if 0 <= across_rows[control] < 64 else None


@cache
def _dpp(control: int, rows: int, banks: int, chip: Chip) -> _engine.Form:
    """The sources are the value, the old value, and what a lane with no source gets."""
    places = []
    for lane in range(chip.lanes):
        source = _dpp_source(control, lane, chip)
        if not rows >> lane // ROW & banks >> lane % ROW // 4 & 1:
            places.append((lane, 1))
        else:
            places.append((lane, 2) if source is None else (source, 0))
    return gather(places)


@intrinsic("amdgcn.update.dpp", "T <- T T # # # #")
def update_dpp(
    t: Translator, _: Type, old: Value, x: Value, control: int, rows: int, banks: int, zeros: int
) -> Registers:
    missing = [ZERO] * len(old.registers) if zeros else old.registers
    return t.each(_dpp(control, rows & 15, banks & 15, t.chip), x.registers, old.registers, missing)


@intrinsic("amdgcn.mov.dpp", "T <- T # # # #")
def move_dpp(t: Translator, type: Type, x: Value, *controls: int) -> Registers:
    return update_dpp(t, type, Value(type, [t.poison] * type.registers), x, *controls)


@cache
def _permutation(source: Callable[[int, int], int], pattern: int, lanes: int) -> _engine.Form:
    return gather([(source(pattern, lane), 0) for lane in range(lanes)])


def _in_eight(selectors: int, lane: int) -> int:
    return lane & ~7 | selectors >> 3 * (lane & 7) & 7


def _by_masks(masks: int, lane: int) -> int:
    return lane & 32 | (lane & masks | masks >> 5) % 32 ^ masks >> 10 & 31


@intrinsic("amdgcn.mov.dpp8", "T <- T #", RDNA)
def move_in_eights(t: Translator, type: Type, x: Value, selectors: int) -> Registers:
    operation = _permutation(_in_eight, selectors, t.chip.lanes)
    return t.each(operation, x.registers, [ZERO] * type.registers)


@intrinsic("amdgcn.ds.swizzle", "i32 <- i32 #")
def swizzle(t: Translator, _: Type, x: Value, pattern: int) -> Registers:
    if pattern >= 0xC000:
        raise Invalid("the simulator has no rotating or FFT swizzles")
    source = _in_quad if pattern >= 0x8000 else _by_masks
    return [t.apply(_permutation(source, pattern, t.chip.lanes), x.only, ZERO)]


def _through_crossbar(name: str, t: Translator, _: Type, address: Value, x: Value) -> Registers:
    lane = t.apply(form("shift_right", "u32"), address.only, t.constant(2))
    return [t.apply(form(name), x.only, lane, ZERO)]


intrinsic("amdgcn.ds.bpermute", "i32 <- i32 i32")(partial(_through_crossbar, "pull_lane"))
intrinsic("amdgcn.ds.permute", "i32 <- i32 i32")(partial(_through_crossbar, "push_lane"))


def _select_in_row(
    across: int,
    t: Translator,
    _: Type,
    old: Value,
    x: Value,
    low: Value,
    high: Value,
    reads_inactive: int,
    zeros: int,
) -> Registers:
    lane, four = t.preset("lane"), t.constant(4)
    selectors = t.apply(form("first_lane"), t.apply(form("pack", "u32x2"), low.only, high.only))
    position = t.apply(form("insert_field"), lane, ZERO, t.constant(2), four)
    column = t.apply(form("shift_right"), selectors, position)
    row = t.apply(form("xor"), lane, t.constant(across))
    source = t.apply(form("insert_field"), column, row, ZERO, four)
    return [
        t.apply(form("pull_lane"), value, source, t.poison if reads_inactive else fallback)
        for value, kept in zip(x.registers, old.registers, strict=True)
        for fallback in [ZERO if zeros else kept]
    ]


intrinsic("amdgcn.permlane16", "T <- T T i32 i32 # #", RDNA)(partial(_select_in_row, 0))
intrinsic("amdgcn.permlanex16", "T <- T T i32 i32 # #", RDNA)(partial(_select_in_row, ROW))


@cache
def _swap(run: int) -> _engine.Form:
    """The odd runs of the first value change places with the even runs of the second."""
    first = [(lane ^ run, 1) if lane & run else (lane, 0) for lane in range(64)]
    return gather(first + [(lane, 1) if lane & run else (lane ^ run, 0) for lane in range(64)])


def _swap_runs(run: int, t: Translator, _: Type, a: Value, b: Value, *flags: int) -> Registers:
    results = t.new_registers(2)
    t.emit(_swap(run), results, (a.only, b.only, t.poison))
    return results


for _run in (16, 32):
    intrinsic(f"amdgcn.permlane{_run}.swap", "* <- i32 i32 # #", ["gfx950"])(
        partial(_swap_runs, _run)
    )


def _first_lane(t: Translator, register: Register) -> Register:
    return t.apply(form("first_lane", pointer_sources=1), register)


@intrinsic("amdgcn.readfirstlane", "T <- T")
def read_first_lane(t: Translator, _: Type, x: Value) -> Registers:
    return [_first_lane(t, each) for each in x.registers]


@intrinsic("amdgcn.readlane", "T <- T i32")
def read_lane(t: Translator, _: Type, x: Value, lane: Value) -> Registers:
    source = lane.only if lane.only in t.known else _first_lane(t, lane.only)
    return [t.apply(form("pull_lane"), each, source, t.poison) for each in x.registers]


@intrinsic("amdgcn.ballot", "I <- i1")
def ballot(t: Translator, type: Type, vote: Value) -> Registers:
    if type.bits < t.chip.lanes:
        raise Invalid(f"`{type}` has no bit for each of {t.chip.name}'s {t.chip.lanes} lanes")
    return [t.apply(form("ballot"), vote.only)]


def _count_below(first: int, t: Translator, _: Type, mask: Value, start: Value) -> Registers:
    below = t.apply(form("insert_field"), t.constant(-1), ZERO, ZERO, t.preset("lane"))
    half = t.apply(form("shift_right"), below, t.constant(first))
    count = t.apply(form("count_ones", "u32"), t.apply(form("and"), half, mask.only))
    return [t.apply(form("add"), count, start.only)]


intrinsic("amdgcn.mbcnt.lo", "i32 <- i32 i32")(partial(_count_below, 0))
intrinsic("amdgcn.mbcnt.hi", "i32 <- i32 i32")(partial(_count_below, 32))
