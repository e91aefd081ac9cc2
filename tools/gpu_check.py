"""Check naiad on a GPU: conformance and libraries first, then speed beside Triton and PyTorch.

It runs from the source tree with no network, and installs nothing. It needs PyTorch, Triton,
llvmlite, ml_dtypes, pybind11, pytest, a C++ compiler, and the CUDA toolkit or else ROCm and msgpack.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from gpu_checks import staging, summary
from gpu_checks.pool import Pool

ROOT = Path(__file__).resolve().parents[1]
SIMULATED_GPUS = ["sm_90", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]

CONFORMANCE = [
    "tools/gpu_checks/test_driver.py",
    "tools/gpu_checks/test_profiler.py",
    "tests/conformance",
]
#: Every op against the evaluator. The random kernels stay out, as some read out of bounds.
DIFFERENTIAL = [
    f"tests/differential/test_{ops}.py" for ops in ("collective", "memory", "shapes", "elementwise")
]
TORCH_COMPILE, LIGER = "tools/gpu_checks/test_torch_compile.py", "tests/libraries/test_liger.py"
SPEED = ["tools/gpu_checks/test_speed.py"]

_SECONDS_TO_STOP = 10
_MOST_WORKERS = 12


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    rehearsal = f"rehearse on a simulated GPU (default: {SIMULATED_GPUS[0]})"
    add("--simulate", nargs="?", const=SIMULATED_GPUS[0], choices=SIMULATED_GPUS, help=rehearsal)
    add("--minutes", type=float, default=8, help="stop within this time (default: 8)")
    add("-k", default="", metavar="EXPRESSION", help="run only these checks, as in pytest")
    workers = min(os.cpu_count() or 1, _MOST_WORKERS)
    add("--workers", type=int, default=workers, help="processes for conformance")
    output = ROOT / "build" / "gpu_check"
    add("--output", type=Path, default=output, help="for the results (default: build/gpu_check)")
    arguments = parser.parse_args()
    if arguments.workers < 1 or arguments.minutes <= 0:
        parser.error("--workers and --minutes must be above zero")
    return arguments


def describe_machine(environment: dict[str, str], seconds: float) -> None:
    """Print what naiad finds. The checks go ahead even if that fails, and say why it does."""
    try:
        subprocess.run(
            [sys.executable, "-m", "naiad", "info"], env=environment, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        print("`naiad info` gave no answer.")


def main() -> int:
    arguments, start = parse_arguments(), time.monotonic()
    seconds = 60 * arguments.minutes - _SECONDS_TO_STOP
    # Being stopped from outside still ends the workers and prints what is known.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments.output.mkdir(parents=True, exist_ok=True)
    results = arguments.output / "results.jsonl"
    results.write_bytes(b"")

    with tempfile.TemporaryDirectory(prefix="naiad-gpu-check-") as scratch:
        print("Building naiad in a temporary folder.", flush=True)
        environment = staging.install(ROOT, Path(scratch), bool(arguments.simulate))
        environment["NAIAD_SIMULATE"] = arguments.simulate or ""
        describe_machine(environment, seconds / 16)
        backend = arguments.simulate or "cuda"  # PyTorch calls AMD's GPUs so too.
        options = ["--backend", backend, "-k", arguments.k]
        impossible = "needs_gpu" if arguments.simulate else "catches_faults"
        options += ["-m", f"not cpu_only and not {impossible}"]
        libraries = [TORCH_COMPILE, *[LIGER] * bool(find_spec("liger_kernel"))]
        aliased = staging.with_alias(environment, Path(scratch))
        # Each must end when this share of the time has passed, and may begin early.
        phases = [
            ("conformance", CONFORMANCE, environment, arguments.workers, 0.4),
            ("differential", DIFFERENTIAL, environment, arguments.workers, 0.55),
            ("libraries", libraries, aliased, arguments.workers, 0.7),
            ("speed", SPEED, environment, 1, 1),  # Alone on the GPU.
        ]
        try:
            for name, paths, variables, workers, share in phases:
                print(f"\n{time.monotonic() - start:.0f} s: {name}", flush=True)
                pool = Pool([*paths, *options], ROOT, variables, Path(scratch, name), results)
                pool.run(workers, deadline=start + share * seconds)
            is_complete = True
        except KeyboardInterrupt:
            is_complete = False

    outcomes = summary.read(results)
    report = summary.render(outcomes, bool(arguments.simulate))
    report += f"\n\n{'Done' if is_complete else 'Stopped'} after {time.monotonic() - start:.0f} s."
    (arguments.output / "summary.md").write_text(report + "\n", encoding="utf-8")
    print(f"\n{report} Every outcome is in {results}.")
    return 0 if is_complete and summary.all_passed(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
