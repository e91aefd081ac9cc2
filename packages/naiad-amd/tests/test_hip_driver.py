"""The real driver code and launcher, against the stand-in for libamdhip64."""

import ctypes
import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.amd import HIPDriver, libhip
from naiad.backends import BackendError, GPUTarget
from naiad.compiler import ASTSource
from naiad.errors import NaiadError
from naiad.ir.errors import DeviceAssertionError
from naiad.runtime.driver import driver
from naiad.runtime.errors import OutOfResources

from . import stand_in
from .stand_in.building import build, naiads_constants

pytestmark = pytest.mark.system

CHIPS = ["gfx942", "gfx1100", "gfx950", "gfx90a", "gfx1201"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("libamdhip64"))


@pytest.fixture
def install(library, tmp_path):
    """Makes a machine whose HIP is the one that naiad finds."""

    def install(chips):
        machine = stand_in.Machine(library, tmp_path, chips)
        knobs.amd.libhip_path = str(tmp_path)
        knobs.runtime.kernel_load_start_hook = machine.note_source
        return machine

    with knobs.amd.scope(), knobs.runtime.scope():
        yield install


@pytest.fixture
def machine(install):
    """One GPU of each kind, on which a test must leave nothing wrong."""
    machine = install(CHIPS)
    machine.driver = HIPDriver()
    driver.set_active(machine.driver)
    yield machine
    driver.reset_active()
    assert (machine.violations, machine.events) == ([], {})
    # PyTorch would take an error that is left for its own.
    thread = machine.thread
    assert (thread.last_error, thread.device, thread.is_relaxed) == (0, 0, False)


@pytest.fixture
def start_torch(monkeypatch):
    """Puts in PyTorch's place what its ROCm build answers, from the state that this gives."""

    def start(**versions):
        state = SimpleNamespace(device=0, streams={})
        cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: state.device)
        cuda.device = lambda index: nullcontext()
        torch = SimpleNamespace(
            version=SimpleNamespace(**{"hip": "7.1", "cuda": None, **versions}),
            cuda=cuda,
            _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda index: state.streams.get(index, 0)),
            Tensor=type("Tensor", (), {}),
        )
        monkeypatch.setitem(sys.modules, "torch", torch)
        return state

    return start


def new_bump():
    """A kernel whose loaded code goes with it."""

    @naiad.jit
    def bump(counters, amount):
        tl.atomic_add(counters + tl.program_id(0), amount)

    return bump


@pytest.fixture
def bump():
    return new_bump()


@naiad.jit
def copy(source, target):
    tl.store(target, tl.load(source))


def new_report():
    @naiad.jit(debug=True)
    def report(x):
        value = tl.load(x + tl.program_id(0))
        tl.device_print("value", value)
        tl.device_assert(value < 100, "too large")

    return report


def test_constants_and_prototypes_are_those_of_the_headers(machine):
    constants = naiads_constants()
    assert {name: machine.constant(name) for name in constants} == constants
    assert machine.constant("properties") <= libhip.PROPERTY_BYTES
    assert machine.constant("kSuccess") == 0
    assert machine.constant("kCaptureStatusNone") == machine.constant("hipStreamCaptureStatusNone")
    assert machine.library.stand_in_launcher_agrees() % 256
    machine.library.stand_in_signature.restype = ctypes.c_char_p
    for name, parameters in libhip.PROTOTYPES.items():
        stated = machine.library.stand_in_signature(name.encode()).decode().split()
        for ours, (size, *target) in zip(parameters, (n.split(":") for n in stated), strict=True):
            assert ctypes.sizeof(ours) == int(size), name
            if hasattr(ours, "contents"):
                assert [str(ctypes.sizeof(ours._type_))] == target, name


def test_a_machine_without_hip_or_a_device_is_inactive(install, tmp_path):
    install([])
    with pytest.warns(RuntimeWarning, match="hipErrorNoDevice"):
        assert not HIPDriver.is_active()
    knobs.amd.libhip_path = str(tmp_path / "nowhere")
    with pytest.warns(RuntimeWarning, match="TRITON_LIBHIP_PATH"):
        assert not HIPDriver.is_active()


