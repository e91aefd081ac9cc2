"""The benchmarks' own logic. No test here depends on how fast anything is."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "tools")
    return lambda name: import_module(f"bench.{name}")


def test_a_verdict_follows_the_median_of_paired_ratios(bench):
    cases, row = bench("cases"), bench("table").row
    # The machine is slow in the second round, and the third has an outlier.
    result = cases.Result([1e-3, 4e-3, 90e-3], [2e-3, 8e-3, 2e-3], "PyTorch")
    for target, ratio, verdict in [
        (cases.SpeedAtLeast(2), "2.00", "met"),
        (cases.SpeedAtLeast(2.1), "2.00", "MISSED"),
        (cases.TimeAtMost(0.5), "0.50", "met"),
        (cases.TimeAtMost(0.4), "0.50", "MISSED"),
        (cases.AddsAtMost(-1e-3), "0.50", "met"),
        (cases.AddsAtMost(-2e-3), "0.50", "MISSED"),
        (cases.AgreesWithin(0.5), "0.50", "met"),
        (cases.AgreesWithin(0.4), "0.50", "MISSED"),
    ]:
        text = row(cases.Case("work", target, None), result, torch_compile=False)
        assert text.startswith(f"| work | 4 ms | 2 ms PyTorch | **{ratio}**")
        assert text.endswith(f"| {verdict} |")


def test_a_wrong_result_is_not_timed(bench):
    wrong = bench("operators").Operator(lambda x: x * 1.001, lambda x: x)
    with pytest.raises(AssertionError):
        wrong.case("wrong", 1, (64,)).run(bench("cases").Settings(0, False, None))


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("operators", "SwiGLU 2048x4096"),
        ("overheads", "warm launch, three tensors"),
        ("overheads", "warm launch through autotune"),
        ("profiling", "profiler: launch into a tree"),
        ("startup", "first result, warm cache"),
        ("compile_times", "block 32768 compile add_kernel"),
    ],
)
def test_each_kind_of_case_gives_paired_samples(bench, module, name):
    (case,) = (case for case in bench(module).cases() if case.name == name)
    result = case.run(bench("cases").Settings(0, False, None))
    assert len(result.naiad) == len(result.baseline) >= 5


def test_growth_is_measured_for_each_stage(bench):
    kind = bench("growth.kernels").LONG["nesting"]
    usage = bench("growth.measuring").measure(kind, 6, "gfx942")
    assert list(usage.seconds) == ["ttir", "ttgir", "llir", "hsaco"] and not usage.refusal
