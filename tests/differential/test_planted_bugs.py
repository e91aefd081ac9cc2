"""The random kernels find faults that are put into the compiler, and shrink what shows them."""

import os
from functools import partial

import pytest

from naiad.gpu import ops as gpu_ops
from naiad.gpu import passes as gpu_passes
from naiad.ir import ops, parse_function
from naiad.llvm.emitter import Emitter

from . import hunt
from .backends import BACKENDS, SIMULATED
from .kernels import random_case

MOST_KERNELS = 60
SM_80 = partial(SIMULATED["sm_80x4"], thorough=False)


def after_the_gpu_passes(monkeypatch, damage):
    passes = gpu_passes.passes
    monkeypatch.setattr(gpu_passes, "passes", lambda *given: [*passes(*given), damage])


def off_by_one_comparison(monkeypatch):
    compare = Emitter.compare

    def loosely(self, predicate, *operands):
        return compare(self, {"sgt": "sge"}.get(predicate, predicate), *operands)

    monkeypatch.setattr(Emitter, "compare", loosely)


def zero_extension_of_signed_numbers(monkeypatch):
    cast = Emitter.cast

    def unsigned(self, kind, source, *rest):
        return cast(
            self, "zext" if kind == "sext" and source.scalar == "i8" else kind, source, *rest
        )

    monkeypatch.setattr(Emitter, "cast", unsigned)


def last_barrier_missing(monkeypatch):
    def damage(function):
        regions = [function.body, *(region for op in function.body.walk() for region in op.regions)]
        places = [(region, op) for region in regions for op in region.ops]
        for region, op in [place for place in places if isinstance(place[1], ops.Barrier)][-1:]:
            region.ops.remove(op)

    after_the_gpu_passes(monkeypatch, damage)


def pipeline_waits_one_trip_too_few(monkeypatch):
    def damage(function):
        for op in function.body.walk():
            if isinstance(op, gpu_ops.Wait):
                op.pending += 1

    after_the_gpu_passes(monkeypatch, damage)


def first_finding(launch):
    for seed in range(MOST_KERNELS):
        failure = hunt.failure_of(random_case(seed), launch)
        if failure and failure.kind != hunt.TOO_LARGE:
            return seed, failure
    pytest.fail(f"none of {MOST_KERNELS} kernels shows the fault")


@pytest.mark.parametrize(
    ("plant", "launch", "symptom"),
    [
        (off_by_one_comparison, BACKENDS["cpu"], "wrong result"),
        (zero_extension_of_signed_numbers, BACKENDS["cpu"], "wrong result"),
        (last_barrier_missing, SM_80, "RaceError"),
        (pipeline_waits_one_trip_too_few, SM_80, ("MissingWaitError", "RaceError")),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_bug_is_found(monkeypatch, plant, launch, symptom):
    with monkeypatch.context() as planted:
        plant(planted)
        seed, failure = first_finding(launch)
    assert failure.kind.startswith(symptom)
    assert hunt.failure_of(random_case(seed), launch) is None


def test_a_finding_is_shrunk_to_a_file_that_replays(monkeypatch, tmp_path, capsys):
    def forgets_other(function, grid, arguments):
        for op in function.body.walk():
            if isinstance(op, ops.Load):
                op.other = None
        BACKENDS["passes"](function, grid, arguments)

    seed, _ = first_finding(forgets_other)
    monkeypatch.setitem(hunt.LAUNCHES, "faulty", forgets_other)
    assert hunt.main(["faulty", str(seed), "1", "--shrink-into", str(tmp_path)]) == 1
    assert "faulty: 1 failed" in capsys.readouterr().out
    path = tmp_path / f"{seed}.ttir"
    small, whole = parse_function(path.read_text()), random_case(seed).function
    assert len(list(small.body.walk())) < min(25, len(list(whole.body.walk())) / 4)
    with pytest.raises(AssertionError, match="wrong"):
        hunt.main(["faulty", "--replay", str(path)])
    hunt.main(["passes", "--replay", str(path)])


def test_a_crash_or_a_hang_costs_only_its_own_kernel(monkeypatch):
    def work(item):
        if item == "crashes":
            os._exit(1)
        while item == "hangs":
            pass
        return item

    monkeypatch.setattr(hunt, "SECONDS_FOR_A_KERNEL", 0.5)
    found = list(hunt.isolated(work, [1, "crashes", 2, "hangs", 3]))
    assert found == [1, hunt.Failure("crash"), 2, hunt.Failure("hang"), 3]
