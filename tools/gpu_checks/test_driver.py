# mypy: ignore-errors
"""What the stand-ins for libcuda and HIP can only imitate: the real driver, under the real PyTorch."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import naiad
import naiad.language as tl
from bench.rivals import tutorial
from naiad.language.extra import libdevice
from naiad.runtime.driver import driver
from naiad.testing.targets import is_hip

needs_gpu = pytest.mark.needs_gpu


@naiad.jit
def bump(counters, amount):
    tl.atomic_add(counters + tl.program_id(0), amount)


@pytest.fixture
def counters(device):
    return torch.zeros(4, dtype=torch.int32, device=device)


def test_a_launch(counters):
    kernel = bump[(3,)](counters, 2)
    assert counters.tolist() == [2, 2, 2, 0]
    assert kernel.metadata.target.backend == ("hip" if is_hip() else "cuda")
    assert kernel.n_regs > 0
    stage, ending = ("amdgcn", "s_endpgm") if is_hip() else ("sass", "EXIT")
    assert ending in kernel.asm[stage]


def test_every_kind_of_argument(device):
    @naiad.jit
    def gather(out, flag, a: tl.int8, b, c: tl.int16, d, e: tl.float16, f):
        values = (flag, a, b, c, d, e, f)
        for i in tl.static_range(7):
            tl.store(out + i, values[i].to(tl.float64))

    given = [True, -3, -(2**40), -300, 70000, 1.5, 0.1]
    out = torch.zeros(7, dtype=torch.float64, device=device)
    gather[(1,)](out, *given)
    assert out.tolist() == given


def test_libdevice(device):
    @naiad.jit
    def apply(x):
        cells = x + tl.arange(0, 128)
        tl.store(cells, libdevice.lgamma(tl.load(cells)))

    x = 3 + 20 * torch.rand(128, device=device)
    exact = x.double().lgamma().float()
    apply[(1,)](x)
    torch.testing.assert_close(x, exact)


def test_more_than_48_kib_of_shared_memory(device):
    a, b = torch.randint(-2, 3, (2, 128, 128), device=device).half()
    matmul = tutorial("matmul").matmul_kernel
    out, strides = torch.empty_like(a), (128, 1) * 3
    depth, stages = (128, 2) if is_hip() else (64, 5)
    kernel = matmul[(1,)](a, b, out, *(128,) * 3, *strides, 128, 128, depth, 1, num_stages=stages)
    assert kernel.metadata.shared > 48 << 10
    assert torch.equal(out.float(), a.float() @ b.float())


def test_autotuning_has_the_effect_of_one_launch(counters):
    configs = [naiad.Config({}, num_warps=warps) for warps in (1, 4)]
    naiad.autotune(configs, key=[], warmup=1, rep=1)(bump)[(4,)](counters, 2)
    assert counters.tolist() == [2] * 4


@naiad.jit
def meet(arrived):
    tl.atomic_add(arrived, 1)
    while tl.atomic_add(arrived, 0) < tl.num_programs(0):
        pass


def test_a_cooperative_grid(counters):
    programs = driver.active.get_device_properties(0)["multiprocessor_count"]
    meet[(programs,)](counters, launch_cooperative_grid=True)
    assert counters[0] == programs


@needs_gpu
def test_grids_that_are_too_large(counters):
    with pytest.raises(naiad.OutOfResources, match="cooperative"):
        meet[(10**6,)](counters, launch_cooperative_grid=True)
    with pytest.raises(ValueError, match="grid"):
        bump[(2**24,) if is_hip() else (1, 65536)](counters, 2)
    bump[1, 65535](counters, 2)
    assert counters[0] == 2 * 65535


@needs_gpu
def test_a_launch_waits_its_turn_on_the_current_stream(counters):
    bump[(4,)](counters, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        counters.fill_(10)
        bump[(4,)](counters, 2)
        assert counters.tolist() == [12] * 4


@needs_gpu
@pytest.mark.parametrize("is_warm", [True, False])
def test_a_graph(counters, is_warm):
    kernel, graph = naiad.jit(bump.fn), torch.cuda.CUDAGraph()
    if is_warm:
        kernel[(4,)](torch.zeros_like(counters), 2)
    with torch.cuda.graph(graph):
        kernel[(4,)](counters, 2)
    assert counters.tolist() == [0] * 4
    graph.replay()
    graph.replay()
    assert counters.tolist() == [4] * 4


@needs_gpu
def test_new_threads(counters):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: bump[(4,)](counters, 2), range(1000)))
    assert counters.tolist() == [2000] * 4


@needs_gpu
def test_each_device():
    for index in range(torch.cuda.device_count()):
        counters = torch.zeros(1, dtype=torch.int32, device=f"cuda:{index}")
        bump[(1,)](counters, 2)
        assert counters.tolist() == [2]
        assert torch.cuda.current_device() == 0


@needs_gpu
def test_host_tensors_must_be_pinned(counters):
    @naiad.jit
    def copy(source, target):
        tl.store(target, tl.load(source))

    source = torch.tensor([7], dtype=torch.int32)
    pinned = source.pin_memory()
    copy[(1,)](pinned, counters)
    with pytest.raises(ValueError, match="source"):
        copy[(1,)](source, counters)
    assert counters[0] == 7


@needs_gpu
def test_do_bench_waits_for_the_gpu():
    # No GPU's clock is fast enough to do this in under 2 ms, and other workers only slow it.
    assert naiad.testing.do_bench(lambda: torch.cuda._sleep(10_000_000), 1, 20) > 2


FAILING_SCRIPT = """
import sys, torch, naiad, naiad.language as tl

@naiad.jit
def check(x, LEAST: tl.constexpr):
    tl.device_print("seen", tl.load(x))
    tl.device_assert(tl.load(x) >= LEAST, "too small")

x = torch.tensor([-41], dtype=torch.int32, device=sys.argv[1])
for least in (-50, 0):
    check[(1,)](x, least, debug=True)
    print("survived", least, x.item(), flush=True)
"""


def test_print_and_assert(device, tmp_path):
    (tmp_path / "script.py").write_text(FAILING_SCRIPT)
    command = [sys.executable, tmp_path / "script.py", device]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "seen: -41" in run.stdout, run.stderr
    assert "survived -50" in run.stdout
    assert "survived 0" not in run.stdout
    assert "too small" in run.stderr + run.stdout
