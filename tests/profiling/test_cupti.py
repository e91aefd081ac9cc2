"""NVIDIA's collector, against stand-ins for CUPTI and for the driver."""

import ctypes
import os
import re
import threading
from contextlib import contextmanager
from ctypes import c_size_t, c_uint64, c_void_p
from pathlib import Path

import pytest

import naiad.profiler as proton
from naiad import knobs, testing
from naiad.knobs.tools import find_in_cuda
from naiad.nvidia import CudaDriver
from naiad.runtime.driver import driver

from . import support
from .support import build_stand_in, bump, kernels, module_at, square_and_add

profiled = kernels.profiled
LAUNCH_CALLS, GRAPH_CALLS = range(16), (6, 7, 14, 15)
MEMORY_STALL, MATH_STALL = 1, 3


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    stand_in = module_at("libcuda_stand_in", "naiad-nvidia/tests/stand_in/__init__.py")
    first, inner, folder = (tmp_path_factory.mktemp("cuda") for _ in range(3))
    machine = stand_in.Machine(stand_in.build(first), inner, [(80, 163), (86, 99)], memory=1 << 27)
    header = find_in_cuda("include/cupti_pcsampling.h")
    assert header, "the tests need CUPTI: pip install nvidia-cuda-cupti"
    library, libcuda = folder / "libcupti.so.13", inner / "libcuda.so.1"
    build_stand_in("cupti.cpp", library, Path(header).parent, libcuda, LIBCUDA=libcuda)
    (folder / "libcuda.so.1").symlink_to(library)
    machine.cuda, machine.folder = ctypes.CDLL(library), folder
    machine.cuda.stand_in_violations.restype = ctypes.c_char_p
    return machine


@pytest.fixture
def gpu(built):
    built.cuda.stand_in_reset(False, True)
    knobs.nvidia.libcuda_path = knobs.proton.cupti_lib_dir = str(built.folder)
    driver.set_active(CudaDriver())
    yield built
    driver.reset_active()
    assert built.cuda.stand_in_is_idle()
    assert built.cuda.stand_in_violations() == b""


def foreign(gpu, name, programs=1, call=8, device=0, stream=None):
    with gpu.current(gpu.primary_context(device)):
        gpu.cuda.stand_in_launch(call, name, c_uint64(programs), c_void_p(stream))


@contextmanager
def nvtx(gpu, name, style=0):
    gpu.cuda.stand_in_range(name, style)
    yield
    gpu.cuda.stand_in_range(None, style)


def test_kernels_of_naiad_and_of_others_get_their_times_where_they_were_launched(gpu):
    near, far = gpu.array([1] * 8), gpu.array([1] * 8, device=1)
    with profiled(data="trace") as found:
        with proton.scope("step"):
            bump[(3,)](near), bump[(5,)](near)
            foreign(gpu, b"_ZN2at11elementwiseIfEEvi", 20)
        with proton.scope("other"):
            bump[(2,)](far)
        proton.deactivate()
        bump[(1,)](near), foreign(gpu, b"unseen")
        proton.activate()
        kernels.launch_add()
    assert near.read() == [26, 5, 5, 2, 2, 1, 1, 1]
    tree = found.tree
    assert tree.names == ["step", "other", "add"]
    own, other = (
        tree["step"]["bump"].metrics,
        tree["step"]["void at::elementwise<float>(int)"].metrics,
    )
    assert (own["count"], own["time (ns)"], own["bytes"]) == (2, 8000, 64)
    assert other == {"count": 1, "time (ns)": 20000, "device_type": "CUDA", "device_id": "0"}
    assert (
        tree["other"]["bump"].metrics["time (ns)"],
        tree["other"]["bump"].metrics["device_id"],
    ) == (2000, "1")
    assert {number: device["arch"] for number, device in found.devices["CUDA"].items()} == {
        "0": "80",
        "1": "86",
    }
    assert {"bus_width", "clock_rate", "memory_clock_rate", "num_sms"} <= found.devices["CUDA"][
        "0"
    ].keys()
    first = next(event for event in found.events if event["name"] == "bump")
    assert (first["pid"], first["tid"], first["dur"]) == ("CUDA 0", "stream 7", 3)
    # The stand-in runs kernels when they are waited for, on a clock with another origin.
    assert 0 < first["ts"] - found.events[0]["ts"] < 300e6


