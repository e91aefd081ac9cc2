# mypy: ignore-errors
"""Products of small integers are exact in every type, so one misplaced element fails a test."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from calibrate_sim.products import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    attend,
    exact,
    integers,
    multiply,
)


@pytest.mark.parametrize("layout", [(True, False), (False, True)], ids=["along_k", "across_k"])
@pytest.mark.parametrize(
    ("a_type", "b_type", "out_type", "arch", "instruction"),
    [
        (F16, F16, F32, 80, "m16n8k16.row.col.f32.f16.f16.f32"),
        (F16, F16, F16, 80, "m16n8k16.row.col.f16.f16.f16.f16"),
        (BF16, BF16, F32, 80, "m16n8k16.row.col.f32.bf16.bf16.f32"),
        (F32, F32, F32, 80, "m16n8k8.row.col.f32.tf32.tf32.f32"),
        (np.int8, np.int8, np.int32, 80, "m16n8k32.row.col.satfinite.s32.s8.s8.s32"),
        (F64, F64, F64, 80, "m8n8k4.row.col.f64.f64.f64.f64"),
        (E4M3, E4M3, F32, 89, "m16n8k32.row.col.f32.e4m3.e4m3.f32"),
        (E5M2, E5M2, F32, 89, "m16n8k32.row.col.f32.e5m2.e5m2.f32"),
        (E4M3, E5M2, F32, 89, "m16n8k32.row.col.f32.e4m3.e5m2.f32"),
        (E5M2, E4M3, F32, 89, "m16n8k32.row.col.f32.e5m2.e4m3.f32"),
        (E4M3, E4M3, F16, 89, "m16n8k32.row.col.f16.e4m3.e4m3.f16"),
        (F16, F16, F32, 120, "m16n8k16.row.col.f32.f16.f16.f32"),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_each_mma(triton, random, a_type, b_type, out_type, arch, instruction, layout):
    a, b = integers(random, (48, 112), a_type), integers(random, (112, 80), b_type)
    c = multiply(triton, a, b, out_type, (32, 64, 32), *layout, arch=arch, uses=[instruction])
    assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize(
    ("blocks", "warps", "stages", "k"),
    [
        ((128, 128, 64), 4, 3, 256),
        ((128, 128, 32), 8, 4, 256),
        ((64, 64, 32), 4, 5, 32),
        ((64, 64, 32), 4, 3, 0),
        ((64, 32, 16), 2, 2, 80),
        ((16, 16, 16), 1, 3, 80),
    ],
)
def test_pipelines(triton, random, blocks, warps, stages, k):
    a, b = integers(random, (144, k), F16), integers(random, (k, 160), F16)
    uses = ["cp.async.wait_group", *(["ldmatrix"] if k else [])]
    c = multiply(triton, a, b, F32, blocks, num_warps=warps, num_stages=stages, uses=uses)
    assert_array_equal(c, exact(a, b))


def test_more_warps_than_tiles(triton, random):
    a, b = integers(random, (2, 32, 32), F16)
    c = multiply(triton, a, b, F32, (16, 16, 16), num_warps=8, uses=["mma.sync"])
    assert_array_equal(c, exact(a, b))


def test_result_through_stmatrix(triton, random):
    a, b = integers(random, (2, 64, 64), F16)
    c = multiply(triton, a, b, F16, (32, 32, 32), arch=120, uses=["stmatrix"])
    assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize("dtype", [F16, F32])
def test_sizes_that_nothing_divides(triton, random, dtype):
    a, b = integers(random, (37, 45), dtype), integers(random, (45, 51), dtype)
    assert_array_equal(multiply(triton, a, b, F32, (32, 32, 16)), exact(a, b))


@pytest.mark.parametrize(("precision", "opcode"), [("ieee", "fma.rn.f32"), ("tf32x3", "tf32")])
def test_full_precision(triton, random, precision, opcode):
    a, b = random.standard_normal((2, 64, 64), F32)
    c = multiply(triton, a, b, F32, (32, 32, 16), precision=precision, uses=[opcode])
    assert_allclose(c, exact(a, b), rtol=0, atol=2e-5)


def test_tf32_ignores_the_low_bits(triton, random):
    a, b = random.standard_normal((2, 32, 32), F32)
    c = multiply(triton, a, b, F32, (32, 32, 32), precision="tf32")
    kept = [(each.view(np.uint32) >> 13 << 13).view(F32) for each in (a, b)]
    assert_allclose(c, exact(*kept), rtol=0, atol=1e-5)


def test_persistent_split_matmul(triton, random):
    a, b = integers(random, (2, 128, 128), F16)
    c = np.zeros((128, 128), F32)
    triton.run(
        "dots.persistent_split_matmul", 5, a, b, c, 128, SPLITS=2, BLOCK=32, uses=["cp.async"]
    )
    assert_array_equal(c, exact(a, b))


def test_batched(triton, random):
    a, b = integers(random, (2, 4, 32, 32), F16)
    c = np.zeros(a.shape, F32)
    triton.run("dots.batched", 1, a, b, c, BATCH=4, SIZE=32, uses=["mma.sync"])
    assert_array_equal(c, exact(a, b))


def test_dequantised(triton, random):
    a, scales = integers(random, (64, 192), F16), integers(random, 64, F16)
    weights, c = random.integers(0, 16, (192, 64), np.uint8), np.zeros((64, 64), F32)
    packed = weights[:, ::2] | weights[:, 1::2] << 4
    triton.run("dots.dequantised", 1, a, packed, scales, c, 192, SIZE=64, uses=["mma.sync"])
    assert_array_equal(c, exact(a, (weights - 8.0) * scales))


@pytest.mark.parametrize(
    ("dtype", "blocks", "head", "warps", "arch"),
    [(F16, (128, 64), 64, 4, 80), (BF16, (64, 32), 32, 8, 80), (F16, (32, 32), 32, 2, 120)],
)
def test_attention(triton, random, dtype, blocks, head, warps, arch):
    q, k, v = (random.standard_normal((3, 256, head)) / 2).astype(dtype)
    out, log_sums = np.zeros((256, head), F32), np.zeros(256, F32)
    constants = {"BM": blocks[0], "BN": blocks[1], "D": head, "num_warps": warps, "arch": arch}
    triton.run("dots.attention", 256 // blocks[0], q, k, v, out, log_sums, 256, **constants)
    _, expected, expected_sums = attend(q, k, v)
    assert_allclose(out, expected, rtol=0, atol=float(ml_dtypes.finfo(dtype).eps))
    assert_allclose(log_sums, expected_sums, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("block", "warps", "arch"), [(64, 4, 80), (32, 8, 89), (32, 4, 120)])
def test_attention_backward(triton, random, block, warps, arch):
    q, k, v, d_out = (random.standard_normal((4, 192, 64)) / 2).astype(F16)
    odds, out, log_sums = attend(q, k, v)
    deltas = (out * d_out).sum(1)
    d_q, d_k, d_v = np.zeros((3, 192, 64), F32)
    arguments = q, k, v, d_out, log_sums.astype(F32), deltas.astype(F32), d_q, d_k, d_v, 192
    options = {"num_warps": warps, "arch": arch}
    triton.run("dots.attention_backward", 192 // block, *arguments, BLOCK=block, D=64, **options)
    d_scores = odds * (exact(d_out, v.T) - deltas[:, None])
    assert_allclose(d_v, exact(odds.T, d_out), rtol=0, atol=2e-3)
    assert_allclose(d_k, exact(d_scores.T, q), rtol=0, atol=2e-3)
    assert_allclose(d_q, exact(d_scores, k), rtol=0, atol=2e-3)
