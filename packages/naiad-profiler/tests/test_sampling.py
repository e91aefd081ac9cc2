"""Samples by line, on the CPU."""

import os
import signal
import time

import numpy as np
import pytest

import naiad
import naiad.language as tl
import naiad.profiler as proton
from naiad import knobs
from naiad.language.extra import libdevice

from .kernels import Node, line_of, profiled

ENOUGH = 300


def sampled(launch, interval=100, enough=ENOUGH):
    """Launches until there are enough samples, however fast the machine is."""
    launch()
    with profiled(mode=proton.mode.PCSampling(interval)) as found:
        for _ in range(100000):
            launch()
            if Node(proton.data.get(None)[0]).total("num_samples") >= enough:
                break
    (kernel,) = found.tree.children
    assert kernel.total("num_samples") >= enough
    return kernel


def shares(node):
    return {line: n / node.total("num_samples") for line, n in node.by_line("num_samples").items()}


@naiad.jit
def costly(values):
    for _ in tl.static_range(4):
        values = libdevice.erfinv(libdevice.tanh(values))
    return values


@naiad.jit
def three_steps(x, out, WHICH: tl.constexpr):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    values = tl.load(x + offsets)
    values = costly(values) if WHICH == 0 else values + 1  # first
    values = costly(values) if WHICH == 1 else values * 3  # second
    tl.store(out + offsets, values)


@pytest.mark.parametrize(("which", "text"), [(0, "# first"), (1, "# second")])
def test_the_expensive_line_is_blamed_and_then_the_line_of_its_helper(which, text):
    x, out = np.full(1 << 17, -0.75, np.float32), np.empty(1 << 17, np.float32)
    kernel = sampled(lambda: three_steps[(128,)](x, out, which))
    line = line_of(three_steps, text)
    assert shares(kernel)[line] > 0.8
    caller = kernel[f"{__file__}:{line}@three_steps"]
    assert caller.names == [f"{__file__}:{line_of(costly, 'erfinv')}@costly"]


def test_the_lines_of_a_kernel_that_is_cut_into_functions():
    @naiad.jit
    def long(x, out):
        offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        for step in tl.static_range(16):
            tl.store(out + offsets + step, tl.load(x + offsets + step, offsets < 8), offsets < 8)
            if step == 8:
                tl.store(out + offsets, costly(costly(tl.load(x + offsets))))

    x, out = np.full(1 << 17, -0.75, np.float32), np.empty(1 << 17, np.float32)
    assert shares(sampled(lambda: long[(128,)](x, out)))[line_of(long, "costly(")] > 0.7
    assert long[(128,)](x, out).asm["llir"].count("define ") > 2


def test_time_in_the_native_library_counts_at_the_line_that_called_it():
    @naiad.jit
    def order(x, out):
        offsets = tl.program_id(0) * 4096 + tl.arange(0, 4096)
        ordered = tl.sort(tl.load(x + offsets))
        tl.store(out + offsets, ordered)

    x = np.random.default_rng(0).integers(1 << 30, size=1 << 15, dtype=np.int32)
    assert shares(sampled(lambda: order[(8,)](x, x.copy())))[line_of(order, "tl.sort")] > 0.8


@pytest.mark.parametrize(("interval", "enough"), [(100, ENOUGH), (1000, 80)])
def test_launches_far_shorter_than_the_interval_are_sampled_too(interval, enough):
    x, out = np.full(1024, 0.5, np.float32), np.empty(1024, np.float32)

    def launch():
        for _ in range(200):
            three_steps[(1,)](x, out, 0)

    assert shares(sampled(launch, interval, enough))[line_of(three_steps, "# first")] > 0.6


def keep_busy():
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        pass


@pytest.mark.parametrize("interval", [50, 1000])
def test_sampling_changes_no_instruction_and_leaves_nothing_behind(interval):
    x, out = np.ones(1024, np.float32), np.empty(1024, np.float32)
    plain = three_steps[(1,)](x, out, 0)
    with profiled(mode=f"pcsampling:{interval=}"), profiled("timed") as timed:
        for _ in range(300):
            with_lines = three_steps[(1,)](x, out, 0)
    assert timed.tree["three_steps"].names == []
    assert b".debug_line" in with_lines.kernel and b".debug_line" not in plain.kernel

    def instructions(kernel):
        lines = kernel.asm["asm"].splitlines()
        return [line for line in lines if line.startswith("\t") and line[1] != "."]

    assert instructions(with_lines) == instructions(plain)
    assert three_steps[(1,)](x, out, 0) is plain
    assert knobs.compilation.instrumentation_mode == ""
    assert "TRITON_INSTRUMENTATION_MODE" not in os.environ
    # No timer goes on signalling.
    keep_busy()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN + 7])
    keep_busy()
    assert not signal.sigpending()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
