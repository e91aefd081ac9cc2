"""Reshapes the code of a very large kernel, so that LLVM and `ptxas` take about linear time.

Their schedulers take quadratic time or more in the length of a block, and their register allocators
in the number of live values. Code that has no excess of either is left as it is.
"""

from __future__ import annotations

from naiad.gpu import async_ops
from naiad.gpu.emitter import cost_of
from naiad.gpu.lowering.checks import check_length
from naiad.gpu.lowering.thread import Thread
from naiad.gpu.shaping.cutting import cut, pin
from naiad.gpu.shaping.disguises import Disguises
from naiad.gpu.shaping.listing import read_blocks, write_blocks
from naiad.gpu.shaping.liveness import crowding
from naiad.gpu.shaping.ordering import ordered
from naiad.gpu.shaping.parking import Lot

#: The instructions in each part of a block that is cut.
PART = 500
#: The same where values are parked. A scheduler may start all the loads of a part at once.
PARKED_PART = 100
#: With more words live than this, values are parked. Most of them would be spilled anyway.
MOST_LIVE = 768
#: Fewer instructions than this are allocated quickly, however many values are live.
SHORT = 5000


def reshape(t: Thread) -> None:
    e = t.e
    costs = [cost_of(block) for block in "\n".join(e.lines).split(":\n")]
    check_length(sum(costs), t.function.location)
    is_wide = max(map(len, t.tiles.values()), default=0) > MOST_LIVE
    is_excessive = is_wide or max(costs) > t.isa.longest_block
    if not is_excessive and sum(costs) < SHORT:
        return
    # A product that is under way owns its registers, and an assembler must see to its end.
    if any(type(op) is async_ops.GroupDot for op in t.function.body.walk()):
        return
    pure = {reg.name: reg.type for reg in e.pure_values()}
    blocks, disguises = read_blocks(e.lines, pure), Disguises(e, t.isa)
    types = pure | {reg.name: reg.type for reg in e.effects}
    types |= {phi.name: phi.type for block in blocks for phi in block.phis}
    # What all threads agree on stays in registers, where compilers can see that they do.
    for value, tile in t.tiles.items():
        if not value.shape:
            types.pop(tile[0].name, None)
    lot = Lot(types, disguises)
    lot.pass_through_memory(blocks, MOST_LIVE)
    # A long epilogue is no reason to touch the main loop.
    longest = t.isa.longest_block if is_excessive and not is_wide else 2 * PART
    for block in blocks:
        if block.cost > longest:
            block.body = ordered(block.body, pure, t.plain_loads)
    blocks = cut(blocks, longest, PART, disguises)
    if lot.is_used or crowding(blocks, types, MOST_LIVE):
        blocks = cut(blocks, 0, PARKED_PART, disguises)
        parked = crowding(blocks, types, MOST_LIVE)
        # Each is stored once, and loaded at least once.
        check_length(sum(costs) + 2 * len(parked), t.function.location)
        lot.park(blocks, parked)
        e.prologue.append(lot.lay_out(blocks))
    elif is_excessive:
        pin(blocks, pure, e)
    else:
        return
    e.lines[:] = write_blocks(blocks)
