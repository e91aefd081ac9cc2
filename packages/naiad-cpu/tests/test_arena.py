"""The arena's offsets, against a map of every cache line."""

import random
import sys

import pytest

from naiad.cpu.lowering.arena import Arena


@pytest.mark.parametrize("seed", range(5))
def test_each_tile_takes_the_first_gap_that_fits(seed):
    choose, arena = random.Random(seed), Arena()
    needed_until = []  # For each cache line.
    for now in range(300):
        arena.release_before(now)
        if choose.random() < 0.05:
            assert arena.reserve() == 64 * len(needed_until)
            needed_until.append(sys.maxsize)
            continue
        lines, until = choose.randint(1, 6), now + choose.randrange(20)
        starts = range(len(needed_until) + 1)
        first = next(k for k in starts if max(needed_until[k : k + lines], default=-1) < now)
        assert arena.allocate(64 * lines - choose.randrange(64), until) == 64 * first
        needed_until[first : first + lines] = [until] * lines
    assert arena.size == 64 * len(needed_until)