def test_every_call_that_launches_is_followed_on_any_device(gpu):
    calls = [call for call in LAUNCH_CALLS if call not in GRAPH_CALLS]
    with profiled() as found:
        for call in calls:
            foreign(gpu, b"f\xff", call=call, device=1)
    assert found.tree["f\ufffd"].metrics["time (ns)"] == 1000 * len(calls)
    assert gpu.cuda.stand_in_fact(b"launch callbacks") == len(LAUNCH_CALLS)


def test_late_records_reach_the_profiles_and_phases_of_their_launch(gpu):
    first = proton.start("first")
    foreign(gpu, b"early")
    second = proton.start("second", context="python")
    proton.data.advance_phase(first)
    proton.deactivate(first)
    foreign(gpu, b"late")
    assert not proton.data.is_phase_complete(first, 0)
    proton.deactivate(flushing=True)
    assert proton.data.is_phase_complete(first, 0)
    assert [kernels.Node(proton.data.get(first, n)[0]).names for n in (0, 1)] == [["early"], []]
    *_, caller, _, kernel = kernels.Node(proton.data.get(second)[0]).walk()
    assert (kernel.name, caller.name.startswith(__file__)) == ("late", True)
    proton.finalize()


def test_a_thread_of_a_library_counts_under_the_scope_that_waits_for_it(gpu):
    with profiled() as found, proton.scope("backward"):
        (thread := threading.Thread(target=foreign, args=(gpu, b"gradient"))).start()
        thread.join()
    assert found.tree["backward"].names == ["gradient"]


@pytest.mark.parametrize("enabled", [True, False])
def test_nvtx_ranges_are_scopes_if_the_knob_says_so(gpu, enabled):
    knobs.proton.enable_nvtx = enabled
    with profiled() as found:
        assert ("NVTX_INJECTION64_PATH" in os.environ) == enabled
        gpu.cuda.stand_in_range(None, 0)  # One that began before the profile did.
        with proton.scope("scope"), nvtx(gpu, b"a"), nvtx(gpu, b"b", 1), nvtx(gpu, b"c", 2):
            foreign(gpu, b"inside")
        with proton.scope("short"):
            gpu.cuda.stand_in_range(b"long", 0)
        foreign(gpu, b"after")
        gpu.cuda.stand_in_range(None, 0)
    expected = "scope a b c inside short long long after" if enabled else "scope inside short after"
    assert sorted(node.name for node in found.tree.walk()) == sorted(["ROOT", *expected.split()])
    assert found.tree["long"].names == ["after"] if enabled else "after" in found.tree.names


def test_a_range_that_is_open_when_the_profile_ends_is_not_in_the_next(gpu):
    with profiled():
        gpu.cuda.stand_in_range(b"left open", 0)
    with profiled() as found:
        foreign(gpu, b"kernel")
    assert found.tree.names == ["kernel"]


def test_a_replayed_graph_shows_where_its_kernels_were_captured(gpu):
    counters, stream = gpu.array([0] * 4), gpu.new_stream()
    compiled = bump[(4,)](counters)
    with profiled() as found, gpu.current(gpu.primary_context(0)):
        with gpu.capture(stream) as replay, proton.scope("layer"):
            compiled[(4,)](counters, stream=stream)
            foreign(gpu, b"norm", 3, stream=stream)
        with proton.scope("replay"):
            replay(), replay()
    captured = found.tree["replay"]["<captured_at>"]["layer"]
    figures = [(k.name, k.metrics["count"], k.metrics["time (ns)"]) for k in captured.children]
    assert figures == [("bump", 2, 8000), ("norm", 2, 6000)]
    assert (captured["bump"].metrics["bytes"], found.tree.total("count")) == (64, 4)


def test_the_buffer_has_the_size_of_the_knob_and_what_is_dropped_is_reported(gpu):
    knobs.proton.profile_buffer_size = 4096
    gpu.cuda.stand_in_drop(c_size_t(3))
    with pytest.warns(proton.ProfileWarning, match="lacks 3 launches"), profiled() as found:
        [foreign(gpu, b"kernel") for _ in range(100)]
    assert (found.tree.total("count"), gpu.cuda.stand_in_fact(b"buffer bytes")) == (100, 4096)
    assert found.tree.entry["naiad"]["losses"] == {"launches": 3}


