"""Scopes inside kernels, on the CPU and on simulated GPUs."""

import re

import numpy as np
import pytest

import naiad
import naiad.language as tl
import naiad.profiler as proton
import naiad.profiler.language as pl
from naiad import ir, knobs
from naiad.language.extra import libdevice
from naiad.profiler.instrumentation.decoding import decode
from naiad.profiler.instrumentation.layout import TAG_SHIFT, Layout
from naiad.profiler.mode import MMA, Default

from .kernels import line_of, load, profiled

GPUS = ["sm_80", "gfx942"]
everywhere = pytest.mark.parametrize("target", ["", *GPUS], indirect=True)


class Target:
    def __init__(self, name):
        self.name = name
        #: The warps of a program of four, and the metric of a scope.
        self.warps, self.metric = (4, "ticks (count)") if name else (1, "cycles")


@pytest.fixture
def target(request):
    knobs.runtime.simulate = request.param
    return Target(request.param)


@naiad.jit
def steps(x, trips):
    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
    pl.enter_scope("all")
    with pl.scope("load"):
        values = tl.load(x + offsets)
    for trip in range(trips):
        with pl.scope("trip"):
            values += 1
            if trip % 2 == 0:
                with pl.scope("even"):
                    values *= 2
    tl.store(x + offsets, values)
    pl.exit_scope("all")


def launch_steps(trips=5, programs=2, **options):
    x, expected = np.zeros(256 * programs, np.float32), 0
    kernel = steps[(programs,)](x, trips, **options)
    for trip in range(trips):
        expected = (expected + 1) * (2 - trip % 2)
    assert x.tolist() == [expected] * len(x)
    return kernel


def runs(kernel):
    return {node.name: node.metrics["runs"] for node in kernel.walk() if "runs" in node.metrics}


def expected_runs(units, trips=5):
    return {"all": units, "load": units, "trip": units * trips, "even": units * (trips + 1 >> 1)}


@everywhere
@pytest.mark.parametrize(
    "mode",
    [
        Default(),
        Default(buffer_type="global", optimizations="clock32,sched_stores"),
        Default(buffer_strategy="flush", buffer_size=96),
        Default(buffer_strategy="flush", buffer_type="global", buffer_size=96),
    ],
    ids=["default", "global", "flush", "flush to global"],
)
def test_every_run_of_every_scope_is_recorded_inside_its_parent(target, mode):
    with profiled(mode=mode, data="trace") as found, proton.scope("host"):
        kernel = launch_steps()
    top = found.tree["host"]["steps"]
    assert runs(top) == expected_runs(2 * target.warps)
    assert (top["all"].names, top["all"]["trip"].names) == (["load", "trip"], ["even"])
    cost = {node.name: node.metrics.get(target.metric) for node in top.walk()}
    assert cost["all"] > cost["load"] + cost["trip"] and cost["trip"] > cost["even"] > 0
    assert top["all"].metrics[f"normalized_{target.metric}"] == cost["all"] / (2 * target.warps)

    assert len(found.events) == sum(expected_runs(2 * target.warps).values())
    assert {event["tid"] for event in found.events} == {f"warp {n}" for n in range(target.warps)}
    assert {tuple(event["args"]["call_stack"]) for event in found.events} == {
        ("ROOT", "host", "steps")
    }
    lane = [e for e in found.events if e["pid"].endswith(" CTA1") and e["tid"] == "warp 0"]
    assert [event["name"] for event in lane[:5]] == ["all", "load", "trip", "even", "trip"]
    assert all(lane[0]["ts"] <= e["ts"] <= lane[0]["ts"] + lane[0]["dur"] for e in lane)
    if target.name:
        assert (kernel.metadata.shared > 0) == (mode.buffer_type == "shared")
    ir.verify(ir.parse_function(kernel.asm["ttir"]))


@everywhere
def test_without_instrumentation_the_code_is_that_of_a_kernel_without_scopes(target):
    def marked(x, trips):
        pl.enter_scope("all")
        for _ in range(trips):
            with pl.scope("trip"):
                tl.store(x + tl.arange(0, 256), tl.load(x + tl.arange(0, 256)) * 2)
        pl.exit_scope("all")

    def plain(x, trips):
        for _ in range(trips):
            tl.store(x + tl.arange(0, 256), tl.load(x + tl.arange(0, 256)) * 2)

    knobs.compilation.disable_line_info = bool(target.name)
    marked, plain = (naiad.jit(function, repr=lambda _: "same") for function in (marked, plain))
    binary = lambda kernel: kernel[(1,)](np.ones(256, np.float32), 2).kernel
    assert binary(marked) == binary(plain)
    with profiled():
        assert binary(marked) == binary(plain)
    with profiled(backend="instrumentation"):
        assert binary(marked) != binary(plain)
    assert binary(marked) == binary(plain)


