"""Rewrites optimised tile IR into the ops that the CPU's code generator lowers."""

from naiad.cpu.preparing.accumulators import reduce_in_loops
from naiad.cpu.preparing.arranging import arrange_axes
from naiad.cpu.preparing.conditions import decide_bounds, select_tiles
from naiad.cpu.preparing.dots import pack_dots
from naiad.cpu.preparing.expansions import drop_promises, expand
from naiad.ir import Function
from naiad.ir.addresses import carry_offsets
from naiad.ir.passes import eliminate_dead_code, hoist_invariants
from naiad.llvm.features import Features


def prepare(function: Function, features: Features, reorder_float_sums: bool) -> int:
    """Gives how many neighbouring programs now run as one."""
    drop_promises(function)
    carry_offsets(function)
    decide_bounds(function)
    select_tiles(function)
    merged_programs = arrange_axes(function)
    reduce_in_loops(function, reorder_float_sums)
    expand(function)
    pack_dots(function, features)
    # An operand that a loop does not change is then converted and packed only once.
    hoist_invariants(function)
    eliminate_dead_code(function)
    return merged_programs
