"""Liger Kernel, unmodified, beside eager PyTorch: a whole training step, and each operator."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.cases import Case, Result, Settings, SpeedAtLeast
from bench.rivals import run_cold


def cases() -> Iterator[Case]:
    yield Case("Liger, training step of a small Llama", SpeedAtLeast(1), partial(_time, "step"))
    for name in ("rms_norm", "rope", "swiglu", "cross_entropy"):
        yield Case(f"Liger {name}, forward and backward", SpeedAtLeast(1), partial(_time, name))


def _time(name: str, settings: Settings) -> Result:
    ours, theirs = run_cold(Path(sys.executable), "bench.liger_worker", name, str(settings.seconds))
    return Result(ours, theirs, "PyTorch")
