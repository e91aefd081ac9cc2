"""Cuts long blocks into short ones.

Compilers join blocks that merely follow each other. So a *seam* lies between two: a loop that does
nothing, and never goes round.
"""

from __future__ import annotations

from itertools import pairwise

from naiad.gpu.emitter import WordEmitter, cost_of
from naiad.gpu.shaping.disguises import Disguises
from naiad.gpu.shaping.listing import Block, Instruction
from naiad.gpu.shaping.liveness import bytes_of, lives_of

_UNLIKELY = ', !prof !{!"branch_weights", i32 1, i32 1000}'


def cut(blocks: list[Block], longest: float, length: int, disguises: Disguises) -> list[Block]:
    """Cut what is above `longest` into parts of `length`, and a last of less than twice that."""
    pieces: list[Block] = []
    ends: dict[str, str] = {}
    fresh = disguises.e.fresh
    for block in blocks:
        pieces.append(Block(block.label, block.phis))
        costs = [cost_of(instruction.text) for instruction in block.body]
        left, filled, is_long = sum(costs), 0, sum(costs) > longest
        for instruction, cost in zip(block.body, costs, strict=True):
            if is_long and filled >= length <= left and cost:
                seam, rest, test = fresh("seam"), fresh("rest"), disguises.never()
                turn = f"  br i1 {test[-1].name}, label %{seam}, label %{rest}{_UNLIKELY}"
                pieces[-1].body.append(Instruction.of(f"  br label %{seam}"))
                pieces += Block(seam, body=[*test, Instruction.of(turn)]), Block(rest)
                filled = 0
            pieces[-1].body.append(instruction)
            left, filled = left - cost, filled + cost
        ends[block.label] = pieces[-1].label
    for block in blocks:
        for phi in block.phis:
            phi.incoming = {ends[label]: value for label, value in phi.incoming.items()}
    return pieces


def pin(blocks: list[Block], types: dict[str, str], e: WordEmitter) -> None:
    """Keep the values of `types` before the seam that follows them.

    LLVM moves an instruction to the block that uses it, and would gather all in the last one.
    """
    e.declarations["llvm.fake.use"] = "declare void @llvm.fake.use(...)"
    lives = lives_of(blocks)
    for number, (block, following) in enumerate(pairwise(blocks)):
        if following.label.startswith("seam"):
            block.body[-1:-1] = [
                Instruction.of(f"  call void (...) @llvm.fake.use({types[name]} {name})")
                for name in (instruction.name for instruction in block.body)
                if name in types and lives[name][1] > number and bytes_of(types[name])
            ]
