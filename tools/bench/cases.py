"""What a benchmark is: a name, a target, and a way to take paired samples."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    seconds: float
    torch_compile: bool
    triton_python: Path | None


@dataclass(frozen=True)
class Result:
    """Seconds for each round. Samples at the same index were taken one after the other."""

    naiad: list[float]
    baseline: list[float]
    baseline_name: str
    torch_compile: list[float] | None = None


def ratios(above: list[float], below: list[float]) -> list[float]:
    """Divide round by round, which cancels whatever slowed the machine during a round."""
    return [a / b for a, b in zip(above, below, strict=True)]


@dataclass(frozen=True)
class SpeedAtLeast:
    factor: float

    def ratios(self, result: Result) -> list[float]:
        return ratios(result.baseline, result.naiad)

    def is_met(self, result: Result) -> bool:
        return statistics.median(self.ratios(result)) >= self.factor

    def __str__(self) -> str:
        return f"speed ≥ {self.factor:g} x"


@dataclass(frozen=True)
class TimeAtMost:
    factor: float

    def ratios(self, result: Result) -> list[float]:
        return ratios(result.naiad, result.baseline)

    def is_met(self, result: Result) -> bool:
        return statistics.median(self.ratios(result)) <= self.factor

    def __str__(self) -> str:
        return f"time ≤ {self.factor:g} x"


@dataclass(frozen=True)
class AddsAtMost(TimeAtMost):
    """`factor` is seconds."""

    def is_met(self, result: Result) -> bool:
        added = (a - b for a, b in zip(result.naiad, result.baseline, strict=True))
        return statistics.median(added) <= self.factor

    def __str__(self) -> str:
        return f"adds ≤ {self.factor * 1e6:g} µs"


@dataclass(frozen=True)
class AgreesWithin(TimeAtMost):
    def is_met(self, result: Result) -> bool:
        return abs(statistics.median(self.ratios(result)) - 1) <= self.factor

    def __str__(self) -> str:
        return f"within {self.factor:.0%}"


@dataclass(frozen=True)
class Case:
    name: str
    target: SpeedAtLeast | TimeAtMost
    #: Checks the results of what it times, and raises if one is wrong.
    run: Callable[[Settings], Result]
