"""What profiling costs, and whether its times are right."""

import contextlib
import io
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from timeit import Timer
from typing import Any

import torch

import naiad
import naiad.language as tl
import naiad.profiler as proton
from bench.cases import AddsAtMost, AgreesWithin, Case, Result, Settings, TimeAtMost
from bench.rivals import tutorial
from bench.timing import interleave
from naiad.cli import main
from naiad.profiler.metrics import COUNT, SAMPLES, TIME
from naiad.profiler.viewer import read
from naiad.testing import do_bench

_LAUNCH = "kernel[(1,)](x, y, z, 16, BLOCK=16)"
_PROFILES: dict[str, dict[str, str]] = {
    "a tree": {},
    "a trace": {"data": "trace"},
    "Python's calls": {"context": "python"},
    "samples": {"mode": "pcsampling"},
    'a tree with hook="triton"': {"hook": "triton"},
}
_ROUNDS = 7


def cases() -> Iterator[Case]:
    for name, settings in _PROFILES.items():
        yield Case(f"profiler: launch into {name}", AddsAtMost(2e-6), partial(_launch, settings))
    yield Case("profiler: launch of a new size each time", AddsAtMost(2e-6), _new_sizes)
    yield Case("profiler: launch while a profile is paused", TimeAtMost(1.02), _paused)
    for name in ("matmul", "softmax", "vector_add"):
        yield Case(f"profiler: sampled {name}", TimeAtMost(1.03), partial(_sampled, name))
        yield Case(f"profiler: time of {name}", AgreesWithin(0.1), partial(_agreement, name))
    yield Case("profiler: write a trace of 1,000,000", TimeAtMost(1.25), partial(_trace, False))
    yield Case("profiler: view a trace of 1,000,000", TimeAtMost(1.25), partial(_trace, True))


def _small_add() -> dict[str, Any]:
    x, y, z = torch.randn(16), torch.randn(16), torch.zeros(16)
    return {"kernel": tutorial("vector_add").add_kernel, "x": x, "y": y, "z": z}


def _operator(name: str) -> Callable[[], object]:
    module = tutorial(name)
    if name == "matmul":
        return partial(module.matmul, torch.randn(512, 512), torch.randn(512, 512))
    if name == "softmax":
        return partial(module.softmax, torch.randn(2048, 1024))
    return partial(module.add, torch.randn(1 << 21), torch.randn(1 << 21))


def _after(switch: Callable[[], object], work: Any, names: dict[str, Any]) -> Timer:
    """The first launch after a switch reads the knobs again, and is not timed."""
    once = Timer(work, globals=names)
    return Timer(work, lambda: (switch(), once.timeit(1)), globals=names)


def _on_and_off(
    work: Any, names: dict[str, Any], options: dict[str, Any], metric: str, settings: Settings
) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        session = proton.start(f"{folder}/profile", **options)
        switches = proton.activate, proton.deactivate
        timers = [_after(partial(switch, session), work, names) for switch in switches]
        on, off = interleave(timers, settings.seconds)
        # A short run may have fallen between two samples.
        proton.activate(session)
        Timer(work, timer=time.process_time, globals=names).autorange()
        assert metric in proton.data.get(session)[0]["metrics"]
        proton.data.clear(session)
        proton.finalize(session)
    return Result(on, off, "unprofiled")


def _launch(options: dict[str, Any], settings: Settings) -> Result:
    return _on_and_off(_LAUNCH, _small_add(), options, TIME, settings)


@naiad.jit
def _last_of(x, n):  # type: ignore[no-untyped-def]
    for i in range(n - 1, n):
        tl.store(x, i)


def _new_sizes(settings: Settings) -> Result:
    """The flops and bytes of every launch must be derived anew."""
    names = {"kernel": _last_of, "x": torch.zeros(1), "sizes": itertools.count(2)}
    return _on_and_off("kernel[(1,)](x, next(sizes))", names, {}, TIME, settings)


def _sampled(name: str, settings: Settings) -> Result:
    return _on_and_off(_operator(name), {}, {"mode": "pcsampling"}, SAMPLES, settings)


def _paused(settings: Settings) -> Result:
    with tempfile.TemporaryDirectory() as folder:

        def pause() -> None:
            proton.deactivate(proton.start(f"{folder}/profile"))

        names = _small_add()
        timers = [_after(switch, _LAUNCH, names) for switch in (pause, proton.finalize)]
        paused, without = interleave(timers, settings.seconds)
        proton.finalize()
    return Result(paused, without, "with none open")


def _agreement(name: str, settings: Settings) -> Result:
    """The mean of a profile beside that of `do_bench`, which runs with no profile open."""
    call, ours, theirs = _operator(name), list[float](), list[float]()
    milliseconds = max(1e3 * settings.seconds / 6 / _ROUNDS, 1)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(3 * _ROUNDS):
            theirs.append(do_bench(call, warmup=1, rep=milliseconds) / 1e3)
            session = proton.start(f"{folder}/profile")
            Timer(call).timeit(max(int(milliseconds / 1e3 / theirs[-1]), 1))
            proton.finalize(session)
            totals = read(f"{folder}/profile.hatchet").root.totals
            ours.append(totals[TIME] / totals[COUNT] / 1e9)
    return Result(ours, theirs, "`do_bench`")


def _trace_seconds(launches: int, views: bool) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        session = proton.start(f"{folder}/profile", data="trace")
        Timer(_LAUNCH, globals=_small_add()).timeit(launches)
        proton.finalize(session)
        if views:
            start = time.process_time()
            assert main(["view", f"{folder}/profile.chrome_trace", "--html"]) == 0
        return time.process_time() - start


def _trace(views: bool, settings: Settings) -> Result:
    """In processor time. Writing includes the launches, and viewing makes the page."""
    _trace_seconds(10, views)
    long, short = [], []
    for _ in range(3):
        long.append(_trace_seconds(1_000_000, views))
        short.append(10 * _trace_seconds(100_000, views))
    return Result(long, short, "for ten of 100,000")
