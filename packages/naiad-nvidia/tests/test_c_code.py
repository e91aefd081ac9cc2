"""A C program calls kernels that `naiad.tools.compile` and `link` made.

It is loaded into this process, because the stand-in's kernels run on the simulator here.
"""

import ctypes
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from naiad.knobs.tools import find_in_cuda
from naiad.tools import compile, link

KERNELS = """
import naiad
import naiad.language as tl

@naiad.jit
def product(c, a, b, scale, rows, stride, K: tl.constexpr):
    i, j, k = tl.program_id(0) * 16 + tl.arange(0, 16), tl.arange(0, 16), tl.arange(0, K)
    left = tl.load(a + i[:, None] * 1024 + k * stride)
    right = tl.load(b + k[:, None] * 16 + j)
    tl.store(c + i[:, None] * 16 + j, tl.dot(left, right) * scale)

@naiad.jit
def nothing():
    pass
"""

PROGRAM = """
#include "both.h"

#define CHECK(call) if ((call) != CUDA_SUCCESS) return -__LINE__

/* Gives the launch's status, or a negative line number. */
int multiply(float *c, const void *a, const void *b, int skipped, int stride, int algorithm) {
  enum { A = 32 * 1024 * 2, B = 1024 * 16 * 2, C = 32 * 16 * 4 };
  CUdevice device;
  CUcontext context;
  CUstream stream;
  CUdeviceptr on_device;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxPushCurrent(context));
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(cuMemAlloc(&on_device, A + B + C));
  CHECK(cuMemcpyAsync(on_device, (CUdeviceptr)a, A, stream));
  CHECK(cuMemcpyAsync(on_device + A, (CUdeviceptr)b, B, stream));
  CHECK(cuMemsetD32Async(on_device + A + B, 0, C / 4, stream));
  if (algorithm == 0) CHECK(load_product());
  CUresult status = product(stream, on_device + A + B, on_device + skipped, on_device + A, 0.5f, 32,
                            stride, algorithm);
  CHECK(nothing_default(stream));
  CHECK(cuMemcpyAsync((CUdeviceptr)c, on_device + A + B, C, stream));
  CHECK(cuStreamSynchronize(stream));
  CHECK(unload_product());
  CHECK(unload_nothing());
  CHECK(cuMemFree(on_device));
  CHECK(cuCtxPopCurrent(&context));
  return status;
}
"""
SUCCESS, INVALID_VALUE = 0, 1


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    (folder / "kernels.py").write_text(KERNELS)
    (folder / "main.c").write_text(PROGRAM)
    common = [str(folder / "kernels.py"), "-t", "cuda:80:32", "-o", str(folder / "k")]
    product = [*common, "-n", "product", "-w", "4", "-g", "rows / 16, 1, 1", "-s"]
    nothing = [*common, "-n", "nothing", "-s", "", "-g", "1"]
    headers = []
    for flags in [
        [*product, "*fp32:16, *fp16, *fp16:16, fp32, i32, i32, 16"],
        [*product, "*fp32:16, *fp16:16, *fp16:16, fp32, i32, i32:1, 16"],
        # This needs more than the 48 KiB of shared memory that a kernel gets without asking.
        [*product, "*fp32:16, *fp16:16, *fp16:16, fp32, i32, i32:1, 1024"],
        [*nothing, "--option", "launch_cooperative_grid=True"],
    ]:
        assert compile.main(flags) == 0
        headers += {str(path) for path in folder.glob("*.h")} - set(headers)
    assert "must_ask = true" in Path(headers[2]).with_suffix(".c").read_text()
    assert link.main([*headers, "-o", str(folder / "both"), "--shared"]) == 0
    return folder


@pytest.mark.parametrize("shared", [False, True])
def test_a_c_program_launches(folder, machine, shared):
    program = machine.folder / "main.so"
    kernels = ["libboth.so"] if shared else [*folder.glob("k.*.c"), "both.c"]
    command = [*shlex.split(os.environ.get("CC", "cc")), "-std=c99", "-Wall", "-Wextra", "-Werror"]
    command += [
        "-isystem",
        Path(find_in_cuda("include/cuda.h")).parent,
        "-shared",
        "-fPIC",
        "main.c",
    ]
    command += [*(folder / each for each in kernels), machine.folder / "libcuda.so.1"]
    subprocess.run([*command, "-pthread", "-Wl,-z,defs", "-o", program], cwd=folder, check=True)
    random = np.random.default_rng(0)
    a, b = (random.integers(-4, 5, size).astype(np.float16) for size in ((32, 1024), (1024, 16)))

    def multiply(skipped, stride, algorithm):
        c = np.empty((32, 16), np.float32)
        pointers = (ctypes.c_void_p(each.ctypes.data) for each in (c, a, b))
        return ctypes.CDLL(program).multiply(*pointers, skipped, stride, algorithm), c.tolist()

    def half_of(left):
        return (left.astype(np.float32) @ b[: left.shape[1]].astype(np.float32) / 2).tolist()

    assert multiply(0, 1, 0) == (SUCCESS, half_of(a[:, :16]))
    assert multiply(0, 2, 0) == (SUCCESS, half_of(a[:, :32:2]))
    assert multiply(2, 1, 0) == (SUCCESS, half_of(a[:, 1:17]))
    # The stand-in's clock counts instructions, and wide loads need fewer.
    specialised, _, strided, *_ = machine.launches
    assert specialised.milliseconds < strided.milliseconds
    assert multiply(0, 1, 1) == (SUCCESS, half_of(a))
    assert multiply(0, 2, 1) == multiply(0, 1, 2) == (INVALID_VALUE, half_of(0 * a))
    assert [launch.cooperative for launch in machine.launches] == [0, 1] * 4 + [1, 1]
    assert all(launch.stream for launch in machine.launches)
    assert machine.cuda.stand_in_libraries() == 0