def test_an_old_release_is_named(install, monkeypatch):
    install(["gfx90a"])
    monkeypatch.setitem(libhip.PROTOTYPES, "hipFromTheFuture", ())
    with pytest.raises(BackendError, match=r"lacks hipFromTheFuture.*ROCm 6\.0"):
        HIPDriver()


def test_the_gpus_are_left_alone_beside_pytorchs_cuda_build(machine, start_torch):
    start_torch()
    assert HIPDriver.is_active()
    start_torch(hip=None, cuda="13.0")
    assert not HIPDriver.is_active()


@pytest.mark.parametrize("is_loaded", [False, True])
def test_a_new_process_takes_the_library_that_pytorch_does(library, tmp_path, is_loaded):
    places = {name: tmp_path / name / "lib" / library.name for name in ("other", "torch", "rocm")}
    for place in places.values():
        place.parent.mkdir(parents=True)
        place.write_bytes(library.read_bytes())
    (tmp_path / "torch" / "__init__.py").touch()
    script = (
        f"import ctypes; {is_loaded} and ctypes.CDLL({str(places['other'])!r})\n"
        "from naiad.amd import libhip; libhip.Library = print; libhip.load()"
    )
    variables = {**os.environ, "ROCM_PATH": str(tmp_path / "rocm")}
    command = [sys.executable, "-c", script]
    said = subprocess.check_output(command, env=variables, cwd=tmp_path, text=True)
    assert said.strip() == str(places["other" if is_loaded else "torch"])


def test_devices_are_described(machine):
    lanes = [64, 32, 64, 64, 32]
    targets = [GPUTarget("hip", *each) for each in zip(CHIPS, lanes, strict=True)]
    assert [machine.driver.get_target(device) for device in range(5)] == targets
    assert machine.driver.get_device_properties(2) == {
        "arch": "gfx950",
        "max_shared_mem": 160 << 10,
        "max_num_regs": 65536,
        "max_threads_per_sm": 2048,
        "multiprocessor_count": 2,
        "warpSize": 64,
        "sm_clock_rate": 2100000,
        "mem_clock_rate": 1300000,
        "mem_bus_width": 8192,
    }
    with pytest.raises(ValueError, match="no GPU 5; HIP finds 5"):
        machine.driver.get_target(5)


@pytest.mark.parametrize("device", range(5), ids=CHIPS)
def test_every_kind_of_argument_arrives_where_the_code_object_says(machine, device):
    @naiad.jit
    def gather(out, flag, a: tl.int8, b, c: tl.int16, d, e: tl.float16, f, g: tl.float32, pair, h):
        values = (flag, a, b, c, d, e, f, g, pair[0], pair[1], h, tl.num_programs(1))
        for i in tl.static_range(12):
            tl.store(out + i, values[i].to(tl.float64))

    out = machine.array([0] * 12, np.float64, device)
    kernel = gather[1, 3](out, True, -3, -(2**40), -300, 70000, 1.5, 0.1, -2.25, (5, 2**63), False)
    assert out.read() == [1, -3, -(2**40), -300, 70000, 1.5, 0.1, -2.25, 5, 2**63, 0, 3]
    assert kernel.metadata.target.arch == CHIPS[device]
    assert kernel.n_regs > 0


def test_many_arguments_and_none(machine):
    @naiad.jit
    def spread(out, values):
        for i in tl.static_range(len(values)):
            tl.store(out + i, values[i])

    @naiad.jit
    def idle():
        pass

    out = machine.array([0] * 70)
    spread[(1,)](out, tuple(range(2, 72)))
    idle[(1,)]()
    assert out.read() == list(range(2, 72))
    assert len(machine.launches) == 2


def test_the_grid_has_three_axes_and_a_program_has_shared_memory(machine):
    @naiad.jit
    def number(out):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        tl.store(out + (z * 3 + y) * 2 + x, tl.max(tl.arange(0, 512) + 100 * z + 10 * y + x) - 511)

    out = machine.array([-1] * 24)
    assert number[2, 3, 4](out).metadata.shared > 0
    assert out.read() == [100 * z + 10 * y + x for z, y, x in np.ndindex(4, 3, 2)]


