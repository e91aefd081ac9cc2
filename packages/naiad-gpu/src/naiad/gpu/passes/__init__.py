"""The passes from optimised tile IR to the scheduled form, which lowering only translates."""

import copy
from collections.abc import Callable
from functools import partial, update_wrapper

from naiad.gpu.isa import Isa
from naiad.gpu.layouts.linear import log2
from naiad.gpu.layouts.registers import Threads
from naiad.gpu.ops import Program
from naiad.gpu.passes.addressing.accesses import describe_accesses
from naiad.gpu.passes.addressing.guards import branch_on_guards
from naiad.gpu.passes.addressing.windows import open_windows
from naiad.gpu.passes.bulk.boxing import use_bulk_copies
from naiad.gpu.passes.bulk.channels import open_channels
from naiad.gpu.passes.bulk.roles import consumer_warps, split_roles
from naiad.gpu.passes.ordering.alternating import alternate_warps
from naiad.gpu.passes.ordering.awaiting import await_dots
from naiad.gpu.passes.ordering.barriers import place_barriers
from naiad.gpu.passes.ordering.fences import place_fences
from naiad.gpu.passes.placing.allocation import allocate, choose_swizzles
from naiad.gpu.passes.placing.assignment import assign_layouts
from naiad.gpu.passes.preparing.expansion import expand
from naiad.gpu.passes.preparing.indexing import index_through_shared_memory
from naiad.gpu.passes.preparing.padding import pad
from naiad.gpu.passes.rings.overlapping import overlap_copies
from naiad.gpu.passes.rings.pipelining import pipeline
from naiad.gpu.passes.rings.staging import (
    load_early,
    plan_copies,
    stage_in_registers,
    swizzle_sources,
)
from naiad.gpu.shaping import MOST_LIVE
from naiad.ir import Function, clone, remarks
from naiad.ir.addresses import carry_offsets
from naiad.ir.passes import eliminate_common_ops, eliminate_dead_code, hoist_invariants, run_pass

Pass = Callable[[Function], None]


def _given(step: Callable[..., None], **settings: object) -> Pass:
    return update_wrapper(partial(step, **settings), step)


def _explaining(name: str, **settings: object) -> list[Pass]:
    if not remarks.are_wanted():
        return []
    from naiad.gpu.passes import explaining

    return [_given(getattr(explaining, name), **settings)]


def passes(isa: Isa, num_warps: int, num_stages: int) -> list[Pass]:
    threads = Threads(log2(isa.warp_size), log2(num_warps))
    return [
        *_explaining("explain_padding"),
        _given(expand, isa=isa),
        pad,
        index_through_shared_memory,
        # Before the analysis, which then sees the structure of pointers that a loop advances.
        carry_offsets,
        _given(describe_accesses, isa=isa),
        eliminate_dead_code,
        _given(use_bulk_copies, isa=isa, threads=threads, num_stages=num_stages),
        _given(plan_copies, isa=isa, threads=threads),
        *_explaining("explain_misses", isa=isa, threads=threads, num_stages=num_stages),
        # Before layouts, so that a tile in a ring can be read in whichever layout suits its user.
        _given(pipeline, isa=isa, threads=threads, num_stages=num_stages),
        open_channels,
        hoist_invariants,
        eliminate_common_ops,
        # After hoisting, which would take the addresses of the rare path out of its branch.
        _given(branch_on_guards, threads=threads),
        _given(swizzle_sources, isa=isa),
        eliminate_dead_code,
        _given(assign_layouts, isa=isa, threads=threads),
        await_dots,
        _given(stage_in_registers, isa=isa, threads=threads),
        _given(choose_swizzles, isa=isa, threads=threads),
        allocate,
        place_fences,
        split_roles,
        _given(place_barriers, threads=threads),
        _given(overlap_copies, isa=isa),
        _given(load_early, isa=isa),
        _given(alternate_warps, isa=isa, threads=threads),
        # Last, because barriers follow from what is known of the pointers.
        _given(open_windows, isa=isa, threads=threads),
        *_explaining("explain_schedule", isa=isa, threads=threads),
    ]


def _suited(isa: Isa, function: Function, num_warps: int) -> Isa:
    """Group products rule out parking, which a kernel with a vast tile needs more."""
    sizes = (value.type.size for op in function.body.walk() for value in op.results)
    if isa.group_products and max(sizes, default=0) > MOST_LIVE * num_warps * isa.warp_size:
        isa = copy.copy(isa)
        isa.group_products = None
    return isa


def schedule(function: Function, isa: Isa, num_warps: int = 4, num_stages: int = 3) -> Function:
    """A copy of `function` with layouts, pipelines, shared memory and barriers."""
    isa = _suited(isa, function, num_warps)
    scheduled, num_warps = clone(function), consumer_warps(function, isa, num_warps)
    scheduled.body.ops.insert(0, Program(num_warps))
    for step in passes(isa, num_warps, num_stages):
        run_pass(step, scheduled)
    return scheduled
