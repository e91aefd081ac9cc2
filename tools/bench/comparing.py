"""What the comparisons of GPU code with Triton's share: the command, the rounds and the table."""

import argparse
import statistics
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from bench.gpu_workloads import Workload
from bench.rivals import Launch, install_triton, intercepted, run_cold


class Timed(Protocol):
    @property
    def compile_seconds(self) -> float: ...


Measured = TypeVar("Measured", bound=Timed)


class Rival(ABC, Generic[Measured]):
    """One compiler's work on one workload. Its stages and listings are left in `folder`."""

    def __init__(
        self, compiler: str, python: Path, workload: Workload, target: str, folder: Path
    ) -> None:
        self.compiler, self.target, self.version = compiler, target, ""
        self._python, self._workload = python, workload
        self._folder = folder / compiler / workload.name
        self._folder.mkdir(parents=True, exist_ok=True)
        self._seconds: dict[str, list[float]] = {}
        self._settings: dict[str, dict[str, Any]] = {}

    def compile(self) -> None:
        """Take one more sample of the compile time."""
        job = self.compiler, self._workload.name, self.target, str(self._folder)
        answer = run_cold(self._python, "bench.gpu_worker", *job)
        self.version = answer["version"]
        for name, (seconds, settings) in answer["kernels"].items():
            self._seconds.setdefault(name, []).append(seconds)
            self._settings[name] = settings

    def measure(self) -> dict[str, Measured]:
        """Run each kernel, and raise if the results are wrong."""
        workload, measures = self._workload, {}
        inputs = workload.random_inputs(workload.simulated_size, "cpu")

        def run(launch: Launch) -> None:
            name, seconds = launch.name, statistics.median(self._seconds[launch.name])
            measures[name] = self.run(launch, self._folder / name, self._settings[name], seconds)

        # Unlike NumPy's arrays, PyTorch's tensors always begin at the start of a sector.
        with intercepted(workload.source("naiad"), run):
            results = workload.launcher("naiad")(*inputs)
        workload.check(results, inputs)
        return measures

    @abstractmethod
    def run(self, launch: Launch, stem: Path, settings: dict[str, Any], seconds: float) -> Measured:
        """Simulate the kernel whose stages are in the files that start with `stem`."""


def command(session: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"nox -s {session} --", description=description)
    add = parser.add_argument
    add("words", nargs="*", help="run only the workloads whose names contain one")
    add("--rounds", type=_count, default=5, help="samples of each compile time (default: 5)")
    add("--keep", type=Path, metavar="FOLDER", help="keep the stages, assembly and counts by line")
    add("--triton", type=Path, metavar="PYTHON", help="a Python with Triton (default: install one)")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


class Comparison(Generic[Measured]):
    """Prints a Markdown table whose cells are naiad / Triton."""

    def __init__(self, columns: Mapping[str, Callable[[Measured], object]]) -> None:
        self._columns = {"Compile, ms": lambda m: round(1e3 * m.compile_seconds), **columns}
        self._ratios: list[float] = []
        self._version = ""

    def kernels(
        self,
        kind: type[Rival[Measured]],
        workloads: Mapping[str, Workload],
        target: str,
        arguments: argparse.Namespace,
    ) -> Iterator[tuple[Workload, str, Measured, Measured]]:
        """Each kernel's workload and name, and what naiad and Triton make of it."""
        names = [name for name in workloads if any(w in name for w in arguments.words or [""])]
        if not names:
            sys.exit(f"no workload matches; there are {', '.join(workloads)}")
        pythons = {"naiad": Path(sys.executable), "triton": arguments.triton or install_triton()}
        titles = ["Kernel", *self._columns, "Targets"]
        print(f"| {' | '.join(titles)} |\n" + "|---" * len(titles) + "|", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            folder = arguments.keep or Path(scratch)
            for workload in map(workloads.__getitem__, names):
                ours, theirs = (kind(*each, workload, target, folder) for each in pythons.items())
                for rival in (ours, theirs) * arguments.rounds:
                    rival.compile()
                baseline, self._version = theirs.measure(), theirs.version
                for kernel, measures in ours.measure().items():
                    yield workload, kernel.removesuffix("_kernel"), measures, baseline[kernel]

    def row(self, name: str, ours: Measured, theirs: Measured, missed: list[str]) -> None:
        self._ratios.append(ours.compile_seconds / theirs.compile_seconds)
        cells = [f"{read(ours)} / {read(theirs)}" for read in self._columns.values()]
        verdict = f"MISSED: {', '.join(missed)}" if missed else "met"
        print(f"| {' | '.join([name, *cells, verdict])} |", flush=True)

    def close(self, chip: str, target: float) -> None:
        """`target` bounds the ratio of the compile times."""
        ratio = statistics.geometric_mean(self._ratios)
        verdict = "met" if ratio <= target else "MISSED"
        print(f"\nEach cell is naiad / Triton {self._version}, for {chip}.")
        print(
            "Both compilers' results agree with PyTorch's on the simulator. Counts are not timings."
        )
        print(f"Cold compile time, geometric mean: {ratio:.2f} x, target {target}: {verdict}")
