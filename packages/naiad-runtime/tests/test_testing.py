"""`naiad.testing`, and the small helpers at the top of the package."""

import contextlib
import contextvars
import gc

import ml_dtypes
import numpy as np
import pytest
import torch

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.runtime.allocation import get_allocator
from naiad.testing import assert_close, do_bench
from naiad.testing.timing import quantiles_of


@pytest.fixture
def work(monkeypatch):
    """A function whose calls each take 2^-9 seconds on a false clock."""
    calls = []
    monkeypatch.setattr("naiad.backends.driver.time.perf_counter", lambda: len(calls) / 512)
    return lambda: calls.append(None)


def test_do_bench_gives_milliseconds_and_fills_its_budget(work):
    each = 1000 / 512
    assert do_bench(work) == each
    assert do_bench(work, rep=20, return_mode="all") == [each] * 10
    assert do_bench(work, quantiles=[0.5, 0.2]) == [each, each]
    assert do_bench(work, rep=0, quantiles=[0.5]) == each


def test_do_bench_clears_gradients_and_checks_its_arguments(work):
    x = torch.ones(2, requires_grad=True)
    do_bench(lambda: (work(), x.sum().backward()), grad_to_none=[x])
    assert x.grad.tolist() == [1, 1]
    with pytest.raises(ValueError, match="return_mode"):
        do_bench(work, return_mode="best")
    with pytest.raises(ValueError, match="quantiles"):
        do_bench(work, quantiles=[50])


@pytest.mark.parametrize("count", [1, 2, 7])
def test_quantiles_agree_with_numpy(count):
    samples, fractions = np.random.default_rng(count).random(count), [0, 0.2, 0.5, 0.8, 1]
    np.testing.assert_allclose(quantiles_of(samples, fractions), np.quantile(samples, fractions))


def test_assert_close():
    assert_close(torch.tensor([1, np.nan], dtype=torch.bfloat16), [1.005, np.nan])
    assert_close(np.array([100], ml_dtypes.bfloat16), 101, rtol=lambda dtype: 0.01)
    with pytest.raises(AssertionError, match="my message"):
        assert_close([1, 2], [1, 2.02], err_msg="my message")
    with pytest.raises(AssertionError):
        assert_close(1, 1.001, atol=0)


def test_cdiv_and_next_power_of_2_work_on_the_host_and_in_kernels():
    assert [naiad.cdiv(n, 4) for n in (0, 1, 4, 5)] == [0, 1, 1, 2]
    assert type(naiad.cdiv(5, tl.constexpr(4))) is int
    assert [naiad.next_power_of_2(n) for n in (0, 1, 2, 3, 2**40 + 1)] == [0, 1, 2, 4, 2**41]

    @naiad.jit
    def put(out, N: tl.constexpr):
        tl.store(out, naiad.cdiv(naiad.next_power_of_2(N), 3))

    out = np.zeros(1)
    put[(1,)](out, 9)
    assert out[0] == 6


def test_an_allocator_belongs_to_its_context():
    context = contextvars.copy_context()
    context.run(naiad.set_allocator, lambda size, alignment, stream: bytearray(size))
    assert len(context.run(get_allocator)(8, 16, None)) == 8
    with pytest.raises(RuntimeError, match="set_allocator"):
        contextvars.Context().run(get_allocator)(8, 16, None)


def test_do_bench_cudagraph_gives_the_mean_of_a_batch_on_the_host(work):
    assert naiad.testing.do_bench_cudagraph(work, return_mode="all") == [1000 / 512] * 10


def test_do_bench_cudagraph_times_replays_and_not_the_hosts_calls(work, gpu, monkeypatch):
    capturing = []

    class Graph(list):
        def replay(self):
            for _ in self:
                work()

    @contextlib.contextmanager
    def capture(graph):
        capturing.append(graph)
        yield
        capturing.pop()

    def launch():
        for _ in range(5):  # The host is slower than the device.
            work()
        for graph in capturing:
            graph.append("kernel")

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    assert naiad.testing.do_bench_cudagraph(launch, quantiles=[0, 1]) == [1000 / 512] * 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn])
def test_cublas_multiplies_by_the_transpose(dtype):
    a, b = torch.randint(-1, 2, (16, 16)), torch.randint(-1, 2, (32, 16))
    c = torch.zeros(16, 32).to(dtype)
    naiad.testing.cublas().matmul(a.to(dtype), b.to(dtype), c)
    assert c.float().tolist() == (a @ b.T).tolist()
    d = torch.zeros(16, 32)
    naiad.testing.cublas().gemm(a.float(), b.float(), c.float(), d, 2, 3)
    assert d.tolist() == (5 * a @ b.T).tolist()


def test_cuda_memcheck_is_strict_in_the_chosen_cases():
    @naiad.testing.cuda_memcheck(size=1)
    def case(size):
        return knobs.compilation.enable_asan

    assert [case(size=1), case(size=2)] == [True, False]


def test_cuda_memcheck_runs_the_case_again_on_a_gpu(gpu, tmp_path, monkeypatch):
    sanitizer = tmp_path / "compute-sanitizer"
    sanitizer.write_text('#!/bin/sh\necho "$5 $PYTORCH_NO_CUDA_MEMORY_CACHING"; exit 1\n')
    sanitizer.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AssertionError, match=r"test_testing.py::test_cuda_memcheck_runs\w+ 1"):
        naiad.testing.cuda_memcheck()(lambda: None)()


def test_a_graph_is_captured_with_the_collector_paused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "graph", contextlib.nullcontext)
    with naiad.testing.cuda_graph_without_gc(None):
        assert not gc.isenabled()
    assert gc.isenabled()


def test_libraries_can_time_trials_themselves(work):
    tuner = naiad.autotune([], key=[])(naiad.jit(_nothing))
    assert tuner.do_bench(work, quantiles=(0.5, 0.2)) == [1000 / 512] * 2
    active = naiad.runtime.driver.active
    active.clear_cache(active.get_empty_cache_for_benchmark())
    assert active.get_device_interface() is torch.cpu


def _nothing():
    pass