@pytest.mark.parametrize("grid", [(2**24,), (1, 65537), (1, 1, 65537)])
def test_a_grid_beyond_the_limit_is_refused(machine, bump, grid):
    with pytest.raises(ValueError, match=r"bump\(\): the grid .* limit of \(16777215, 65536"):
        bump[grid](machine.array([0]), 2)


def test_threads_launch_on_the_device_of_the_tensors(machine, bump):
    counters = machine.array([0], device=1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: bump[(1,)](counters, 2), range(50)))
    assert counters.read() == [100]


def test_host_memory_among_device_memory_must_be_pinned(machine):
    target = machine.array([0])
    copy[(1,)](machine.pinned([7]), target)
    with pytest.raises(ValueError, match="'source' is on the host"):
        copy[(1,)](np.array([8], np.int32), target)
    assert target.read() == [7]


def test_launches_follow_pytorchs_current_stream_once_it_has_one(machine, bump, start_torch):
    first, second = machine.array([0]), machine.array([0], device=1)
    bump[(1,)](first, 2)
    assert first.read() == [2]
    torch = start_torch()
    torch.streams = {0: machine.new_stream(0), 1: machine.new_stream(1)}
    bump[(1,)](first, 2)
    bump[(1,)](second, 2)
    assert (first.read(), second.read()) == ([2], [0])
    machine.driver.synchronize(0)
    machine.driver.synchronize(1)
    assert (first.read(), second.read()) == ([4], [2])
    assert [launch.stream for launch in machine.launches] == [0, *torch.streams.values()]
    torch.device = 1
    assert machine.driver.get_current_stream() == torch.streams[1]
    assert machine.driver.get_current_target().arch == "gfx1100"


def test_a_compiled_kernel_takes_a_stream(machine, bump):
    counters, stream = machine.array([0]), machine.new_stream()
    kernel = naiad.compile(ASTSource(bump, {"counters": "*i32", "amount": "i32"}))
    kernel[1, 1, 1](counters, 2, stream=stream)
    assert counters.read() == [0]
    machine.hipStreamSynchronize(stream)
    assert counters.read() == [2]


def test_collected_code_is_unloaded_unless_a_graph_has_it(machine, start_torch):
    counters, stream = machine.array([0]), machine.new_stream()
    new_bump()[(1,)](counters, 100)  # Unloading this one would ruin the capture.
    gc.collect()
    torch = start_torch()
    torch.streams[0] = stream
    with machine.capture(stream) as replay:
        new_bump()[(1,)](counters, 2)
    gc.collect()
    torch.streams[0] = 0
    new_bump()[(1,)](counters, 10)
    replay()
    machine.driver.synchronize(0)
    assert (counters.read(), len(machine.modules)) == ([112], 2)


def test_a_cooperative_grid_runs_at_once_or_is_refused(machine):
    @naiad.jit
    def meet(arrived, seen):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass
        tl.store(seen + tl.program_id(0), 1)

    arrived, seen = machine.array([0]), machine.array([0] * 16)
    with pytest.raises(OutOfResources, match="cooperative") as caught:
        meet[(17,)](arrived, seen, launch_cooperative_grid=True)
    assert (caught.value.required, caught.value.limit) == (17, 16)
    meet[(16,)](arrived, seen, launch_cooperative_grid=True)
    assert seen.read() == [1] * 16
    assert machine.launches[0].cooperative


def test_a_code_object_for_another_chip_is_explained(machine, bump):
    knobs.runtime.override_arch = "gfx90a"
    with pytest.raises(libhip.HipError, match=r"(?s)NoBinaryForGpu.*TRITON_OVERRIDE_ARCH"):
        bump[(1,)](machine.array([0]), 2)
    with pytest.raises(OutOfResources, match="shared memory"):
        machine.driver.load(b"", {"shared": 65 << 10}, 0)
    assert not machine.modules


