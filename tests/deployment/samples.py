"""Kernels that check their own results. Each function makes a new one, with nothing compiled."""

import os
import traceback
from contextlib import contextmanager

import numpy as np

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.compiler import batch, stages, workers


def make_shift():
    @naiad.jit
    def shift(x, n, BY: tl.constexpr, BLOCK: tl.constexpr = 16):
        tl.static_assert(BLOCK < 5000, "too large")
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + i, tl.load(x + i, i < n) + BY, i < n)

    return shift


def grid(meta):
    return (naiad.cdiv(meta["n"], meta["BLOCK"]),)


@contextmanager
def cache_hits():
    hits = []
    before = knobs.compilation.listener
    knobs.compilation.listener = lambda cache_hit, **_: hits.append(cache_hit)
    try:
        yield hits
    finally:
        knobs.compilation.listener = before


def launch(kernel=None, by=7):
    """Gives the number of kernels that had to be compiled."""
    x = np.arange(50, dtype=np.int32)
    with cache_hits() as hits:
        (kernel or make_shift())[grid](x, 50, by)
    np.testing.assert_array_equal(x, np.arange(50) + by)
    return hits.count(False)


def make_tuned(blocks=(2, 4, 8, 16), **settings):
    def one_trial(trial, quantiles):
        trial()
        return [1.0] * len(quantiles)

    configs = [naiad.Config({"BLOCK": block}, **settings) for block in blocks]
    return naiad.autotune(configs, ["n"], do_bench=one_trial)(make_shift())


def leave_all_to_a_worker(assign=setattr):
    """Who does a job is a race. This holds the parent back, and gives the jobs that it did do."""
    done_here = []
    withdraw = workers.withdraw

    def run_here(job, backend):
        done_here.append(job)
        return stages.run_stages(job, backend)

    knobs.compilation.workers = 1
    assign(batch, "_OPS_PER_WORKER", 1)
    assign(batch, "run_stages", run_here)
    assign(workers, "withdraw", lambda ticket: not workers.running() and withdraw(ticket))
    return done_here


def import_the_compiler():
    """So that forked children do not each pay for it. It leaves nothing in the cache."""
    with knobs.runtime.scope():
        knobs.runtime.add_stages_inspection_hook = lambda *_: None
        launch(by=-1)


def fork(function):
    """Gives the child's id. Its exit status is the function's result, or 99 after an error."""
    if child := os.fork():
        return child
    try:
        os._exit(function())
    except BaseException:  # noqa: BLE001 - the child must never return to its caller
        traceback.print_exc()
        os._exit(99)


def wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
