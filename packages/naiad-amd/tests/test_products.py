"""Each matrix instruction, and the options and knobs that shape a loop of them."""

import ml_dtypes
import numpy as np
import pytest

import naiad
import naiad.language as tl
from naiad import knobs

from .kernels import count, instructions, launch, multiply

F16, BF16, F32, I8 = ((t, t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.int8))
FNUZ = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz
OCP = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2

INSTRUCTIONS = [
    ("gfx90a", F16, 16, "v_mfma_f32_32x32x8f16", "v_mfma_f32_16x16x16f16"),
    ("gfx90a", I8, 32, "v_mfma_i32_32x32x8i8", "v_mfma_i32_16x16x16i8"),
    ("gfx90a", (np.float64,) * 2, 8, None, "v_mfma_f64_16x16x4f64"),
    ("gfx942", BF16, 32, "v_mfma_f32_32x32x8_bf16", "v_mfma_f32_16x16x16_bf16"),
    ("gfx942", F32, 8, "v_mfma_f32_32x32x2_f32", "v_mfma_f32_16x16x4_f32"),
    ("gfx942", I8, 32, "v_mfma_i32_32x32x16_i8", "v_mfma_i32_16x16x32_i8"),
    ("gfx942", FNUZ, 32, "v_mfma_f32_32x32x16_bf8_fp8", "v_mfma_f32_16x16x32_bf8_fp8"),
    ("gfx950", F16, 32, "v_mfma_f32_32x32x16_f16", "v_mfma_f32_16x16x32_f16"),
    ("gfx950", BF16, 32, "v_mfma_f32_32x32x16_bf16", "v_mfma_f32_16x16x32_bf16"),
    ("gfx950", I8, 64, "v_mfma_i32_32x32x32_i8", "v_mfma_i32_16x16x64_i8"),
    ("gfx950", OCP, 128, "v_mfma_f32_32x32x64_f8f6f4", "v_mfma_f32_16x16x128_f8f6f4"),
    ("gfx950", OCP[::-1], 32, "v_mfma_f32_32x32x16_fp8_bf8", None),
    ("gfx1100", F16, 32, None, "v_wmma_f32_16x16x16_f16"),
    ("gfx1100", BF16, 16, None, "v_wmma_f32_16x16x16_bf16"),
    ("gfx1100", I8, 32, None, "v_wmma_i32_16x16x16_iu8"),
    ("gfx1100", OCP, 32, None, "v_wmma_f32_16x16x16_f16"),
    ("gfx1201", BF16, 32, None, "v_wmma_f32_16x16x16_bf16"),
    ("gfx1201", (np.uint8,) * 2, 32, None, "v_wmma_i32_16x16x16_iu8"),
    ("gfx1201", OCP, 32, None, "v_wmma_f32_16x16x16_bf8_fp8"),
]


@pytest.mark.parametrize(
    ("arch", "dtypes", "step", "size", "opcode"),
    [
        pytest.param(arch, dtypes, step, size, opcode, id=f"{arch}-{opcode}")
        for arch, dtypes, step, *opcodes in INSTRUCTIONS
        for size, opcode in zip((32, 16), opcodes, strict=True)
        if opcode
    ],
)
def test_each_matrix_instruction(arch, dtypes, step, size, opcode):
    kernel = multiply(arch, (32, 64, step), dtypes, matrix_instr_nonkdim=size, num_warps=2)
    assert count(kernel, f"{opcode} ") == count(kernel, "v_(mfma|wmma)") > 0


@pytest.mark.parametrize(
    ("arch", "precision", "opcode"),
    [
        ("gfx942", "tf32", "v_mfma_f32_16x16x8_xf32"),
        ("gfx950", "tf32x3", "v_mfma_f32_16x16x4_f32"),
        ("gfx1100", "bf16x3", "v_wmma_f32_16x16x16_bf16"),
    ],
)
def test_fp32_takes_the_best_instruction_that_its_precision_allows(arch, precision, opcode):
    assert count(multiply(arch, (16, 16, 16), F32, precision), opcode)


def test_kpack_sets_the_width_of_the_reads():
    narrow, wide = (multiply("gfx942", kpack=kpack) for kpack in (1, 2))
    assert count(wide, "ds_read_b128") >= 8 > count(narrow, "ds_read_b128")
    assert narrow.asm["llir"].count("load <2 x i32>, ptr addrspace(3)") >= 16


def main_loop(kernel):
    """The instructions from the label of the loop to its first branch."""
    text = kernel.asm["amdgcn"].partition("Inner Loop Header")[2].partition("s_cbranch")[0]
    return [
        line
        for line in map(str.strip, text.splitlines())
        if line in map(str.strip, instructions(kernel))
    ]


