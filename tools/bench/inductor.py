"""Training steps through `torch.compile`: Inductor's Triton backend on naiad, beside its C++ one."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.cases import Case, Result, Settings, SpeedAtLeast, TimeAtMost
from bench.models import WORKLOADS
from bench.rivals import run_cold

_ROUNDS = 3
_BASELINE = "Inductor's C++"

_work = partial(run_cold, Path(sys.executable), "bench.inductor_worker")


def cases() -> Iterator[Case]:
    for name in WORKLOADS:
        yield Case(f"Inductor step, {name}", SpeedAtLeast(0.9), partial(_step, name))
    for name in WORKLOADS:
        yield Case(f"Inductor cold compile, {name}", TimeAtMost(1), partial(_first_step, name))


def _step(name: str, settings: Settings) -> Result:
    ours, theirs = _work("step", name, str(settings.seconds))
    return Result(ours, theirs, _BASELINE)


def _first_step(name: str, settings: Settings) -> Result:
    rounds = [[_work("first", name, side) for side in ("triton", "cpp")] for _ in range(_ROUNDS)]
    ours, theirs = zip(*rounds, strict=True)
    return Result(list(ours), list(theirs), _BASELINE)
