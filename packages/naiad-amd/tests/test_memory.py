"""Buffer instructions: where they are used, and that they reach what a pointer would."""

import mmap

import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs

from .kernels import TARGETS, compile_for, count, launch


@naiad.jit
def copy(source, target, start, step, length):
    i = tl.arange(0, 256)
    tl.store(target + i, tl.load(source + start + i * step, i < length, -1.0))


def untouched(size):
    """Memory that takes no pages until it is used."""
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.float32)


@pytest.mark.parametrize("arch", TARGETS)
def test_negative_offsets_and_masks_need_no_branch(arch):
    source, target = np.arange(1000, dtype=np.float32), np.zeros(256, np.float32)
    kernel = launch(arch, copy, source[900:], target, 5, -3, 200)
    assert target.tolist() == [*range(905, 305, -3), *[-1] * 56]
    assert count(kernel, "buffer_load") and not count(kernel, "global_|s_cbranch")


@pytest.mark.parametrize(
    ("size", "skipped", "is_small"),
    [
        (2**31 - 4096, 0, True),
        (2**31 - 4096, 2**28, True),
        (2**31 - 4096, 2**29 - 2048, False),
        (2**33, 0, False),
    ],
)
def test_both_ends_of_a_large_tensor(size, skipped, is_small):
    whole, target = untouched(size), np.zeros(256, np.float32)
    whole[0], whole[-1] = 7, 8
    kernel = launch("gfx942", copy, whole[skipped:], target, -skipped, whole.size - 1, 2)
    assert target[:3].tolist() == [7, 8, -1]
    assert bool(count(kernel, "buffer_load")) == is_small


@naiad.jit
def increment(x, first):
    i = (first + tl.program_id(0)) * 256 + tl.arange(0, 256)
    tl.store(x + i, tl.load(x + i) + 1)


@pytest.mark.parametrize("size", [2**32, 2**34])
def test_a_block_of_a_large_tensor_still_takes_buffer_instructions(size):
    whole = untouched(size)
    kernel = launch("gfx942", increment, whole, whole.size // 256 - 2, grid=(2,))
    assert whole[-513:].tolist() == [0] + [1] * 512
    assert count(kernel, "buffer_(load|store)") == 2


def test_a_kernel_compiled_for_a_small_tensor_is_not_run_on_a_large_one():
    whole, target = untouched(2**33), np.zeros(256, np.float32)
    whole[-1] = 8
    knobs.runtime.simulate = "gfx942"
    kernel = naiad.jit(copy.fn)
    compiled = kernel[(1,)](np.zeros(16, np.float32), target, 0, 3, 2)
    for run in (kernel, compiled):
        target[:] = 0
        run[(1,)](whole, target, 0, whole.size - 1, 2)
        assert target[1] == 8


@naiad.jit
def reach(base, distances, scaled: tl.constexpr):
    distance = tl.load(distances)
    tl.store(
        base + (distance * 64 if scaled else distance) + tl.arange(0, 64) * distance.to(tl.int32),
        1.0,
    )


@pytest.mark.parametrize("scaled", [False, True])
def test_a_loaded_distance_may_lead_to_another_tensor(scaled):
    kernel = launch("gfx942", reach, np.zeros(256, np.float32), np.int64([2]), scaled)
    assert bool(count(kernel, "buffer_store")) == scaled


def test_the_knobs_for_buffer_instructions():
    def kinds():
        kernel = launch(
            "gfx1201", copy, np.zeros(999, np.float32), np.zeros(256, np.float32), 5, 3, 9
        )
        return bool(count(kernel, "buffer_load")), bool(count(kernel, "buffer_store"))

    assert kinds() == (True, True)
    # Only the store's offsets have a known range.
    knobs.amd.buffer_ops_analyze_small_tensor_range = True
    assert kinds() == (False, True)
    knobs.amd.use_buffer_ops = False
    assert kinds() == (False, False)


@naiad.jit
def accumulate(x, old, SCOPE: tl.constexpr):
    i = tl.arange(0, 512)
    tl.store(old + i, tl.atomic_add(x + i, 2, i < 300, scope=SCOPE))


@pytest.mark.parametrize(
    ("arch", "dtype", "knob", "scope", "opcode"),
    [
        ("gfx90a", np.float32, True, "gpu", "buffer_atomic_add_f32"),
        ("gfx942", np.float64, True, "gpu", "buffer_atomic_add_f64"),
        ("gfx942", np.float32, False, "gpu", "global_atomic_add_f32"),
        ("gfx950", np.float16, True, "gpu", "global_atomic_pk_add_f16"),
        ("gfx1100", np.int64, True, "cta", "buffer_atomic_add_u64"),
        ("gfx1201", np.int32, True, "gpu", "buffer_atomic_add_u32 .*SCOPE_DEV"),
        ("gfx1201", np.int32, True, "sys", "global_atomic_add_u32 .*SCOPE_SYS"),
    ],
)
def test_atomics_and_their_knob(arch, dtype, knob, scope, opcode):
    knobs.amd.use_buffer_atomics = knob
    x, old = np.ones((2, 512), dtype)
    kernel = launch(arch, accumulate, x, old, scope)
    assert (x.tolist(), old.tolist()) == ([3] * 300 + [1] * 212, [1] * 300 + [0] * 212)
    assert count(kernel, opcode) == count(kernel, r"\w+_atomic") > 0
    assert count(kernel, "buffer_wbl2") <= 1


@naiad.jit
def hinted(x, LOAD: tl.constexpr, STORE: tl.constexpr):
    cells = x + tl.arange(0, 256)
    tl.store(cells, tl.load(cells, cache_modifier=LOAD) + 1, cache_modifier=STORE)


@pytest.mark.parametrize("buffers", [True, False])
@pytest.mark.parametrize(
    ("load", "store", "bits"), [(".cg", ".cs", "nt"), (".cv", ".wt", "sc0 sc1")]
)
def test_cache_modifiers(load, store, bits, buffers):
    knobs.amd.use_buffer_ops = buffers
    kernel = compile_for(hinted, constants={"LOAD": load, "STORE": store})
    assert count(kernel, rf"(buffer|global)_(load|store)_dword .* {bits}\b") == 2
