"""Prints the seconds that 16 configurations of the matmul tutorial take on two cores, uncached.

    python -m bench.tuning_worker {tune,serial} {cpu,sm_80} {first,second}

"serial" only compiles them, one after the other. "tune" is an autotuner's first launch, with one
trial of each on a small problem: how long trials go on is the user's choice, and no compile time.
For a GPU it is the autotuner's `warmup`. "second" times the process's second tuning.
"""

import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import naiad
from bench import rivals
from naiad import knobs

_SIZE = 64
_BLOCKS = list(itertools.product((32, 64, 128, 256), (64, 128), (32, 64)))


def _one_trial(trial: Callable[[], object], quantiles: list[float]) -> list[float]:
    start = time.perf_counter()
    trial()
    return [(time.perf_counter() - start) * 1e3] * len(quantiles)


def _grid(meta: dict[str, Any]) -> tuple[int]:
    return (naiad.cdiv(_SIZE, meta["BLOCK_M"]) * naiad.cdiv(_SIZE, meta["BLOCK_N"]),)


def _measure(kernel: Any, how: str, on_cpu: bool, group: int) -> float:
    a, b = np.random.default_rng(0).integers(-4, 5, (2, _SIZE, _SIZE))
    a, b, c = (each.astype(np.float32 if on_cpu else np.float16) for each in (a, b, a))
    arguments = a, b, c, *[_SIZE] * 3, *[_SIZE, 1] * 3
    names = "BLOCK_M", "BLOCK_N", "BLOCK_K"
    configs = [naiad.Config(dict(zip(names, blocks, strict=True))) for blocks in _BLOCKS]
    tuned = naiad.autotune(configs, ["M"], do_bench=_one_trial)(kernel)
    start = time.perf_counter()
    if how == "serial":
        for config in configs:
            kernel.warmup(*arguments, grid=_grid, GROUP=group, **config.all_kwargs())
    elif on_cpu:
        tuned[_grid](*arguments, GROUP=group)
    else:
        tuned.warmup(*arguments, grid=_grid, GROUP=group)
    seconds = time.perf_counter() - start
    kernel[_grid](*arguments, GROUP=group, **(tuned.best_config or configs[0]).all_kwargs())
    np.testing.assert_array_equal(c, a @ b)
    if tuned.failures:
        raise SystemExit(f"some configurations were skipped: {tuned.failures}")
    return seconds


def main(how: str, target: str, which: str) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    knobs.runtime.simulate = None if target == "cpu" else target
    kernel = rivals.tutorial("matmul").matmul_kernel
    with tempfile.TemporaryDirectory() as folder:
        knobs.cache.dir = folder
        if which == "second":
            _measure(kernel, how, target == "cpu", group=4)
        print(_measure(kernel, how, target == "cpu", group=8))


if __name__ == "__main__":
    main(*sys.argv[1:])
