"""The real driver code and launcher, against the stand-in for libcuda."""

import gc
import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs
from naiad.backends import BackendError, GPUTarget
from naiad.compiler import ASTSource
from naiad.errors import NaiadError
from naiad.nvidia import CudaDriver
from naiad.nvidia.libcuda import CudaError
from naiad.runtime.errors import OutOfResources


def new_bump():
    """A kernel whose loaded code goes with it."""

    @naiad.jit
    def bump(counters, amount):
        tl.atomic_add(counters + tl.program_id(0), amount)

    return bump


@pytest.fixture
def bump():
    return new_bump()


def test_a_machine_without_a_driver_or_a_device_is_inactive(install, tmp_path):
    knobs.nvidia.libcuda_path = str(tmp_path / "nowhere")
    with pytest.warns(RuntimeWarning, match="TRITON_LIBCUDA_PATH"):
        assert not CudaDriver.is_active()
    install([])
    with pytest.warns(RuntimeWarning, match="CUDA_ERROR_NO_DEVICE"):
        assert not CudaDriver.is_active()


def test_an_old_driver_is_named(install):
    install([(80, 163)], version=11080)
    with pytest.raises(BackendError, match=r"CUDA 11\.8.*upgrade the driver"):
        CudaDriver()


def test_a_new_process_finds_the_gpu_on_the_library_path(libcuda):
    script = (
        "import ctypes; cuda = ctypes.CDLL('libcuda.so.1')\n"
        "cuda.stand_in_add_device(89, 0, ctypes.c_size_t(0))\n"
        "from naiad.runtime.driver import driver; print(driver.active.get_current_target())"
    )
    variables = {**os.environ, "LD_LIBRARY_PATH": str(libcuda.parent)}
    said = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert said.strip() == str(GPUTarget("cuda", 89, 32))


def test_devices_are_described(machine):
    assert [machine.driver.get_target(device).arch for device in range(3)] == [80, 90, 86]
    assert machine.driver.get_device_properties(1) == {
        "max_shared_mem": 227 << 10,
        "max_num_regs": 65536,
        "max_threads_per_sm": 2048,
        "multiprocessor_count": 2,
        "warpSize": 32,
        "sm_clock_rate": 1410000,
        "mem_clock_rate": 1215000,
        "mem_bus_width": 5120,
    }
    with pytest.raises(ValueError, match="no GPU 3"):
        machine.driver.get_target(3)


def test_every_kind_of_argument_arrives(machine):
    @naiad.jit
    def gather(out, flag, a: tl.int8, b, c: tl.int16, d, e: tl.float16, f, g: tl.float32, pair):
        values = (flag, a, b, c, d, e, f, g, pair[0], pair[1])
        for i in tl.static_range(10):
            tl.store(out + i, values[i].to(tl.float64))

    out = machine.array([0] * 10, np.float64)
    gather[(1,)](out, True, -3, -(2**40), -300, 70000, 1.5, 0.1, -2.25, (5, 2**63))
    assert out.read() == [1, -3, -(2**40), -300, 70000, 1.5, 0.1, -2.25, 5, 2**63]


def test_many_arguments_and_none(machine):
    @naiad.jit
    def spread(out, values):
        for i in tl.static_range(len(values)):
            tl.store(out + i, values[i])

    @naiad.jit
    def idle():
        pass

    out = machine.array([0] * 100)
    spread[(1,)](out, tuple(range(2, 102)))
    idle[(1,)]()
    assert out.read() == list(range(2, 102))
    assert len(machine.launches) == 2


def test_the_grid_has_three_axes_and_may_be_empty(machine):
    @naiad.jit
    def number(out):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        tl.store(out + (z * 3 + y) * 2 + x, 100 * z + 10 * y + x)

    out = machine.array([-1] * 24)
    number[2, 3, 4](out)
    number[2, 0, 4](out)
    assert out.read() == [100 * z + 10 * y + x for z, y, x in np.ndindex(4, 3, 2)]
    assert len(machine.launches) == 1


@pytest.mark.parametrize("grid", [(1, 65536), (1, 1, 65536)])
def test_a_grid_beyond_the_limit_is_refused(machine, bump, grid):
    counters = machine.array([0])
    with pytest.raises(ValueError, match=r"bump\(\): the grid .*65536.* limit"):
        bump[grid](counters, 2)
    bump[(1,)](counters, 2)
    assert counters.read() == [2]


def test_the_tensors_choose_the_device_whatever_context_is_current(machine, bump):
    arrays = [machine.array([0], device=device) for device in range(3)]
    kernels = [bump[(1,)](array, 2) for array in arrays]
    with machine.current(machine.primary_context(1)):
        assert machine.driver.get_current_device() == 1
        for array in arrays:
            bump[(1,)](array, 3)
    assert [kernel.metadata.target.arch for kernel in kernels] == [80, 90, 86]
    assert [array.read() for array in arrays] == [[5]] * 3


