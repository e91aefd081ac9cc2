# mypy: ignore-errors
"""What the stand-ins for CUPTI and roctracer can only imitate."""

import inspect
import subprocess
import sys

import pytest
import torch

import naiad
import naiad.language as tl
import naiad.profiler as proton
import naiad.profiler.language as pl
from naiad.profiler.viewer import read
from naiad.profiler.viewing.limits import Limits, measure_peaks
from naiad.testing import do_bench, do_bench_cudagraph_proton, do_bench_proton

needs_gpu = pytest.mark.needs_gpu


@naiad.jit
def churn(x, trips):
    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
    with pl.scope("load"):
        values = tl.load(x + offsets)
    for _ in range(trips):
        with pl.scope("trip"):
            values = tl.sqrt_rn(values * values)
    tl.store(x + offsets, values + 1)


@pytest.fixture
def profile(tmp_path):
    """Runs a function in a profile, and gives that."""

    def profile(work, **settings):
        session = proton.start(tmp_path / "profile", **settings)
        try:
            work()
        finally:
            proton.finalize(session)
        return read(tmp_path / "profile.hatchet")

    return profile


def frames(profile):
    return {frame.name: frame for frame in profile.root.walk()}


@pytest.fixture
def work(device):
    """About a millisecond."""
    x = torch.ones(256 * 4096, device=device)
    return lambda: churn[(4096,)](x, 400)


@pytest.mark.parametrize("buffer_type", ["shared", "global"])
@pytest.mark.parametrize("strategy", ["circular", "flush"])
def test_scopes_inside_a_kernel(device, profile, buffer_type, strategy):
    x = torch.ones(512, device=device)
    size = 4096 if strategy == "circular" else 256
    mode = proton.mode.Default(buffer_type=buffer_type, buffer_strategy=strategy, buffer_size=size)
    found = frames(profile(lambda: churn[(2,)](x, 20), mode=mode))
    assert x.tolist() == [2] * 512
    assert [found[name].metrics["runs"] for name in ("load", "trip")] == [8, 160]
    assert 0 < found["trip"].metrics.get("cycles", found["trip"].metrics.get("ticks (count)")) < 1e8


@needs_gpu
def test_times_of_naiad_and_of_pytorch_agree_with_events(profile, work):
    expected = do_bench(work, return_mode="min")

    def both():
        with proton.scope("step"):
            work(), torch.ones(1000, device="cuda")

    own, other = frames(profile(both))["step"].children
    assert (own.name, own.metrics["count"]) == ("churn", 1)
    assert "elementwise" in other.name and other.metrics["time (ns)"] > 0
    assert other.metrics["device_id"] == own.metrics["device_id"]
    # Other checks share the GPU.
    for bench in (do_bench_proton, do_bench_cudagraph_proton):
        assert bench(work, return_mode="min") == pytest.approx(expected, rel=0.5)


@needs_gpu
def test_a_replayed_graph(profile, work):
    def replay():
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()), proton.scope("captured"):
            work()
        with proton.scope("replay"):
            graph.replay(), graph.replay()

    work()
    *above, kernel = frames(profile(replay))["replay"].walk()
    assert (kernel.name, kernel.metrics["count"]) == ("churn", 2)
    assert [frame.name for frame in above[1:]] == ["<captured_at>", "captured"] * (
        not torch.version.hip
    )


@needs_gpu
def test_ranges_in_a_new_process(tmp_path):
    script = "import torch\nwith torch.cuda.nvtx.range('ranged'): torch.ones(9, device='cuda')"
    (tmp_path / "script.py").write_text(script)
    subprocess.run(
        [sys.executable, "-m", "naiad", "profile", "script.py"], cwd=tmp_path, check=True
    )
    assert frames(read(tmp_path / "proton.hatchet"))["ranged"].totals["count"] == 1


@needs_gpu
def test_sampling_blames_the_expensive_line_or_amd_refuses(profile, work):
    if torch.version.hip:
        with pytest.raises(proton.ProfilerError, match="unsupported mode"):
            profile(work, mode="pcsampling")
        return
    kernel = frames(profile(work, mode="pcsampling"))["churn"]
    worst = max(kernel.children, key=lambda line: line.totals["num_samples"])
    lines, first = inspect.getsourcelines(churn.fn)
    assert "sqrt_rn" in lines[worst.place.line - first]


@needs_gpu
def test_peaks_are_measured_on_the_device(profile, work):
    found = profile(work)
    measure_peaks(found)
    (roof,) = Limits(found).roofs.values()
    assert (
        roof.is_measured
        and 1e12 < roof.flops[32] < 1e16
        and 1e10 < min(roof.bandwidth.values()) < 2e13
    )