@pytest.mark.parametrize("target", ["sm_80"], indirect=True)
@pytest.mark.parametrize(
    ("granularity", "options", "warps", "recording"),
    [
        ("cta", "", 4, [0]),
        ("warp", "3,1", 4, [1, 3]),
        ("warp_2", "", 4, [0, 2]),
        ("warp_4", "1", 8, [4]),
        ("warp_8", "", 16, [0, 8]),
        ("warp_group", "", 8, [0, 4]),
        ("warp_group_2", "", 16, [0, 8]),
        ("warp_group_4", "", 32, [0, 16]),
        ("warp_group_8", "", 32, [0]),
    ],
)
def test_the_first_warp_of_each_chosen_unit_records(target, granularity, options, warps, recording):
    strategy = "selective" if options else "none"
    mode = Default(granularity=granularity, sampling_strategy=strategy, sampling_options=options)
    with profiled(mode=mode, data="trace") as found:
        launch_steps(trips=1, programs=1, num_warps=warps)
    assert [e["tid"] for e in found.events if e["name"] == "all"] == [
        f"warp {n}" for n in recording
    ]


@everywhere
@pytest.mark.parametrize("buffer_type", ["shared", "global"])
def test_a_circular_buffer_keeps_the_last_records_and_counts_the_others(target, buffer_type):
    mode = Default(buffer_type=buffer_type, buffer_size=8 * 7 * target.warps)
    dropped = (20 - 7) * 2 * target.warps
    with (
        pytest.warns(proton.ProfileWarning, match=f"lacks {dropped} records of steps.*buffer_size"),
        profiled(mode=mode) as found,
    ):
        launch_steps()
    # Those are the last two trips, one of them even, and the end of "all".
    assert runs(found.tree) == {"trip": 4 * target.warps, "even": 2 * target.warps}
    assert found.tree["steps"].metrics["dropped_records"] == dropped


@everywhere
def test_the_knob_bounds_the_memory_of_a_launch(target):
    knobs.proton.profile_buffer_size = 8 * (5 + 6) * target.warps
    mode = Default(buffer_strategy="flush", buffer_size=32 * target.warps)
    proton.start("profile", mode=mode)
    launch_steps(programs=1)
    with proton.scope("wide"):
        launch_steps(programs=3)
    knobs.proton.profile_buffer_size = 8
    with pytest.raises(proton.ProfilerError, match="is 8, but a program of steps needs"):
        launch_steps()
    with pytest.warns(proton.ProfileWarning, match="PROFILE_BUFFER_SIZE"):
        proton.finalize()
    tree = load("profile.hatchet")
    # A flushed buffer keeps the first records.
    assert runs(tree["steps"]) == {"load": target.warps, "even": target.warps}
    assert tree["steps"].metrics["dropped_records"] == (20 - 6) * target.warps
    assert tree["wide"]["steps"].metrics["dropped_programs"] == 2


@naiad.jit
def product(a, b, out, K):
    i, total = tl.arange(0, 32), tl.zeros((32, 32), tl.float32)
    for k in range(0, K, 32):
        left = tl.load(a + i[:, None] * K + k + i[None, :])
        total = tl.dot(left, tl.load(b + (k + i[:, None]) * 32 + i[None, :]), total)
    tl.store(out + i[:, None] * 32 + i[None, :], total)


@pytest.mark.parametrize("target", ["", "sm_80", "sm_90", "gfx942", "gfx1100"], indirect=True)
def test_mma_times_each_dot_and_keeps_the_pipeline(target):
    a, b = np.random.default_rng(0).integers(4, size=(2, 32 * 96)).astype(np.float16)
    out = np.zeros((32, 32), np.float32)
    with profiled(mode=MMA()) as found:
        kernel = product[(1,)](a, b, out, 96)
    assert out.tolist() == (a.reshape(32, 96).astype(float) @ b.reshape(96, 32)).tolist()
    name = f"dot at test_instrumentation.py:{line_of(product, 'tl.dot')}"
    assert runs(found.tree) == {name: 3 * target.warps}
    if target.name.startswith("sm"):
        assert "cp.async" in kernel.asm["ptx"]


@naiad.jit
def busy(x):
    with pl.scope("busy"):
        values = tl.load(x + tl.arange(0, 1024))
        values = libdevice.erfinv(libdevice.tanh(tl.sin(values)))
    with pl.scope("store"):
        tl.store(x + tl.arange(0, 1024), values)


def test_on_the_cpu_arithmetic_is_done_inside_its_scope_and_not_where_it_is_used():
    x = np.ones(1024, np.float32)
    with profiled(backend="instrumentation", data="trace") as found:
        for _ in range(21):
            busy[(1,)](x)
    least = {
        name: min(e["dur"] for e in found.events if e["name"] == name) for name in ("busy", "store")
    }
    assert least["busy"] > 3 * least["store"]