def test_the_knobs_for_hardware_tracing_and_the_library(gpu, tmp_path):
    knobs.proton.enable_hw_trace = True
    with pytest.raises(proton.ProfilerError, match="HW_TRACE.*CUPTI_ERROR_NOT_SUPPORTED"):
        proton.start()
    assert gpu.cuda.stand_in_is_idle()
    gpu.cuda.stand_in_reset(True, True)
    with profiled():
        assert gpu.cuda.stand_in_fact(b"hardware trace")
    knobs.proton.cupti_lib_dir = str(tmp_path)
    with pytest.raises(proton.ProfilerError, match="which has no libcupti.so"):
        proton.start()
    with pytest.raises(proton.ProfilerError, match="another kind of GPU"):
        proton.start(backend="roctracer")


def offset_of(kernel, opcode):
    return int(re.search(rf"/\*(\w+)\*/\s+(@\S+ )?{opcode}", kernel.asm["sass"])[1], 16)


def test_samples_go_to_lines_and_helpers_with_their_stalls(gpu):
    counters = gpu.array([0] * 4)
    compiled = bump[(4,)](counters)
    samples = [("LDG", MEMORY_STALL, 90), ("LDG", MATH_STALL, 4), ("FFMA", MATH_STALL, 5)] * 2
    for opcode, reason, count in samples:
        gpu.cuda.stand_in_sample(c_uint64(offset_of(compiled, opcode)), reason, count)
    with profiled(mode="pcsampling:interval=3000") as found:
        with pytest.raises(proton.ProfilerError, match="different mode"):
            proton.start("timed")
        bump[(4,)](counters), foreign(gpu, b"_Z4normv")
    load, store = (kernels.line_of(bump, text) for text in ("tl.load", "tl.store"))
    kernel = found.tree["bump"]
    assert kernel.by_line("num_samples") == {load: 188, store: 10}
    assert kernel.children[0].metrics == {
        "num_samples": 188,
        "stalled_long_scoreboard": 180,
        "stalled_math_pipe_throttle": 8,
    }
    assert (kernel.metrics["count"], found.tree["norm()"].metrics["num_samples"]) == (1, 198)
    helper = kernels.line_of(square_and_add, "fma")
    assert kernel.children[1].names == [f"{support.__file__}:{helper}@square_and_add"]
    assert gpu.cuda.stand_in_fact(b"period") == 12


def test_a_refusal_to_sample_is_reported_and_the_kernel_still_runs(gpu):
    gpu.cuda.stand_in_reset(False, False)
    counters = gpu.array([1])
    with (
        pytest.warns(proton.ProfileWarning, match="INSUFFICIENT_PRIVILEGES"),
        profiled(mode="pcsampling"),
    ):
        bump[(1,)](counters)
    assert counters.read() == [2]


def test_instrumentation_reads_its_log_from_the_device_beside_a_timed_profile(gpu):
    counters = gpu.array([1] * 3)
    allocations = gpu.cuda.stand_in_allocations()
    with profiled("inside", mode="default", data="trace") as inside, profiled() as timed:
        bump[(3,)](counters, num_warps=2)
    assert (counters.read(), gpu.cuda.stand_in_allocations()) == ([2] * 3, allocations)
    scope = inside.tree["bump"]["bump"].metrics
    assert (scope["runs"], len(inside.events)) == (6, 6) and scope["cycles"] > 0
    assert (timed.tree["bump"].metrics["time (ns)"], timed.tree["bump"].names) == (3000, [])


def test_do_bench_proton_adds_up_the_kernels_of_each_call(gpu):
    counters = gpu.array([0] * 4)
    work = lambda: (bump[(4,)](counters), foreign(gpu, b"norm", 3))
    assert set(testing.do_bench_proton(work, warmup=0, rep=1, return_mode="all")) == {0.007}


def test_the_real_library_has_every_function_that_is_used(gpu):
    source = (support.ROOT / "packages/naiad-profiler/native/cupti.cpp").read_text()
    names = re.findall(r'"(cupti[A-Z]\w+)"', source)
    real = ctypes.CDLL(find_in_cuda("lib/libcupti.so.13"))
    assert len(names) > 15 and [name for name in names if not hasattr(real, name)] == []