def test_a_launch_stays_in_the_users_own_context(machine, bump):
    counters = machine.array([0])
    bump[(1,)](counters, 2)
    with machine.current(machine.new_context(0)) as own:
        bump[(1,)](counters, 3)
        machine.call("cuCtxSynchronize")
    assert counters.read() == [5]
    assert [launch.context for launch in machine.launches] == [own, machine.primary_context(0)]


def test_threads_without_a_context_can_launch(machine, bump):
    counters = machine.array([0])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: bump[(1,)](counters, 2), range(200)))
    assert counters.read() == [400]


def test_tensors_on_two_devices_are_refused(machine):
    @naiad.jit
    def copy(source, target):
        tl.store(target, tl.load(source))

    with pytest.raises(ValueError, match=r"'source' is on GPU 0.*'target' is on GPU 2"):
        copy[(1,)](machine.array([1]), machine.array([0], device=2))


def test_host_memory_among_device_memory_must_be_pinned(machine):
    @naiad.jit
    def copy(source, target):
        tl.store(target, tl.load(source))

    pinned, pageable, target = np.array([7], np.int32), np.array([8], np.int32), machine.array([0])
    machine.pin(pinned.ctypes.data, pinned.nbytes)
    copy[(1,)](pinned, target)
    with pytest.raises(ValueError, match="'source' is on the host"):
        copy[(1,)](pageable, target)  # The same key as the launch that has just worked.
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
    for stream in torch.streams.values():
        machine.call("cuStreamSynchronize", stream)
    assert (first.read(), second.read()) == ([4], [2])
    assert [launch.stream for launch in machine.launches] == [0, *torch.streams.values()]
    torch.device = 1
    assert machine.driver.get_current_stream() == torch.streams[1]
    assert machine.driver.get_current_target().arch == 90


def test_a_compiled_kernel_takes_a_stream(machine, bump):
    counters, stream = machine.array([0]), machine.new_stream()
    kernel = naiad.compile(ASTSource(bump, {"counters": "*i32", "amount": "i32"}))
    kernel[1, 1, 1](counters, 2, stream=stream)
    assert counters.read() == [0]
    machine.call("cuStreamSynchronize", stream)
    assert counters.read() == [2]
    assert kernel.n_regs > 0


def test_the_code_of_a_collected_kernel_is_unloaded_after_it_has_run(machine):
    counters = machine.array([0])
    for _ in range(3):
        new_bump()[(1,)](counters, 2)
        gc.collect()
    assert machine.cuda.stand_in_libraries() == 1
    assert counters.read() == [6]


def test_a_graph_captures_a_first_launch_and_outlives_the_kernel(machine, start_torch):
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
    assert counters.read() == [110]
    replay()
    replay()
    assert counters.read() == [114]
    assert machine.cuda.stand_in_libraries() == 2


def test_a_cooperative_grid_runs_at_once_or_is_refused(machine):
    @naiad.jit
    def meet(arrived, seen):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass
        tl.store(seen + tl.program_id(0), 1)

    arrived, seen = machine.array([0]), machine.array([0] * 32)
    with pytest.raises(OutOfResources, match="cooperative") as caught:
        meet[(33,)](arrived, seen, launch_cooperative_grid=True)
    assert (caught.value.required, caught.value.limit) == (33, 32)
    meet[(32,)](arrived, seen, launch_cooperative_grid=True)
    assert seen.read() == [1] * 32
    assert machine.launches[0].cooperative


def test_a_launch_overlaps_the_one_before_only_from_hopper_on(machine, bump):
    for device, option in [(0, True), (1, False), (1, True)]:
        counters = machine.array([0], device=device)
        bump[(1,)](counters, 2, launch_pdl=option)
        assert counters.read() == [2]
    assert [launch.overlaps for launch in machine.launches] == [0, 0, 1]


@naiad.jit
def deep_product(a, b, out, K):
    lanes = tl.arange(0, 64)
    block = lanes[:, None] * 128 + tl.arange(0, 128)[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for start in range(K):
        total = tl.dot(
            tl.load(a + start * 8192 + block), tl.load(b + start * 8192 + block).T, total
        )
    tl.store(out + lanes[:, None] * 64 + lanes[None, :], total)


def test_shared_memory_beyond_48_kib_is_asked_for(machine):
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 2, 64, 128))
    out = machine.array(np.zeros((64, 64)), np.float32)
    inputs = machine.array(a, np.float16), machine.array(b, np.float16)
    kernel = deep_product[(1,)](*inputs, out, 2, num_stages=5)
    assert kernel.metadata.shared > 99 << 10
    assert out.read() == np.einsum("sik,sjk->ij", a, b).tolist()
    # An sm_80 cubin would run on this device, but for its memory.
    with pytest.raises(OutOfResources, match="shared memory"):
        kernel.load(machine.driver, 2)


