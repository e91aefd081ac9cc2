"""One cold compile, in a process of its own."""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import naiad
from bench.growth.kernels import LONG, SIGNATURE, Kind
from bench.rivals import processor_seconds
from naiad import knobs
from naiad.compiler import ASTSource
from naiad.errors import NaiadError
from naiad.tools.commands import parse_target


class Usage(NamedTuple):
    #: The processor seconds of each stage, its child processes included. `ttir` has the frontend.
    seconds: dict[str, float]
    #: Of the largest process, which may be `ptxas`.
    peak_bytes: int
    refusal: str = ""


def _compile(source: str, size: int, target: str) -> Usage:
    seconds: dict[str, float] = {}

    def timed(name: str, stage: Any) -> Any:
        def run(*given: Any) -> Any:
            start = processor_seconds()
            try:
                return stage(*given)
            finally:
                seconds[name] = processor_seconds() - start

        return run

    def time_stages(backend: Any, stages: dict[str, Any], *_: object) -> None:
        for name in backend.optional_stages:
            del stages[name]
        stages.update({name: timed(name, stage) for name, stage in stages.items()})

    aligned, small = ["tt.divisibility", 16], ["tt.pointer_range", 32]
    hints = {(index,): [aligned, small] for index in range(3)} | {(3,): [aligned]}
    given, refusal = ASTSource(naiad.jit_source(source), SIGNATURE, {"SIZE": size}, hints), ""
    with knobs.runtime.scope(), knobs.cache.scope(), tempfile.TemporaryDirectory() as folder:
        knobs.runtime.add_stages_inspection_hook, knobs.cache.dir = time_stages, folder
        start = processor_seconds()
        try:
            naiad.compile(given, parse_target(target))
        except NaiadError as error:
            refusal = str(error)
        seconds["ttir"] += processor_seconds() - start - sum(seconds.values())
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return Usage(seconds, max(usage.ru_maxrss for usage in usages) << 10, refusal)


def warm_up(target: str) -> None:
    """So that imports and one-time set-up are not counted."""
    _compile(LONG["arithmetic"].source(1), 1, target)


def measure(kind: Kind, size: int, target: str) -> Usage:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        return child.submit(_compile, kind.source(size), size, target).result()
