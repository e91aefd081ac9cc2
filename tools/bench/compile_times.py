"""Cold compile times. Each sample comes from a new process with an empty cache."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.cases import Case, Result, Settings, TimeAtMost
from bench.compile_worker import KERNELS
from bench.rivals import install_triton, run_cold

_ROUNDS = 5


@dataclass(frozen=True)
class _Rival:
    python: Path
    compiler: str
    kernel: str
    width: int = 1024

    def sample(self) -> tuple[float, str]:
        """The seconds for one compile, and the compiler's version."""
        job = [self.compiler, self.kernel, str(self.width)]
        seconds, version = run_cold(self.python, "bench.compile_worker", *job)
        return seconds, version


def cases() -> Iterator[Case]:
    for kernel in KERNELS:
        yield Case(f"cold compile {kernel}", TimeAtMost(1), partial(_beside_triton, kernel))
    for kernel in ("add_kernel", "softmax_kernel", "layer_norm_kernel"):
        yield Case(f"block 32768 compile {kernel}", TimeAtMost(2), partial(_large_block, kernel))


def _beside_triton(kernel: str, settings: Settings) -> Result:
    ours = _Rival(Path(sys.executable), "naiad", kernel)
    theirs = _Rival(settings.triton_python or install_triton(), "triton", kernel)
    return _compare(ours, theirs, "Triton {version}, sm_90")


def _large_block(kernel: str, settings: Settings) -> Result:
    large, small = (_Rival(Path(sys.executable), "naiad", kernel, n) for n in (32768, 1024))
    return _compare(large, small, "for block 1024")


def _compare(ours: _Rival, baseline: _Rival, label: str) -> Result:
    rounds = [(ours.sample()[0], *baseline.sample()) for _ in range(_ROUNDS)]
    mine, theirs, versions = zip(*rounds, strict=True)
    return Result(list(mine), list(theirs), label.format(version=versions[0]))
