"""Launches on the stand-in's H100 make tensor maps and take scratch memory, from Python and C."""

import contextvars
import ctypes
import os
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import naiad
import naiad.language as tl
from naiad.knobs.tools import find_in_cuda
from naiad.tools import compile
from naiad.tools.tensor_descriptor import TensorDescriptor

H100 = 1
VALUES = np.arange(1, 12 * 40 + 1, dtype=np.float32).reshape(12, 40)


@naiad.jit
def read_box(source, out):
    tl.store(out + tl.arange(0, 512).reshape(16, 32), source.load([0, 8]))


@naiad.jit(do_not_specialize=["height", "pitch"])
def add_box(x, out, height, pitch):
    """The launch makes the first map. The second has a size that only the kernel computes."""
    source = tl.make_tensor_descriptor(x, [height, 32], [pitch, 1], [16, 32])
    rows = 16 - tl.program_id(0) - tl.program_id(1)
    tl.make_tensor_descriptor(out, [rows, 32], [32, 1], [16, 32]).atomic_add(
        [0, 0], source.load([0, 0])
    )


def added(height, pitch):
    """What `add_box` leaves in zeros, on a grid of 2 x 2."""
    box = np.zeros((16, 32), np.float32)
    for row in range(height):
        box[row] = VALUES.ravel()[row * pitch :][:32]
    return box * np.array([4] * 14 + [3, 1])[:, None]


@pytest.mark.parametrize(("padding", "fill"), [("zero", 0), ("nan", np.nan)])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_each_launch_encodes_its_own_map(machine, dtype, padding, fill):
    x = machine.array(VALUES, dtype, H100)
    outs = [machine.array(np.ones((16, 32)), dtype, H100) for _ in range(2)]
    for out, height in zip(outs, (12, 5)):
        read_box[(1,)](TensorDescriptor(x, [height, 24], [40, 1], [16, 32], padding), out)
    for out, height in zip(outs, (12, 5)):
        expected = np.full((16, 32), fill, dtype)
        expected[:height, :16] = VALUES[:height, 8:24]
        assert_array_equal(out.read(), expected)
    assert machine.maps == [[24, 12], [24, 5]]


@pytest.fixture
def launch(machine):
    """Runs `add_box` with an allocator, which stays in a context of its own."""
    x = machine.array(VALUES, np.float32, H100)

    def launch(allocator, height=12, pitch=40, **options):
        out, context = machine.array(np.zeros((16, 32)), np.float32, H100), contextvars.Context()
        if allocator:
            context.run(naiad.set_allocator, allocator)
        context.run(add_box[(2, 2)], x, out, height, pitch, **options)
        return out.read()

    return launch


@pytest.mark.parametrize(
    ("height", "pitch", "encoded"), [(12, 40, True), (16, 0, True), (0, 40, False), (12, 33, False)]
)
def test_a_tensor_that_no_map_holds_is_read_without_one(machine, launch, height, pitch, encoded):
    asked = []

    def allocate(size, alignment, stream):
        asked.append((size, alignment, stream))
        return machine.array(np.zeros(size), np.int8, H100)

    assert_array_equal(launch(allocate, height, pitch), added(height, pitch))
    assert machine.maps == [[32, height]] * encoded
    assert asked == [(4 * 128, 128, 0)]


def test_scratch_memory_that_would_crash_the_kernel_is_refused(machine, launch):
    def shifted(size, alignment, stream):
        memory = machine.array(np.zeros(size + 16), np.int8, H100)
        memory.__cuda_array_interface__["data"] = memory.address + 16, False
        return memory

    for allocator, error, message in [
        (None, RuntimeError, "call naiad.set_allocator"),
        (lambda size, *_: None, TypeError, "not NoneType"),
        (lambda size, *_: np.zeros(size, np.int8), ValueError, "in the GPU"),
        (shifted, ValueError, "no multiple of 128"),
    ]:
        with pytest.raises(error, match=message):
            launch(allocator)
    assert machine.launches == []


def test_the_allocator_runs_with_the_kernels_gpu_current(machine, launch, start_torch):
    state, seen = start_torch(), []
    state.streams[H100] = stream = machine.new_stream(H100)

    def allocate(size, alignment, stream):
        seen.append((state.device, stream))
        return machine.array(np.zeros(size), np.int8, H100)

    launch(allocate)
    machine.call("cuStreamSynchronize", stream)
    assert (seen, state.device) == ([(H100, stream)], 0)


def test_only_a_kernel_without_scratch_memory_overlaps_the_previous_one(machine, launch):
    x, out = (machine.array(each, np.float32, H100) for each in (VALUES, np.zeros(512)))
    read_box[(1,)](TensorDescriptor(x, [12, 40], [40, 1], [16, 32]), out, launch_pdl=True)
    launch(lambda size, *_: machine.array(np.zeros(size), np.int8, H100), launch_pdl=True)
    assert [each.overlaps for each in machine.launches] == [1, 0]


def test_c_makes_the_same_maps_and_its_own_scratch_memory(machine, tmp_path):
    flags = [__file__, "-n", "add_box", "-t", "cuda:90:32", "-w", "4", "-g", "2, 2"]
    assert compile.main([*flags, "-s", "*fp32:16, *fp32:16, i32, i32", "-o", f"{tmp_path}/k"]) == 0
    (source,) = tmp_path.glob("k.*.c")
    command = [*shlex.split(os.environ.get("CC", "cc")), "-std=c99", "-Wall", "-Wextra", "-Werror"]
    command += ["-isystem", Path(find_in_cuda("include/cuda.h")).parent, "-shared", "-fPIC"]
    command += [source, machine.folder / "libcuda.so.1", "-pthread", "-o", tmp_path / "k.so"]
    subprocess.run(command, check=True)
    function = getattr(ctypes.CDLL(tmp_path / "k.so"), f"add_box_{source.name.split('.')[1]}")
    function.argtypes = [ctypes.c_uint64] * 3 + [ctypes.c_int] * 2

    x = machine.array(VALUES, np.float32, H100)
    for height, pitch in [(12, 40), (-1, 40), (12, 33)]:
        out = machine.array(np.zeros((16, 32)), np.float32, H100)
        allocations = machine.cuda.stand_in_allocations()
        with machine.current(machine.primary_context(H100)):
            assert function(0, x.address, out.address, height, pitch) == 0
        assert_array_equal(out.read(), added(height, pitch))
        assert machine.cuda.stand_in_allocations() == allocations
    assert machine.maps == [[32, 12]]
