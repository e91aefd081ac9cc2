"""Proton's interface, on the CPU."""

import gc
import json
import os
import threading
import time
import tracemalloc
import weakref
from pathlib import Path

import msgpack
import numpy as np
import pytest

import naiad
import naiad.language as tl
import naiad.profiler as proton
from naiad import knobs, sim, testing
from naiad.profiler import _native, mode
from naiad.profiler.recording import probes
from naiad.profiler.recording.session import TIMELINE_EVENTS
from naiad.profiler.viewer import read

from .kernels import Node, add, launch_add, line_of, load, profiled


def test_kernels_count_under_their_scopes_in_order_of_first_use():
    launch_add()
    before = time.monotonic_ns()
    with profiled() as found:
        with proton.scope("outer"):
            launch_add()
            with proton.scope("inner"):
                launch_add(), launch_add()
            launch_add()
        launch_add()
        proton.enter_scope("empty")
        proton.exit_scope("empty")
    root = found.tree
    assert (root.names, root["outer"].names) == (["outer", "add", "empty"], ["add", "inner"])
    kernels = root["add"], root["outer"]["add"], root["outer"]["inner"]["add"]
    assert [kernel.metrics["count"] for kernel in kernels] == [1, 2, 2]
    assert 0 < root.total("time (ns)") < time.monotonic_ns() - before
    assert (root["add"].metrics["device_type"], root["add"].metrics["device_id"]) == ("CPU", "0")
    assert found.devices["CPU"]["0"]["num_sms"] >= 1
    assert root.entry["naiad"]["version"] == 1


def test_several_profiles_each_see_only_their_active_time():
    first, second = proton.start("first"), proton.start("second")
    launch_add()
    proton.deactivate(first)
    launch_add()
    proton.deactivate()
    launch_add()
    proton.activate(first)
    launch_add(), launch_add()
    proton.finalize(first)
    assert not Path("second.hatchet").exists()
    assert proton.start("second") == second == first + 1
    launch_add(), launch_add(), launch_add()
    proton.finalize()
    assert [load(f"{name}.hatchet").total("count") for name in ("first", "second")] == [3, 5]


def test_the_decorator_profiles_only_its_calls():
    @proton.profile(name="decorated")
    def work(times):
        for _ in range(times):
            launch_add()
        return "done"

    assert work(2) == "done"
    launch_add()
    work(1)
    proton.profile(launch_add)()
    proton.finalize()
    assert load("decorated.hatchet").total("count") == 3
    assert load(f"{proton.DEFAULT_PROFILE_NAME}.hatchet").total("count") == 1


def test_metrics_add_up_as_their_suffixes_say():
    @proton.scope("step", {"tokens": 3, "wait (ns)(exc)": 2, "size (pty)": 8, "pair": [1.0, 2.0]})
    def step():
        proton.enter_scope("part", metrics={"loss": np.float32(0.5), "flops": 2})
        proton.exit_scope(metrics={"late": np.array([1, 2]), "ratio": float("nan")})

    with profiled() as found:
        step(), step()
    assert found.tree["step"].metrics == {"tokens": 6, "wait (ns)": 4, "size": 8, "pair": [2, 4]}
    part = found.tree["step"]["part"].metrics
    assert part == {"loss": 1, "flops": 4, "late": [2, 4], "ratio": None}
    assert type(part["flops"]) is float
    # Viewers take the root's metrics for the inclusive ones.
    assert found.tree.metrics == dict.fromkeys(["tokens", "loss", "flops", "ratio"], 0)


def test_bad_metrics_are_refused_and_leave_the_scopes_balanced():
    with profiled() as found:
        with proton.scope("good", {"a": 1.0}):
            pass
        with pytest.raises(proton.ProfilerError, match="'a': was float, is now int"):
            proton.enter_scope("bad", metrics={"a": 1})
        proton.enter_scope("late")
        with pytest.raises(TypeError, match="'b' must be a number"):
            proton.exit_scope(metrics={"b": {}})
        launch_add()
    assert found.tree.names == ["good", "late", "add"]


def test_scopes_that_do_not_match_are_errors():
    with proton.scope("open"), pytest.raises(proton.ProfilerError, match="innermost is 'open'"):
        proton.exit_scope("other")
    with pytest.raises(proton.ProfilerError, match="none open"):
        proton.exit_scope()
    with pytest.raises(TypeError, match="must be a string"):
        proton.enter_scope(3)


def test_a_profile_may_start_and_end_inside_a_scope():
    with proton.scope("around"), profiled() as found:
        assert proton.context.depth(None) == 1
        launch_add()
        proton.enter_scope("unfinished", metrics={"a": 1})
    proton.exit_scope()
    assert found.tree["around"].names == ["add", "unfinished"]


