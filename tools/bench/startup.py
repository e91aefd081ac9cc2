"""What a new process pays before it runs at full speed: starting with a warm cache, and tuning."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from bench.cases import Case, Result, Settings, TimeAtMost
from bench.rivals import TOOLS
from naiad import knobs

_FEWEST_ROUNDS = 5


def cases() -> Iterator[Case]:
    yield Case("first result, warm cache", TimeAtMost(2.5), _first_result)
    tunings = {"new process": ("cpu", "first"), "workers running": ("cpu", "second")}
    if knobs.nvidia.ptxas:
        tunings["new process, sm_80"] = "sm_80", "first"
    for name, job in tunings.items():
        yield Case(f"tuning 16 matmuls, {name}", TimeAtMost(0.65), partial(_tuning, *job))


@contextmanager
def _environment() -> Iterator[dict[str, str]]:
    """An empty kernel cache. Python keeps bytecode, as it has for any installed package."""
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"TRITON_CACHE_DIR": folder, "PYTHONPATH": str(TOOLS)}
        if variables.pop("PYTHONDONTWRITEBYTECODE", None):
            variables["PYTHONPYCACHEPREFIX"] = os.path.join(folder, "bytecode")
        yield variables


def _rounds(settings: Settings) -> Iterator[int]:
    deadline, count = time.perf_counter() + settings.seconds, 0
    while count < _FEWEST_ROUNDS or time.perf_counter() < deadline:
        yield (count := count + 1)


def _first_result(settings: Settings) -> Result:
    """Both are timed from the start of the process to its end."""
    with _environment() as variables:

        def run(*arguments: str) -> float:
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], env=variables, check=True)
            return time.perf_counter() - start

        program = str(TOOLS / "bench" / "first_result.py")
        run(program)
        pairs = [(run(program), run("-c", "import numpy")) for _ in _rounds(settings)]
    return Result([a for a, _ in pairs], [b for _, b in pairs], "`import numpy`")


def _tuning(target: str, which: str, settings: Settings) -> Result:
    with _environment() as variables:

        def run(how: str) -> float:
            command = [sys.executable, "-m", "bench.tuning_worker", how, target, which]
            return float(subprocess.check_output(command, env=variables))

        run("tune")
        pairs = [(run("tune"), run("serial")) for _ in _rounds(settings)]
    return Result([a for a, _ in pairs], [b for _, b in pairs], "compiling serially")