def test_a_fault_of_an_earlier_kernel_is_explained(machine, bump):
    counters = machine.array([0])
    bump[(2,)](counters, 2)
    with pytest.raises(libhip.HipError, match="hipDeviceSynchronize failed"):
        machine.driver.synchronize(0)
    with pytest.raises(libhip.HipError, match=r"(?s)launching bump .*IllegalAddress.*earlier"):
        bump[(1,)](counters, 2)


def test_events_time_the_call_and_not_the_flush(machine, bump, start_torch):
    counters = machine.array([0])
    start_torch().streams[0] = machine.new_stream()
    times = machine.driver.time_calls(
        lambda: bump[(1,)](counters, 2), 3, prepare=lambda: bump[(1,)](counters, 3)
    )
    assert counters.read() == [15]
    assert times == [launch.milliseconds for launch in machine.launches[1::2]]
    assert machine.flushed_bytes > 256 << 20
    assert len(machine.allocations) == 1


def tuned(kernel):
    configs = [naiad.Config({}, num_warps=warps) for warps in (4, 1)]
    return naiad.autotune(configs, key=[], warmup=1, rep=1)(kernel)


@pytest.mark.parametrize("is_full", [False, True])
def test_autotuning_has_the_effect_of_one_launch(machine, bump, is_full):
    counters, kernel = machine.array([5, 6], device=1), tuned(bump)
    machine.free[1] *= not is_full
    kernel[(2,)](counters, 2)
    assert counters.read() == [7, 8]
    assert kernel.best_config.num_warps == 1  # The stand-in's clock counts instructions.
    assert len(machine.allocations) == 1


def test_autotuning_in_a_capture_is_refused(machine, bump, start_torch):
    counters = machine.array([0])
    start_torch().streams[0] = stream = machine.new_stream()
    with machine.capture(stream), pytest.raises(NaiadError, match="before the capture"):
        tuned(bump)[(1,)](counters, 2)


@pytest.mark.parametrize("device", [0, 1])
def test_a_launch_prints_and_raises_before_it_returns(machine, capsys, device):
    report = new_report()
    report[(2,)](machine.array([5, -6], device=device))
    lines = ["pid (0, 0, 0) idx () value: 5", "pid (1, 0, 0) idx () value: -6"]
    assert capsys.readouterr().out.splitlines() == lines
    with pytest.raises(DeviceAssertionError, match=r"\(1, 0, 0\): too large\n.*tl.device_assert"):
        report[(2,)](machine.array([5, 100], device=device))
    capsys.readouterr()
    report[(1,)](machine.array([5], device=device))
    assert capsys.readouterr().out.splitlines() == lines[:1]


def test_the_memory_of_a_log_is_used_again(machine):
    x = machine.array([5])
    for _ in range(3):
        new_report()[(1,)](x)
        gc.collect()
    assert len(machine.allocations) == 2


def test_what_a_graph_logs_comes_out_later(machine, start_torch, capsys):
    small, large, report = machine.array([5]), machine.array([100]), new_report()
    start_torch().streams[0] = stream = machine.new_stream()
    with machine.capture(stream) as replay:
        report[(1,)](large)
        report[(1,)](small)
    for finish in (lambda: machine.driver.synchronize(0), lambda: report[(1,)](small)):
        replay()
        with pytest.raises(DeviceAssertionError, match="too large"):
            finish()
        assert capsys.readouterr().out.split()[7::8][:2] == ["100", "5"]


def test_the_interpreter_works_on_a_copy_of_device_memory(machine):
    knobs.runtime.interpret = True
    counters = machine.array([5, 6], device=1)
    assert new_bump()[(2,)](counters, 2).is_interpreted
    assert counters.read() == [7, 8]


def test_inline_assembly_asks_for_no_service(machine):
    @naiad.jit
    def twice(x):
        tl.store(
            x,
            tl.inline_asm_elementwise(
                "v_add_f32 $0, $1, $1", "=v,v", [tl.load(x)], tl.float32, True, 1
            ),
        )

    x = machine.array([3], np.float32)
    twice[(1,)](x)
    assert x.read() == [6]