def test_a_cubin_for_another_chip_is_explained_and_not_kept(machine, bump):
    knobs.runtime.override_arch = "sm_90"
    with pytest.raises(CudaError, match=r"(?s)NO_BINARY_FOR_GPU.*TRITON_OVERRIDE_ARCH"):
        bump[(1,)](machine.array([0]), 2)
    assert machine.cuda.stand_in_libraries() == 0


def test_a_fault_of_an_earlier_kernel_is_explained(machine, bump):
    counters = machine.array([0])
    bump[(2,)](counters, 2)
    with pytest.raises(AssertionError, match="700"):
        counters.read()
    with pytest.raises(CudaError, match=r"(?s)launching bump .*ILLEGAL_ADDRESS.*earlier kernel"):
        bump[(1,)](counters, 2)


@pytest.mark.parametrize("count", [0, 3, 300])
def test_events_time_the_call_and_not_the_flush(machine, bump, start_torch, count):
    counters = machine.array([0])
    start_torch().streams[0] = machine.new_stream()
    times = machine.driver.time_calls(
        lambda: bump[(1,)](counters, 2), count, prepare=lambda: bump[(1,)](counters, 3)
    )
    assert counters.read() == [5 * count]
    assert times == [launch.milliseconds for launch in machine.launches[1::2]]
    assert machine.cuda.stand_in_allocations() == 1


def test_do_bench_reads_the_devices_clock(machine, bump):
    counters = machine.array([0])
    measured = naiad.testing.do_bench(lambda: bump[(1,)](counters, 2), warmup=1, rep=1)
    assert measured == machine.launches[0].milliseconds


def test_a_failing_call_leaves_no_events_or_memory(machine):
    with pytest.raises(ZeroDivisionError):
        machine.driver.time_calls(lambda: 1 / 0, 5, prepare=lambda: None)
    assert machine.cuda.stand_in_allocations() == 0


def tuned(kernel):
    configs = [naiad.Config({}, num_warps=warps) for warps in (8, 1, 4)]
    return naiad.autotune(configs, key=[], warmup=1, rep=1)(kernel)


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("device", [0, 1])
def test_autotuning_has_the_effect_of_one_launch(machine, bump, start_torch, device, is_full):
    counters = machine.array([5, 6], device=device)
    if is_full:
        machine.array(np.zeros((1 << 18) - 2), device=device)
    allocations = machine.cuda.stand_in_allocations()
    start_torch().streams[device] = stream = machine.new_stream(device)
    kernel = tuned(bump)
    kernel[(2,)](counters, 2)
    machine.call("cuStreamSynchronize", stream)
    assert counters.read() == [7, 8]
    assert kernel.best_config.num_warps == 1  # The stand-in's clock counts instructions.
    assert machine.cuda.stand_in_allocations() == allocations


def test_autotuning_in_a_capture_is_refused_and_leaves_it_whole(machine, bump, start_torch):
    counters = machine.array([0])
    start_torch().streams[0] = stream = machine.new_stream()
    with machine.capture(stream) as replay:
        with pytest.raises(NaiadError, match="before the capture"):
            tuned(bump)[(1,)](counters, 2)
        bump[(1,)](counters, 3)
    replay()
    assert counters.read() == [3]


@pytest.mark.parametrize(
    "name", ["größe", "_", "add", "memcpy", "WARP_SZ", "vprintf", "__nv_erff", "shared_memory"]
)
def test_a_kernel_may_have_any_name_and_path(machine, tmp_path, name):
    path = tmp_path / 'café "1" \\.py'
    source = f"""
import naiad, naiad.language as tl

@naiad.jit
def {name}(x):
    total = tl.sum(tl.extra.libdevice.erf(tl.load(x + tl.arange(0, 128))))
    tl.device_print("total", total)
    tl.store(x, total)
"""
    path.write_text(source, encoding="utf-8")
    x = machine.array([9] * 128, np.float32)
    runpy.run_path(str(path))[name][(1,)](x)
    assert x.read()[0] == 128


def test_the_interpreter_works_on_a_copy_of_device_memory(machine):
    @naiad.jit
    def kernel(source, same, target):
        i = tl.arange(0, 2)
        tl.store(source + i, tl.load(source + i) + 1)
        tl.store(target + i, tl.load(same + i) * 2)

    knobs.runtime.interpret = True
    source, target = machine.array([5, 6], device=1), machine.array([0, 0, 9], device=1)
    assert kernel[(1,)](source, source, target).is_interpreted
    assert (source.read(), target.read()) == ([6, 7], [12, 14, 9])