@pytest.mark.parametrize("arch", ["gfx942", "gfx1100"])
def test_a_trip_loads_before_its_products_and_waits_after_most(arch):
    kernel = multiply(arch, (128, 64, 64))
    trip = main_loop(kernel)
    loads = [k for k, line in enumerate(trip) if line.startswith("buffer_load")]
    products = [k for k, line in enumerate(trip) if line.startswith(("v_mfma", "v_wmma"))]
    wait = next(k for k, line in enumerate(trip) if k > loads[0] and "vmcnt" in line)
    assert loads[-1] < products[0] and products[len(products) // 2] < wait
    assert kernel.counts.bank_conflicts == 0


@pytest.mark.parametrize(("stages", "barriers"), [(1, 2), (2, 2), (3, 1), (4, 1)])
def test_stages(stages, barriers):
    kernel = multiply("gfx90a", (64, 64, 32), num_stages=stages)
    assert (
        kernel.asm["ttgir"].partition(" for ")[2].partition("yield")[0].count("barrier") == barriers
    )


def test_the_knob_for_transposing_in_threads():
    transposed = multiply("gfx942")
    knobs.amd.use_in_thread_transpose = False
    plain = multiply("gfx942")
    assert count(transposed, "v_perm_b32") and not count(transposed, "ds_(read_u16|write_b16)")
    assert count(plain, "ds_(read_u16|write_b16)")
    assert count(multiply("gfx950"), "ds_read_b64_tr_b16")
    knobs.amd.use_in_thread_transpose = True
    assert not count(multiply("gfx950"), "ds_read_b64_tr_b16")


@pytest.mark.parametrize(
    ("arch", "knob", "buffers", "opcode"),
    [
        ("gfx950", None, True, r"buffer_load_dwordx4 .* lds"),
        ("gfx950", None, False, "global_load_lds_dwordx4"),
        ("gfx950", False, True, None),
        ("gfx942", None, True, None),
        ("gfx942", True, True, r"buffer_load_dword .* lds"),
        ("gfx90a", True, False, r"global_load_dword .* lds"),
        ("gfx1201", True, True, None),
    ],
)
def test_the_knob_for_copying_straight_into_lds(arch, knob, buffers, opcode):
    knobs.amd.use_async_copy, knobs.amd.use_buffer_ops = knob, buffers
    kernel = multiply(arch)
    assert count(kernel, opcode or ".*lds") == count(kernel, ".*lds")
    assert bool(count(kernel, ".*lds")) == bool(opcode)
    if opcode and buffers:
        trip = main_loop(kernel)
        last_copy = max(k for k, line in enumerate(trip) if "lds" in line)
        assert any("v_mfma" in line for line in trip[last_copy:])
        assert not any("vmcnt" in line for line in trip[last_copy:])
        assert arch != "gfx950" or kernel.counts.bank_conflicts == 0


@pytest.mark.parametrize(
    ("knob", "warps", "stages", "lags", "has_priority"),
    [
        (None, 8, 2, 2, True),
        (True, 8, 3, 2, True),
        (False, 8, 2, 0, False),
        (None, 4, 2, 0, False),
        (True, 4, 2, 0, True),
    ],
)
def test_the_knob_for_ping_pong(knob, warps, stages, lags, has_priority):
    knobs.amd.use_block_pingpong = knob
    kernel = multiply("gfx942", (128, 64, 32), num_warps=warps, num_stages=stages)
    assert kernel.asm["ttgir"].count("gpu.lag") == lags
    assert bool(count(kernel, "s_setprio 1")) == has_priority


def test_ping_pong_cuts_large_operands_into_quarters():
    kernel = multiply("gfx942", (256, 256, 64), num_warps=8)
    assert (count(kernel, "s_setprio 1"), kernel.metadata.n_spills) == (4, 0)
    assert sum(line.startswith("ds_read") for line in main_loop(kernel)) == 24


@naiad.jit
def both_ways(q, k, out, blocks):
    rows, keys, features = tl.arange(0, 128)[:, None], tl.arange(0, 32)[:, None], tl.arange(0, 64)
    queries = tl.load(q + rows * 64 + features)
    total = tl.zeros((128, 64), tl.float32)
    for block in range(blocks):
        tile = tl.load(k + (block * 32 + keys) * 64 + features)
        total = tl.dot(tl.dot(queries, tile.T).to(tl.float16), tile, total)
    tl.store(out + rows * 64 + features, total)


@pytest.mark.parametrize("arch", ["gfx942", "gfx950", "gfx1100", "gfx1201"])
def test_a_chain_of_dots_reads_one_tile_both_ways_in_vectors(arch):
    q, k = (np.random.default_rng(0).integers(-2, 3, (rows, 64)) for rows in (128, 96))
    out = np.zeros((128, 64), np.float32)
    kernel = launch(arch, both_ways, q.astype(np.float16), k.astype(np.float16), out, 3)
    np.testing.assert_array_equal(out, q @ k.T @ k)
    assert not count(kernel, r"ds_\w+_[ub]16(_d16\w*)? (?<!tr_b16 )")
    assert kernel.asm["ttgir"].partition(" for ")[2].partition("yield")[0].count("barrier") <= 2


@naiad.jit
def nested(a, scales, out, rounds, steps):
    i = tl.arange(0, 32)
    cells = i[:, None] * 32 + i
    total = tl.zeros((32, 32), tl.float32)
    for outer in tl.range(rounds, num_stages=2):
        scale = tl.load(scales + outer * 1024 + cells)
        for inner in range(steps):
            tile = tl.load(a + (outer + inner) * 1024 + cells)
            total = tl.dot(tile, tile, total)
        total += scale
    tl.store(out + cells, total)


def test_a_pipeline_inside_another():
    a, scales = np.random.default_rng(0).integers(-2, 3, (2, 5, 32, 32))
    out = np.zeros((32, 32), np.float32)
    kernel = launch("gfx942", nested, a.astype(np.float16), scales.astype(np.float32), out, 3, 2)
    squares = sum(a[outer + inner] @ a[outer + inner] for outer in range(3) for inner in range(2))
    np.testing.assert_array_equal(out, squares + scales[:3].sum(0))
    assert kernel.asm["ttgir"].count("ring.release") == 2