@pytest.mark.parametrize("target", ["sm_80"], indirect=True)
def test_time_shift_and_sched_stores_take_the_records_out_of_a_scope(target):
    @naiad.jit
    def idle():
        with pl.scope("empty"):
            pass

    def empty(optimizations):
        with profiled(mode=Default(optimizations=optimizations)) as found:
            idle[(1,)](num_warps=1)
        return found.tree["idle"]["empty"].metrics[target.metric]

    plain = empty("")
    assert empty("time_shift") < plain and empty("sched_stores") < plain


@pytest.mark.parametrize(
    ("target", "fence"), [("", r"lfence|\.isb"), ("gfx942", r"sched\.barrier")], indirect=["target"]
)
def test_sched_barriers_pin_each_reading_of_the_clock(target, fence):
    counts = []
    for optimizations in ("", "sched_barriers"):
        with profiled(mode=Default(optimizations=optimizations)):
            text = launch_steps().asm["llir"]
        counts.append(len(re.findall(rf"call void @llvm.*({fence})", text)))
    assert counts[1] - counts[0] == 2 * (8 + 2)


def test_a_clock_of_32_bits_may_wrap():
    layout = Layout(1, [0], 4, False, True, 32, False)
    header = np.array([[4, (7 << 32) - 30, 0, 0, 0]])
    clocks, tags = np.array([2**32 - 20, 2**32 - 5, 5, 100]), np.array([0, 2, 3, 1])
    intervals, dropped = decode(layout, header, (clocks | tags << TAG_SHIFT)[None])
    assert (intervals.start.tolist(), intervals.cycles.tolist(), dropped) == (
        [10, 25],
        [120, 10],
        0,
    )


@everywhere
def test_scopes_survive_while_loops_early_exits_and_helpers(target):
    @naiad.jit
    def helper(out):
        with pl.scope("helper"):
            tl.atomic_add(out, 1)

    @naiad.jit
    def winding(out, n):
        with pl.scope("whole"):
            if tl.program_id(0) == 1:
                return
            i = 0
            while i < n:
                with pl.scope("turn"):
                    i += 1
                    if i == 3:
                        break
                    helper(out)

    out = np.zeros(1, np.int32)
    with profiled(mode="default") as found:
        winding[(2,)](out, 9)
    assert out[0] == 2
    assert runs(found.tree) == {
        "whole": 2 * target.warps,
        "turn": 3 * target.warps,
        "helper": 2 * target.warps,
    }


@everywhere
def test_an_instrumented_kernel_still_runs_once_its_profile_has_ended(target):
    with profiled(mode="default"):
        kernel = launch_steps()
    x = np.zeros(256, np.float32)
    kernel[(1,)](x, 5)
    assert x[0] == 20


def test_the_interpreter_passes_over_scopes():
    knobs.runtime.interpret = True
    x = np.zeros(256, np.float32)
    with profiled(mode="default") as found:
        naiad.jit(steps.fn)[(1,)](x, 5)
    assert (x[0], found.tree["steps"].names) == (20, [])


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("", {"granularity": "warp_2"}, "needs 2 warps, but a program on the CPU is one warp"),
        ("sm_80", {"granularity": "warp_8"}, "needs 8 warps, but the kernel has 4"),
        (
            "sm_80",
            {"sampling_strategy": "selective", "sampling_options": "4"},
            "chooses the warp 4",
        ),
        ("sm_80", {"optimizations": "sched_barriers"}, "no instruction for .* sched_barriers"),
        ("sm_80", {"buffer_size": 32}, "4 units need a buffer_size of at least 64"),
        ("sm_80", {"buffer_size": 1 << 20}, "shared memory"),
    ],
    indirect=["target"],
)
def test_what_a_target_cannot_do_is_an_error(target, settings, message):
    with profiled(mode=Default(**settings)), pytest.raises(naiad.NaiadError, match=message):
        launch_steps()


def test_scopes_that_do_not_match_are_errors_at_their_lines():
    @naiad.jit
    def broken(WHICH: tl.constexpr):
        if WHICH == 0:
            pl.enter_scope("open")
        elif WHICH == 1:
            pl.record(False, "shut")
        else:
            pl.enter_scope(tl.program_id(0))

    cases = [
        ("open", "never ends"),
        ("shut", "has not started"),
        ("program_id", "compile-time string"),
    ]
    with profiled(mode="default"):
        with pytest.raises(proton.ProfilerError, match="another mode"):
            proton.start("other", mode="mma")
        for which, (text, message) in enumerate(cases):
            with pytest.raises(naiad.CompilationError, match=message) as caught:
                broken[(1,)](which)
            assert caught.value.location.line == line_of(broken, text)