def test_cpu_timed_scopes_time_the_host():
    with profiled() as found, proton.cpu_timed_scope("outer"):
        for _ in range(2):
            with proton.cpu_timed_scope("inner"):
                time.sleep(0.01)
    outer = found.tree["outer"]
    assert outer.metrics["cpu_time (ns)"] >= outer["inner"].metrics["cpu_time (ns)"] >= 2e7
    assert found.tree.metrics == {}


def test_the_innermost_state_stands_just_above_the_kernel():
    with profiled() as found, proton.state("outer"), proton.scope("scope"):
        with proton.state("inner"):
            launch_add()
        launch_add()
    assert found.tree.names == ["scope"]
    assert [(node.name, node.names) for node in found.tree["scope"].children] == [
        ("inner", ["add"]),
        ("outer", ["add"]),
    ]


def test_the_python_context_follows_calls_beside_a_shadow_one():
    def recurse(depth):
        return recurse(depth - 1) if depth else launch_add()

    with profiled("calls", context="python") as calls, profiled() as shadow, proton.scope("scope"):
        recurse(700)
    assert shadow.tree["scope"].names == ["add"]
    path, entry = [], calls.tree.entry
    while entry["children"]:
        (entry,) = entry["children"]
        path.append(entry["frame"]["name"])
    assert path.count(f"{__file__}:{recurse.__code__.co_firstlineno + 1}@recurse") == 701
    assert (path[-2].rpartition("@")[2], path[-1]) == ("launch_add", "add")


def test_each_thread_has_its_own_scopes_or_else_those_of_the_starter():
    def work(name):
        with proton.scope(name):
            for _ in range(200):
                launch_add()
        launch_add()

    with profiled() as found, proton.scope("main"):
        threads = [threading.Thread(target=work, args=(name,)) for name in "abc"]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
    counts = {node.name: node["add"].metrics["count"] for node in found.tree.children}
    assert counts == {"main": 3, "a": 200, "b": 200, "c": 200}


def test_the_hook_takes_names_and_metrics_from_launch_metadata():
    with profiled(hook="triton") as found, profiled("plain") as plain:
        launch_add(100), launch_add(100), launch_add(10)
    assert (found.tree.names, plain.tree.names) == (["add 100", "add 10"], ["add"])
    metrics = found.tree["add 100"].metrics
    # The user's flops stand, and the bytes that the user did not give are derived.
    assert (metrics["flops32"], metrics["tiles"], metrics["bytes"]) == (14, 4, 2400)
    assert "flops" not in metrics


@pytest.mark.parametrize("filter", [{"include": "other"}, {"exclude": "a.d"}])
def test_the_hook_can_leave_kernels_out(filter):
    hook = proton.hooks.LaunchHook()
    hook.configure(**filter)
    with profiled(hook=hook) as found:
        launch_add()
    hook.configure()
    assert found.tree.names == ["add"]


def test_a_hook_of_the_user_is_attached_once_while_any_of_its_profiles_is_active():
    calls = []

    class Own(proton.hooks.Hook):
        def activate(self):
            calls.append("on")

        def deactivate(self):
            calls.append("off")

        def enter(self, metadata):
            calls.append(metadata.data["name"])

    hook = Own()
    with profiled("one", hook=hook), profiled("two", hook=hook):
        launch_add()
    launch_add()
    assert calls == ["on", "add", "off"]


def test_a_trace_has_every_launch_inside_its_scope():
    with profiled(data="trace") as found, proton.scope('say "hi"', {"tokens": 2}):
        launch_add(64), launch_add(640)
    scope, small, large = found.events
    assert (scope["name"], scope["args"]["metrics"]) == ('say "hi"', {"tokens": 2})
    assert large["args"]["call_stack"] == ["ROOT", 'say "hi"', "add"]
    assert [event["args"]["metrics"]["bytes"] for event in (small, large)] == [768, 7680]
    times = [scope["ts"], small["ts"], small["ts"] + small["dur"], large["ts"]]
    times += [large["ts"] + large["dur"], scope["ts"] + scope["dur"]]
    assert times == sorted(times)
    assert round(1000 * (small["dur"] + large["dur"])) == found.tree.total("time (ns)")
    assert {(event["ph"], event["pid"]) for event in found.events} == {("X", "CPU")}


