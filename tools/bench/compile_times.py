"""Cold compile times. Each sample comes from a new process with an empty cache."""

import json
import os
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from bench.cases import Case, Result, Settings, TimeAtMost
from bench.compile_worker import KERNELS

_TOOLS = Path(__file__).resolve().parents[1]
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
        with tempfile.TemporaryDirectory() as folder:
            # Idle BLAS threads spin for a while, which would count as processor time.
            settings = {"TRITON_CACHE_DIR": folder, "OPENBLAS_NUM_THREADS": "1"}
            settings["TRITON_DEFAULT_FP_FUSION"] = "1"  # The default; Triton warns if it is unset.
            answer = subprocess.check_output(
                [self.python, "-m", "bench.compile_worker", *job],
                env={**os.environ, **settings, "PYTHONPATH": str(_TOOLS)},
            )
        seconds, version = json.loads(answer)
        return seconds, version


def cases() -> Iterator[Case]:
    for kernel in KERNELS:
        yield Case(f"cold compile {kernel}", TimeAtMost(1), partial(_beside_triton, kernel))
    for kernel in ("add_kernel", "softmax_kernel", "layer_norm_kernel"):
        yield Case(f"block 32768 compile {kernel}", TimeAtMost(2), partial(_large_block, kernel))


def _beside_triton(kernel: str, settings: Settings) -> Result:
    ours = _Rival(Path(sys.executable), "naiad", kernel)
    theirs = _Rival(settings.triton_python or _install_triton(), "triton", kernel)
    return _compare(ours, theirs, "Triton {version}, sm_90")


def _large_block(kernel: str, settings: Settings) -> Result:
    large, small = (_Rival(Path(sys.executable), "naiad", kernel, n) for n in (32768, 1024))
    return _compare(large, small, "for block 1024")


def _compare(ours: _Rival, baseline: _Rival, label: str) -> Result:
    rounds = [(ours.sample()[0], *baseline.sample()) for _ in range(_ROUNDS)]
    mine, theirs, versions = zip(*rounds, strict=True)
    return Result(list(mine), list(theirs), label.format(version=versions[0]))


@cache
def _install_triton() -> Path:
    """Triton gets an environment of its own, because PyTorch may pin another version."""
    folder = _TOOLS.parent / ".nox" / "triton"
    python = folder / "bin" / "python"
    if not (folder / "bin" / "pip").exists():
        venv.create(folder, with_pip=True)
    install = ["-m", "pip", "install", "--quiet", "triton==3.9.*", "numpy"]
    subprocess.run([python, *install], stdout=sys.stderr, check=True)
    return python
