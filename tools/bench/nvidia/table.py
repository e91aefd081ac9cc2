"""The table's columns, and the targets."""

from collections.abc import Callable

from bench.nvidia.measuring import Measures

COMPILE_TIME_TARGET = 0.8
_MAIN_LOOP_TARGET = 1.1

COLUMNS: dict[str, Callable[[Measures], int]] = {
    "Registers": lambda m: m.registers,
    "Shared, KiB": lambda m: m.shared_bytes >> 10,
    "Spills, bytes": lambda m: m.spills,
    "Main loop": lambda m: m.main_loop.instructions,
    "Global sectors": lambda m: m.counts.global_sectors,
    "Bank conflicts": lambda m: m.counts.bank_conflicts,
    "Barriers": lambda m: m.counts.barriers,
}


def missed_targets(ours: Measures, theirs: Measures) -> list[str]:
    # Loops that are unrolled differently are compared for the same work.
    loop, rival = ours.main_loop, theirs.main_loop
    trips = loop.work / rival.work if rival.products else 1
    met = {
        "spills": theirs.spills or not ours.spills,
        "main loop": loop.instructions <= _MAIN_LOOP_TARGET * trips * rival.instructions,
        "sectors": ours.counts.global_sectors <= theirs.counts.global_sectors,
        "conflicts": ours.counts.bank_conflicts <= theirs.counts.bank_conflicts,
        "barriers": ours.counts.barriers <= theirs.counts.barriers,
    }
    return [name for name, is_met in met.items() if not is_met]


def missed_on_hopper(ours: Measures, theirs: Measures, described: bool) -> list[str]:
    met = {
        "HGMMA": "HGMMA" in ours.main_loop.opcodes or not theirs.main_loop.products,
        "UTMALDG": ours.has_bulk_loads or not described,
        "ptxas": not ours.warnings,
    }
    return [name for name, is_met in met.items() if not is_met]
