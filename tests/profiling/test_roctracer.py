"""AMD's collector, against stand-ins for roctracer and for HIP."""

import ctypes
import math
from ctypes import c_uint64
from importlib import import_module

import pytest

import naiad.profiler as proton
from naiad import knobs
from naiad.amd import HIPDriver
from naiad.runtime.driver import driver

from .support import build_stand_in, bump, kernels, module_at

pytestmark = pytest.mark.system
profiled = kernels.profiled


@pytest.fixture(scope="module")
def built(tmp_path_factory, triton_folder):
    stand_in = module_at("hip_stand_in", "naiad-amd/tests/stand_in/__init__.py")
    first, folder = (tmp_path_factory.mktemp("hip") for _ in range(2))
    library = folder / "libroctracer64.so.4"
    build_stand_in("roctracer.cpp", library, triton_folder / "triton/backends/amd/include")

    class Traced(stand_in.Machine):
        tracer = ctypes.CDLL(library)

        def report(self, call, name, programs=1, kernels=1):
            self.tracer.stand_in_launch(call, name, c_uint64(programs), kernels)

        def hipModuleLaunchKernel(self, *request):
            super().hipModuleLaunchKernel(*request)
            self.report(b"hipModuleLaunchKernel", b"entry", math.prod(request[1:4]))

        def hipDeviceSynchronize(self):
            super().hipDeviceSynchronize()
            self.tracer.stand_in_finish()

    hip = import_module("hip_stand_in.building").build(first)
    machine = Traced(hip, folder, ["gfx942", "gfx1100"])
    machine.folder = folder
    return machine


@pytest.fixture
def gpu(built):
    knobs.amd.libhip_path = str(built.folder)
    knobs.runtime.kernel_load_start_hook = built.note_source
    driver.set_active(HIPDriver())
    yield built
    driver.reset_active()
    assert built.tracer.stand_in_is_idle() and built.violations == []


@pytest.mark.parametrize("backend", [None, "roctracer"])
def test_kernels_of_naiad_and_of_others_get_their_times_and_devices(gpu, backend):
    knobs.proton.profile_buffer_size = 1 << 16
    near, far = gpu.array([1] * 4), gpu.array([1] * 4, device=1)
    with profiled(backend=backend, data="trace") as found:
        assert gpu.tracer.stand_in_buffer_bytes() == 1 << 16
        with proton.scope("step"):
            bump[(3,)](near)
            gpu.report(b"hipLaunchKernel", b"_Z4normv", 20)
        with proton.scope("replay"):
            gpu.report(b"hipGraphLaunch", b"node", 2, kernels=3)
        bump[(2,)](far)
    assert (near.read(), far.read()) == ([2, 2, 2, 1], [2, 2, 1, 1])
    names = "count", "time (ns)", "device_type", "device_id"
    figures = [
        (n.name, *map(n.metrics.get, names)) for n in found.tree.walk() if n.metrics.get("count")
    ]
    assert figures == [
        ("bump", 1, 3000, "HIP", "0"),
        ("norm()", 1, 20000, "HIP", "0"),
        ("node", 3, 6000, "HIP", "0"),
        ("bump", 1, 2000, "HIP", "1"),
    ]
    assert [device["arch"] for device in found.devices["HIP"].values()] == ["gfx942", "gfx1100"]
    scope, kernel = (
        next(e for e in found.events if e["name"] == name) for name in ("step", "norm()")
    )
    assert scope["ts"] < kernel["ts"] < scope["ts"] + scope["dur"] + 1e6


@pytest.mark.parametrize("enabled", [True, False])
def test_roctx_ranges_are_scopes_if_the_knob_says_so(gpu, enabled):
    knobs.proton.enable_nvtx = enabled
    with profiled() as found:
        gpu.tracer.stand_in_range(b"range")
        gpu.report(b"hipExtModuleLaunchKernel", b"inside")
        gpu.tracer.stand_in_range(None)
        gpu.report(b"hipModuleLaunchCooperativeKernel", b"after")
    assert found.tree.names == ["range" if enabled else "inside", "after"]


def test_instrumentation_reads_its_log_from_the_device(gpu):
    counters = gpu.array([1] * 3)
    with profiled(mode="default:optimizations=sched_barriers") as found:
        bump[(3,)](counters, num_warps=2)
    scope = found.tree["bump"]["bump"].metrics
    assert (counters.read(), scope["runs"]) == ([2] * 3, 6) and scope["cycles"] > 0


def test_what_amd_lacks_is_refused(gpu):
    with pytest.raises(proton.ProfilerError, match="unsupported mode: pcsampling"):
        proton.start(mode="pcsampling")
    knobs.proton.enable_hw_trace = True
    with pytest.raises(proton.ProfilerError, match="NVIDIA's GPUs only"):
        proton.start()
