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


@pytest.fixture
def hopper(triton, random):
    """Compiles a matmul of several trips for sm_90."""
    a, b = random.standard_normal((2, 256, 512)).astype(np.float16)

    def compile(kind):
        if kind == "pointers":
            constants = {"BM": 128, "BN": 64, "BK": 32, "A_ROWS": True, "B_ROWS": False}
            arguments = a, b, np.zeros((256, 256), np.float32), 256, 256, 512
            options = {"PRECISION": None, "num_warps": 8, "arch": 90}
            return triton.compile("dots.matmul", *arguments, **constants, **options)
        arguments = a, b, np.zeros((256, 256), np.float16), 256, 256, 512
        options = {"ROLES": True} if kind == "roles" else {"ROLES": False, "num_warps": 8}
        return triton.compile(
            "descriptors.matmul_by_pointers", *arguments, BN=256, arch=90, **options
        )

    return compile


def one_more(match):
    return f"{match[1]}{int(match[2]) + 1}"


@pytest.mark.parametrize(
    ("kind", "pattern", "damage", "error"),
    [
        ("pointers", r"wgmma\.wait_group\S+\s+0;", "", sim.MissingWaitError),
        ("pointers", r"wgmma\.fence\S+;", "", sim.MissingFenceError),
        ("pointers", r"fence\.proxy\.async\S*;", "", sim.MissingFenceError),
        ("pointers", r"(wgmma\.wait_group\S+\s+)(1)", one_more, sim.EarlyReuseError),
        ("descriptors", r"(wgmma\.wait_group\S+\s+)(1)", one_more, sim.EarlyReuseError),
        ("descriptors", r"(?s)(wgmma\.wait_group\S+\s+1;.*?)(?=cp\.async\.bulk\.tensor)",
         lambda match: re.sub(r"bar\.sync\s+0;", "", match[1]), sim.EarlyReuseError),
        ("descriptors", r"fence\.proxy\.async\S*;", "", sim.MissingFenceError),
        ("descriptors", r"@\S+ fence\.proxy\.tensormap.*;", "", sim.MissingFenceError),
        ("descriptors", r"(expect_tx.*, )\d+;", r"\g<1>16384;", sim.BarrierError),
        ("descriptors", r"(expect_tx.*, )\d+;", r"\g<1>65536;", sim.BarrierError),
        ("descriptors", r"(try_wait.*\], )\S+;", r"\g<1>0;", sim.BarrierError),
        ("descriptors", r"(try_wait.*\], )\S+;", r"\g<1>1;", sim.BarrierError),
        ("descriptors", r"(?m)^\s*cp\.async\.bulk\.wait_group.*;", "", sim.MissingWaitError),
        ("roles", r"(wgmma\.wait_group\S+\s+)(\d)", one_more, sim.KernelError),
        ("roles", r"(try_wait.*\], )\S+;", r"\g<1>0;", sim.BarrierError),
        ("roles", r"(mbarrier\.init.*, )(\d+)", one_more, sim.BarrierError),
        ("roles", r"setmaxnreg\.dec.*;", "", sim.DeadlockError),
    ],
)  # fmt: skip
def test_hopper_matmul(hopper, kind, pattern, damage, error):
    compiled = hopper(kind)
    damaged = re.sub(pattern, damage, compiled.ptx)
    assert damaged != compiled.ptx
    with pytest.raises(error) as caught:
        compiled.with_ptx(damaged).run(1)
    assert "kernels" in caught.value.location.file
