"""Timing functions."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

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


def quantiles_of(samples: Iterable[float], quantiles: Iterable[float]) -> list[float]:
    """Interpolates linearly between the nearest samples."""
    ordered = sorted(samples)
    found = []
    for quantile in quantiles:
        below, fraction = divmod(quantile * (len(ordered) - 1), 1)
        low, high = ordered[int(below)], ordered[min(int(below) + 1, len(ordered) - 1)]
        found.append(low + (high - low) * fraction)
    return found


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
    if return_mode not in _SUMMARIES:
        raise ValueError(f"return_mode must be one of {', '.join(_SUMMARIES)}, got {return_mode!r}")
    if quantiles is not None and not all(0 <= quantile <= 1 for quantile in quantiles):
        raise ValueError(f"quantiles must be from 0 to 1, got {quantiles!r}")

    def prepare() -> None:
        for tensor in grad_to_none or ():
            tensor.grad = None

    time_calls = driver.active.time_calls
    fn()  # This one may compile.
    # The budgets are wall time, which includes what the driver does between calls.
    start = time.perf_counter()
    time_calls(fn, _CALLS_TO_ESTIMATE, prepare)
    estimate = max((time.perf_counter() - start) * 1e3 / _CALLS_TO_ESTIMATE, 1e-6)
    time_calls(fn, min(int(warmup / estimate), _MOST_CALLS), prepare)
    samples = time_calls(fn, min(max(int(rep / estimate), 1), _MOST_CALLS), prepare)
    if quantiles is None:
        return _SUMMARIES[return_mode](samples)
    found = quantiles_of(samples, quantiles)
    return found[0] if len(found) == 1 else found
