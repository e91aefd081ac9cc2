# mypy: ignore-errors
"""No false alarm means little unless damage to the same IR raises one."""

import re
from dataclasses import replace

import numpy as np
import pytest

from calibrate_sim.products import exact, integers
from naiad import sim
from naiad.ir.errors import OutOfBoundsError, OutOfBoundsWarning

BARRIER = re.compile(r".*call void @llvm\.amdgcn\.s\.barrier(\.wait)?\(.*")
RELEASE = re.compile(r'.*fence syncscope\("workgroup"\) release.*')


@pytest.fixture
def matmul(triton, random):
    a, b = integers(random, (2, 192, 192), np.float16)
    constants = {"BM": 64, "BN": 64, "BK": 64, "A_ROWS": True, "B_ROWS": True, "PRECISION": None}
    c = np.zeros((192, 192), np.float32)
    return triton.compile("dots.matmul", a, b, c, 192, 192, 192, **constants)


@pytest.fixture
def softmax(triton, random):
    x, out = random.standard_normal((2, 1000), np.float32)
    return triton.compile("reductions.softmax", x, out, 1000, BLOCK=1024)


def without(compiled, match):
    return compiled.with_llir(compiled.llir[: match.start()] + compiled.llir[match.end() :])


@pytest.mark.parametrize("line", [BARRIER, RELEASE], ids=["barrier", "fence"])
def test_softmax_without_each(softmax, line):
    found = list(line.finditer(softmax.llir))
    assert len(found) >= 3
    for match in found:
        with pytest.raises(
            sim.KernelError, match=r"(?s)(race|nothing has written).*reductions\.py"
        ):
            without(softmax, match).run(1)


def test_matmul_without_barriers(matmul):
    with pytest.raises(sim.KernelError, match="race|nothing has written|in flight"):
        matmul.with_llir(BARRIER.sub("", matmul.llir)).run(1)


@pytest.mark.parametrize("chip", ["gfx950"])
def test_matmul_that_waits_for_one_group_too_few(matmul):
    late = re.sub(r"(?<=asyncmark\(i16 )\d+", lambda count: str(int(count[0]) + 1), matmul.llir)
    with pytest.raises((sim.MissingWaitError, sim.RaceError), match=r"tl\.load"):
        matmul.with_llir(late).run(1)


def test_softmax_without_masks(softmax):
    unmasked = softmax.with_llir(re.sub(r"icmp (slt|sgt)", "icmp ne", softmax.llir))
    with pytest.raises((OutOfBoundsError, OutOfBoundsWarning), match=r"tl\.store"):
        unmasked.run(1)


def test_matmul_with_too_little_shared_memory(matmul):
    with pytest.raises(sim.AddressError, match="shared memory"):
        replace(matmul, shared=matmul.shared - 64).run(1)


@pytest.mark.parametrize("chip", ["gfx942", "gfx1201"])
def test_matmul_with_shifted_shared_memory(matmul):
    shifted = matmul.llir.replace(
        "@global_smem =", "@byte = addrspace(3) global i8 undef\n@global_smem ="
    ).replace("[0 x i8], align 16", "[0 x i8], align 2")
    with pytest.raises(sim.MisalignedError):
        matmul.with_llir(shifted).run(1)


@pytest.mark.parametrize("chip", ["gfx1100"])
def test_wmma_whose_halves_differ(matmul):
    damaged = re.sub(r"(and i32 %\w+, )15\b", r"\g<1>31", matmul.llir)
    with pytest.raises(sim.KernelError, match="different inputs"):
        matmul.with_llir(damaged).run(1)


def test_matmul_with_swapped_operands(matmul):
    call = r"(call .*(?:mfma|wmma)[^(]*\()([^,]*), ([^,]*),"
    matmul.with_llir(re.sub(call, r"\1\3, \2,", matmul.llir)).run((3, 3))
    a, b, c = matmul.arguments[:3]
    assert (c != exact(a, b)).any()
