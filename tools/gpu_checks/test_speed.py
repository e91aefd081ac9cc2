# mypy: ignore-errors
"""Speed beside Triton on the same source, and beside PyTorch. A wrong result is not timed."""

import re
import statistics
import time
from functools import partial

import pytest
import torch

from bench.gpu_workloads import WORKLOADS
from bench.rivals import tutorial
from gpu_checks.hopper_work import HOPPER_WORK, Work

_ROUNDS, _CALLS_A_ROUND, _LAUNCHES_A_ROUND = 7, 10, 500
_FLUSHED_BYTES = 256 << 20
#: The least speed, as a multiple of Triton's.
_MEMORY_BOUND_TARGET, _LAUNCH_TARGET = 0.97, 2


def gpu_seconds(call):
    """It uses PyTorch's events, so that a fault in naiad's own timing cannot favour naiad."""
    flush = torch.empty(_FLUSHED_BYTES, dtype=torch.int8, device="cuda")
    events = [[torch.cuda.Event(enable_timing=True) for _ in "ab"] for _ in range(_CALLS_A_ROUND)]
    for start, end in events:
        flush.zero_()
        start.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events) / 1e3


def host_seconds(call, count=1):
    start = time.perf_counter()
    for _ in range(count):
        call()
    seconds = time.perf_counter() - start
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()  # The next round must not find the queue full.
    return seconds / count


def race(makers, clock, device, record):
    """Time the rivals in turns. If one after naiad fails, the others' figures are still kept."""
    if device != "cuda":
        del makers["Triton"]  # It cannot run without a GPU.
        clock = host_seconds
    calls = {}
    try:
        for name, make in makers.items():
            calls[name] = make()
    finally:
        rounds = range(_ROUNDS if device == "cuda" else 1)
        samples = [{name: clock(call) for name, call in calls.items()} for _ in rounds]
        for name in calls:
            record(name, statistics.median(sample[name] for sample in samples))


def test_host_time_of_a_launch(device, record_property):
    x, y = torch.randn(2, 1024, device=device)
    out = torch.empty_like(x)

    def launcher(compiler):
        kernel = tutorial("vector_add", compiler).add_kernel
        out.zero_()
        kernel[(1,)](x, y, out, 1024, BLOCK=1024)
        assert torch.equal(out, x + y)
        return lambda: kernel[(1,)](x, y, out, 1024, BLOCK=1024)

    record_property("work", "host time of a launch")
    record_property("targets", {"Triton": _LAUNCH_TARGET})
    makers = {
        "naiad": partial(launcher, "naiad"),
        "PyTorch": lambda: lambda: torch.add(x, y, out=out),
        "Triton": partial(launcher, "triton"),
    }
    race(makers, partial(host_seconds, count=_LAUNCHES_A_ROUND), device, record_property)


def compare(work, device, record):
    workload = work.workload
    size = workload.gpu_size if device == "cuda" else workload.simulated_size
    inputs = workload.random_inputs(size, device)

    def checked(compiler):
        call = partial(work.launcher(compiler), *inputs)
        workload.check(call(), inputs)
        return call

    record("work", f"{workload.name} {' x '.join(map(str, size))}")
    record("targets", work.targets)
    makers = {
        "naiad": partial(checked, "naiad"),
        "PyTorch": partial(workload.with_pytorch, *inputs),
        "Triton": partial(checked, "triton"),
    }
    race(makers, gpu_seconds, device, record)


@pytest.mark.parametrize("name", WORKLOADS)
def test_speed(name, device, record_property):
    targets = {"Triton": _MEMORY_BOUND_TARGET} if WORKLOADS[name].is_memory_bound else {}
    compare(Work(WORKLOADS[name], targets), device, record_property)


def name_of(work):
    return re.sub(r"\W+", "_", f"{work.workload.name} {work.workload.gpu_size[-1]}")


@pytest.mark.hopper
@pytest.mark.parametrize("work", HOPPER_WORK, ids=name_of)
def test_on_an_h100(work, device, record_property):
    compare(work, device, record_property)