def test_a_tree_holds_no_more_for_more_launches_and_a_trace_loses_none():
    x, y, out = (np.ones(64, np.float32) for _ in range(3))

    def launch(times):
        # Scopes with different metrics cannot be merged before they reach Python.
        for n in range(times):
            proton.enter_scope("step", metrics={"n": np.int64(n)} if n % 8 == 0 else None)
            add[(1, 1 + n % 3)](x, y, out, n % 64, 64)
            proton.exit_scope()

    session = proton.start("tree")
    launch(3000)
    tracemalloc.start()
    held = []
    for _ in range(2):
        launch(20000)
        proton.data.get(session)
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 20000
    launch(20000)
    sites, events = _native.harvest()
    assert len(sites) < 2100 and events == b""
    assert len(proton.data.get(session)[0]["naiad"]["timeline"]["spans"]) == TIMELINE_EVENTS
    proton.finalize()

    with profiled(data="trace") as found:
        launch(35000)
    assert len(found.events) == 70000
    assert found.tree.total("count") == 35000


def test_with_no_profile_active_launches_do_not_pass_through_the_profiler(monkeypatch):
    entries = []

    class Probe(_native.Probe):
        def __init__(self, *arguments, **settings):
            wrapper = lambda grid, run: entries.append(run(()))
            super().__init__(*arguments, **settings | {"wrapper": wrapper})

    monkeypatch.setattr(probes._native, "Probe", Probe)
    kernel, out = naiad.jit(add.fn), np.zeros(1, np.float32)
    for change in (lambda: None, proton.start, proton.deactivate, proton.activate, proton.finalize):
        change()
        kernel[(1,)](out, out, out, 1, 64)
    assert len(entries) == 2


def test_a_kernel_that_is_collected_is_freed_and_stays_in_the_profile():
    with profiled() as found:
        kernel, out = naiad.jit(add.fn), np.zeros(1, np.float32)
        compiled = weakref.ref(kernel[(1,)](out, out, out, 1, 64))
        del kernel
        gc.collect()
        assert compiled() is None
    assert found.tree["add"].metrics["bytes"] == 12


def test_compiled_autotuned_interpreted_and_failing_launches_are_all_seen():
    compiled, (x, y, out) = launch_add(), (np.ones(100, np.float32) for _ in range(3))
    tuned = naiad.autotune([naiad.Config({"BLOCK": 64})], key=[])(add)

    @naiad.jit
    def stray(out):
        tl.store(out + 1000, 1.0)

    with profiled() as found:
        compiled[(2,)](x, y, out, 100, 64)
        tuned[(2,)](x, y, out, 100), tuned[(2,)](x, y, out, 100)
        with pytest.raises(naiad.NaiadError):
            stray[(1,)](out)
        knobs.runtime.interpret = True
        naiad.jit(add.fn)[(2,)](x, y, out, 100, 64)
    assert {node.name: node.metrics["count"] for node in found.tree.children} == {
        "add": 4,
        "stray": 1,
    }


def test_phases_are_read_cleared_and_written_apart():
    session = proton.start("phased")
    for phase in range(3):
        for _ in range(phase + 1):
            launch_add()
        assert not proton.data.is_phase_complete(session, phase)
        assert proton.data.advance_phase(session) == phase + 1
        assert proton.data.is_phase_complete(session, phase)
    assert Node(proton.data.get(session, 1)[0]).total("count") == 2
    assert msgpack.unpackb(proton.data.get_msgpack(session, 1)) == proton.data.get(session, 1)
    proton.data.clear(session, 1, clear_up_to_phase=True)
    with pytest.raises(proton.ProfilerError, match="phase 0 .* has no data"):
        proton.data.get(session, 0)
    proton.finalize()
    assert sorted(os.listdir()) == ["phased.part_2.hatchet", "phased.part_3.hatchet"]
    assert load("phased.part_2.hatchet").total("count") == 3


@pytest.mark.parametrize("format", mode.FORMATS)
def test_periodic_flushing_writes_phases_while_the_program_runs(format):
    session = proton.start("job", mode=f"periodic_flushing:format={format}")
    for _ in range(2):
        launch_add()
        proton.data.advance_phase(session)
    assert os.listdir() == [f"job.part_0.{format}"]
    proton.finalize()
    counts = [read(f"job.part_{n}.{format}").root.totals.get("count") for n in range(3)]
    assert counts == [1, 1, None]


