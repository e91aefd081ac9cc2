"""Times rivals in turns, so that a drift in the machine's speed reaches all of them alike."""

import time
from timeit import Timer

_SAMPLE_SECONDS = 0.02
_FEWEST_ROUNDS = 7


def interleave(rivals: list[Timer], seconds: float) -> list[list[float]]:
    """For each rival, give the seconds for one call in each round."""
    batches = [_calls_per_sample(rival) for rival in rivals]
    samples: list[list[float]] = [[] for _ in rivals]
    order = list(range(len(rivals)))
    deadline = time.perf_counter() + seconds
    while len(samples[0]) < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        for index in order:
            samples[index].append(rivals[index].timeit(batches[index]) / batches[index])
        order.append(order.pop(0))  # Nobody is always first.
    return samples


def _calls_per_sample(rival: Timer) -> int:
    """Find how many calls fill a sample. This is also the warm-up."""
    calls = 1
    rival.timeit(calls)
    while rival.timeit(calls) < _SAMPLE_SECONDS:
        calls *= 2
    return calls
