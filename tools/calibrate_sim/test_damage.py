# mypy: ignore-errors
"""No false alarm means little unless damage to the same PTX raises one."""

import re

import numpy as np
import pytest

from naiad import sim


@pytest.fixture
def matmul(triton, random):
    a, b = random.standard_normal((2, 256, 256)).astype(np.float16)
    constants = {"BM": 64, "BN": 64, "BK": 32, "A_ROWS": True, "B_ROWS": True, "PRECISION": None}
    c = np.zeros((256, 256), np.float32)
    return triton.compile("dots.matmul", a, b, c, 256, 256, 256, **constants)


def test_matmul_without_waits(matmul):
    with pytest.raises(sim.MissingWaitError, match=r"tl\.load"):
        matmul.with_ptx(re.sub(r"cp\.async\.wait_group\s+\d+;", "", matmul.ptx)).run(1)


def test_matmul_that_waits_for_one_group_too_few(matmul):
    late = re.sub(r"(?<=wait_group)\s+(\d+)", lambda match: f" {int(match[1]) + 1}", matmul.ptx)
    with pytest.raises(sim.MissingWaitError):
        matmul.with_ptx(late).run(1)


def test_matmul_without_the_barrier_after_a_wait(matmul):
    damaged = re.sub(r"(?s)(wait_group.*?)bar\.sync\s+0;", r"\1", matmul.ptx)
    with pytest.raises((sim.RaceError, sim.MissingWaitError)):
        matmul.with_ptx(damaged).run(1)


def test_softmax_without_each_barrier(triton, random):
    x, out = random.standard_normal((2, 1024), np.float32)
    softmax = triton.compile("reductions.softmax", x, out, 1024, BLOCK=1024)
    barriers = list(re.finditer(r"bar\.sync\s+0;", softmax.ptx))
    assert len(barriers) >= 3
    for barrier in barriers:
        damaged = softmax.ptx[: barrier.start()] + softmax.ptx[barrier.end() :]
        with pytest.raises(sim.KernelError, match="race|nothing has written"):
            softmax.with_ptx(damaged).run(1)