def test_the_knob_disables_everything():
    knobs.proton.disable = True
    session = proton.start()
    with proton.scope("scope", {"a": 1}):
        launch_add()
    proton.deactivate(0), proton.activate(session), proton.finalize(session)
    assert (session, proton.data.get(), os.listdir()) == (None, None, [])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"context": "native"}, "context must be one of shadow, python"),
        ({"data": "graph"}, "data must be one of tree, trace"),
        ({"backend": "perf"}, "backend must be one of cpu, "),
        ({"hook": "torch"}, 'hook must be "triton" or a Hook'),
        ({"mode": "fast"}, "Unknown mode: fast"),
        ({"mode": "pcsampling:rate=1"}, "no setting 'rate'"),
        ({"mode": "pcsampling:interval=1"}, "at least 20 microseconds"),
        ({"mode": "mma", "backend": "cpu"}, "unsupported mode: mma"),
        ({"mode": "pcsampling", "backend": "roctracer"}, "unsupported mode: pcsampling"),
        ({"backend": "simulator"}, "needs NAIAD_SIMULATE"),
        ({"name": "/dev/null/profile"}, "could not be written"),
    ],
)
def test_bad_settings_are_refused_at_the_start(settings, message):
    with pytest.raises((ValueError, proton.ProfilerError), match=message):
        proton.start(**settings)
    proton.finalize()
    assert os.listdir() == []


def test_a_profile_that_cannot_be_written_is_not_lost():
    session = proton.start("made/profile")
    launch_add()
    with pytest.raises(proton.ProfilerError, match="Session has not been initialized"):
        proton.finalize(session + 1)
    with pytest.raises(proton.ProfilerError, match='data="trace"'):
        proton.finalize(session, "chrome_trace")
    os.rmdir("made")
    Path("made").touch()
    with pytest.raises(FileExistsError):
        proton.finalize(session)
    os.remove("made")
    os.mkdir("made")
    os.chdir("made")
    proton.finalize(session)
    assert load("profile.hatchet").total("count") == 1


def test_modes_spell_themselves_and_check_their_fields():
    assert str(mode.PCSampling()) == "pcsampling:interval=1000"
    chosen = mode.MMA(
        granularity=mode.granularities["warp_group"],
        sampling_strategy="selective",
        sampling_options="1, 0",
        optimizations=[mode.Optimize.CLOCK32, "time_shift"],
    )
    assert str(chosen) == (
        "mma:metric_type=cycle:sampling_strategy=selective:sampling_options=1, 0"
        ":granularity=warp_group:buffer_strategy=circular:buffer_type=shared:buffer_size=0"
        ":optimizations=clock32,time_shift"
    )
    assert (mode.parse(str(chosen)), chosen.units) == (chosen, [0, 1])
    for field in (
        "metric_type",
        "sampling_strategy",
        "granularity",
        "buffer_strategy",
        "buffer_type",
    ):
        with pytest.raises(ValueError, match=f"^Unknown {field}: odd$"):
            mode.Default(**{field: "odd"})
    for bad in ({"optimizations": "odd"}, {"buffer_size": -1}, {"sampling_strategy": "selective"}):
        with pytest.raises(ValueError, match="optimization|buffer_size|sampling_options"):
            mode.Default(**bad)
    with pytest.raises(ValueError, match="positive"):
        mode.PCSampling(interval=0)


@pytest.mark.parametrize("bench", [testing.do_bench_proton, testing.do_bench_cudagraph_proton])
def test_benchmarks_through_the_profiler_take_only_the_kernels(bench):
    calls = []

    def work():
        start = time.perf_counter()
        launch_add()
        calls.append((time.perf_counter() - start) * 1e3)
        time.sleep(0.002)

    with profiled() as found:
        samples = bench(work, rep=4, return_mode="all")
    # Each is a part of a time that `work` took itself, so the sleeping is not in it.
    assert 0 < min(samples) and sum(samples) < sum(calls[-len(samples) * 2 :])
    assert found.tree.total("count") == len(calls)
    assert os.listdir() == ["profile.hatchet"]
    with pytest.raises(proton.ProfilerError, match="launched no kernel"):
        bench(lambda: time.sleep(0.001), rep=1)


def test_the_simulator_gives_counts_by_line_and_no_times():
    knobs.runtime.simulate = "sm_80"
    with profiled() as found, sim.record() as reports:
        launch_add(), launch_add()
    kernel = found.tree["add"]
    assert kernel.metrics["device_type"] == "SIMULATOR"
    assert kernel.total("instructions (count)") == 2 * reports[0].total.instructions
    sectors = kernel.by_line("global_sectors (count)")
    assert (
        sectors[line_of(add, "tl.store")] == 2 * 13 and sectors[line_of(add, "tl.load")] >= 4 * 13
    )
    assert "time" not in json.dumps([node.metrics for node in found.tree.walk()])
    with pytest.raises(proton.ProfilerError, match="takes no times"):
        proton.start(data="trace")
    with pytest.raises(proton.ProfilerError, match="takes no times"):
        testing.do_bench_proton(launch_add, warmup=0, rep=0)
