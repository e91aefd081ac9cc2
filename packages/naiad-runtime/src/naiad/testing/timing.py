"""Timing functions."""

from __future__ import annotations

import gc
import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from naiad.runtime import profiling
from naiad.runtime.driver import driver

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}
_CALLS_TO_ESTIMATE = 3
_MOST_CALLS = 100_000
_MOST_CALLS_IN_A_GRAPH = 2000
_REPLAYS = 10

#: Calls a function, whose kernels then count for the sample of that number.
_Sample = Callable[[int, Callable[[], object]], None]


def quantiles_of(samples: Iterable[float], quantiles: Iterable[float]) -> list[float]:
    """Interpolates linearly between the nearest samples."""
    ordered = sorted(samples)
    found = []
    for quantile in quantiles:
        below, fraction = divmod(quantile * (len(ordered) - 1), 1)
        low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
        found.append(low + (high - low) * fraction)
    return found


def _summary(quantiles: Sequence[float] | None, return_mode: str) -> Callable[[list[float]], Any]:
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode must be one of {', '.join(_SUMMARIES)}, got {return_mode!r}")
    if quantiles is None:
        return _SUMMARIES[return_mode]
    if not all(0 <= quantile <= 1 for quantile in quantiles):
        raise ValueError(f"quantiles must be from 0 to 1, got {quantiles!r}")

    def at_quantiles(samples: list[float]) -> Any:
        found = quantiles_of(samples, quantiles)
        return found[0] if len(found) == 1 else found

    return at_quantiles


def _clear_gradients(tensors: Sequence[Any] | None) -> None:
    for tensor in tensors or ():
        tensor.grad = None


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The milliseconds that a call of `fn` takes, on the active driver's clock.

    Args:
        warmup: Milliseconds of calls before the timing starts.
        rep: Milliseconds of timed calls.
        grad_to_none: Tensors whose gradient is cleared before each call.
        quantiles: Give the times at these fractions, in place of `return_mode`'s.
        return_mode: "min", "max", "mean", "median", or "all" for a list.
    """
    summarize = _summary(quantiles, return_mode)
    prepare = partial(_clear_gradients, grad_to_none)
    count = _warm_up(fn, prepare, warmup, rep)
    return summarize(driver.active.time_calls(fn, count, prepare))


def do_bench_cudagraph(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but each sample is the mean of `rep` milliseconds of calls, back to back.

    On a GPU they are replayed from one of PyTorch's CUDA graphs, so the host's time is left out. On
    the CPU they are made in a loop.
    """
    summarize = _summary(quantiles, return_mode)
    count, replay = _batch(fn, grad_to_none, rep)
    totals = driver.active.time_calls(replay, _REPLAYS, lambda: None)
    return summarize([total / count for total in totals])


def do_bench_proton(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench`, but a sample is the time of `fn`'s kernels alone, as the profiler sees them.

    On the CPU those are only naiad's. It needs the package naiad-profiler.
    """
    summarize = _summary(quantiles, return_mode)
    prepare, time_calls = partial(_clear_gradients, grad_to_none), driver.active.time_calls
    count = _warm_up(fn, prepare, warmup, rep)
    numbers = itertools.count()

    def work(sample: _Sample) -> None:
        time_calls(lambda: sample(next(numbers), fn), count, prepare)

    return summarize(profiling.profiler().kernel_times(work))


def do_bench_cudagraph_proton(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Sequence[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """As `do_bench_cudagraph`, but without the gaps between kernels. See `do_bench_proton`."""
    summarize = _summary(quantiles, return_mode)
    count, replay = _batch(fn, grad_to_none, rep)

    def work(sample: _Sample) -> None:
        for number in range(_REPLAYS):
            sample(number, replay)

    return summarize([total / count for total in profiling.profiler().kernel_times(work)])


def _warm_up(
    fn: Callable[[], object], prepare: Callable[[], object], warmup: float, rep: float
) -> int:
    """Gives the number of calls that take `rep` milliseconds."""
    time_calls = driver.active.time_calls
    fn()  # This one may compile.
    # The budgets are wall time, which includes what the driver does between calls.
    start = time.perf_counter()
    time_calls(fn, _CALLS_TO_ESTIMATE, prepare)
    estimate = max((time.perf_counter() - start) * 1e3 / _CALLS_TO_ESTIMATE, 1e-6)
    time_calls(fn, min(int(warmup / estimate), _MOST_CALLS), prepare)
    return min(max(int(rep / estimate), 1), _MOST_CALLS)


def _batch(
    fn: Callable[[], object], grad_to_none: Sequence[Any] | None, rep: float
) -> tuple[int, Callable[[], object]]:
    """The number of calls that take `rep` milliseconds back to back, and what makes them."""
    active = driver.active

    def repeat(count: int) -> None:
        for _ in range(count):
            _clear_gradients(grad_to_none)
            fn()

    def batch_of(count: int) -> Callable[[], object]:
        calls = partial(repeat, count)
        return calls if active.takes_host_memory else _captured(calls)

    repeat(1)  # This one may compile or tune, which a graph cannot hold.
    trial = min(active.time_calls(batch_of(_CALLS_TO_ESTIMATE), 2, lambda: None))
    estimate = max(trial / _CALLS_TO_ESTIMATE, 1e-6)
    count = min(max(int(rep / estimate), 1), _MOST_CALLS_IN_A_GRAPH)
    return count, batch_of(count)


@contextmanager
def cuda_graph_without_gc(*args: Any, **kwargs: Any) -> Iterator[None]:
    """`torch.cuda.graph` with the collector paused, since freeing a CUDA object spoils a capture."""
    import torch

    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with torch.cuda.graph(*args, **kwargs):
            yield
    finally:
        if was_enabled:
            gc.enable()


def _captured(calls: Callable[[], object]) -> Callable[[], object]:
    import torch

    graph = torch.cuda.CUDAGraph()
    with cuda_graph_without_gc(graph):
        calls()
    graph.replay()  # The first replay uploads the graph.
    replay: Callable[[], object] = graph.replay
    return replay
