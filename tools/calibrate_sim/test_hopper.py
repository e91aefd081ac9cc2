# mypy: ignore-errors
"""Triton's sm_90 code: `wgmma`, TMA, mbarriers and warp specialisation."""

import math
import re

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

I8, I32 = np.int8, np.int32
ORDERS = {"nn": (True, True), "nt": (True, False), "tn": (False, True), "tt": (False, False)}


def name(value):
    return getattr(value, "__name__", None)


@pytest.mark.parametrize("order", ["nt", "tn"])
@pytest.mark.parametrize(
    ("a_type", "b_type", "out_type", "instruction"),
    [
        (F16, F16, F32, "k16.f32.f16.f16"),
        (F16, F16, F16, "k16.f16.f16.f16"),
        (BF16, BF16, F32, "k16.f32.bf16.bf16"),
        (F32, F32, F32, "k8.f32.tf32.tf32"),
        (I8, I8, I32, "k32.s32.s8.s8"),
        (E4M3, E4M3, F32, "k32.f32.e4m3.e4m3"),
        (E5M2, E5M2, F32, "k32.f32.e5m2.e5m2"),
        (E4M3, E5M2, F32, "k32.f32.e4m3.e5m2"),
        (E5M2, E4M3, F16, "k32.f16.e5m2.e4m3"),
    ],
    ids=name,
)
def test_each_wgmma(triton, random, a_type, b_type, out_type, instruction, order):
    a, b = integers(random, (80, 176), a_type), integers(random, (176, 80), b_type)
    c = multiply(triton, a, b, out_type, (64, 64, 64), *ORDERS[order], arch=90, uses=[instruction])
    assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("blocks", "warps"),
    [((64, 16, 16), 4), ((64, 32, 32), 4), ((128, 128, 128), 8), ((128, 256, 64), 8)],
    ids=["swizzle32", "swizzle64", "two_swizzles_wide", "widest"],
)
def test_each_swizzle_and_transpose(triton, random, blocks, warps, order):
    a, b = integers(random, (144, 208), F16), integers(random, (208, 272), F16)
    options = {"arch": 90, "num_warps": warps, "uses": ["wgmma.mma_async"]}
    assert_array_equal(multiply(triton, a, b, F32, blocks, *ORDERS[order], **options), exact(a, b))


@pytest.mark.parametrize(("stages", "k"), [(1, 96), (2, 96), (3, 0), (4, 32), (5, 256)])
def test_wgmma_pipelines(triton, random, stages, k):
    a, b = integers(random, (64, k), F16), integers(random, (k, 64), F16)
    c = multiply(triton, a, b, F32, (64, 64, 32), arch=90, num_stages=stages)
    assert_array_equal(c, exact(a, b))


@pytest.mark.parametrize(
    ("dtype", "out_type"), [(F16, F32), (BF16, F32), (F32, F32), (E4M3, F32), (I8, I32)], ids=name
)
def test_a_in_registers(triton, random, dtype, out_type):
    a, b = integers(random, (2, 64, 192), dtype)
    c = np.zeros((64, 64), out_type)
    report = triton.run("dots.computed_left", 1, a, b, c, 192, N=64, BK=64, arch=90)
    assert any(re.match(r"wgmma\.mma_async.*}, {", each.text) for each in report.by_instruction)
    assert_array_equal(c, -exact(a, b.T))


@pytest.mark.parametrize(("blocks", "head", "warps"), [((128, 64), 64, 8), ((64, 64), 128, 4)])
def test_attention_by_pointers(triton, random, blocks, head, warps):
    q, k, v = (random.standard_normal((3, 256, head)) / 2).astype(F16)
    out, log_sums = np.zeros((256, head), F32), np.zeros(256, F32)
    constants = {"BM": blocks[0], "BN": blocks[1], "D": head, "num_warps": warps, "arch": 90}
    arguments = q, k, v, out, log_sums, 256
    triton.run("dots.attention", 256 // blocks[0], *arguments, **constants, uses=["wgmma"])
    assert_allclose(out, attend(q, k, v)[1], rtol=0, atol=float(np.finfo(F16).eps))


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("dtype", "out_type", "blocks"),
    [
        (F16, F16, (128, 128, 64)),
        (F16, F32, (64, 32, 32)),
        (BF16, F32, (64, 16, 16)),
        (F32, F32, (64, 64, 32)),
        (E4M3, F16, (64, 64, 128)),
        (I8, I32, (64, 64, 64)),
    ],
    ids=name,
)
def test_matmul_by_host_descriptors(triton, random, dtype, out_type, blocks, order):
    (bm, bn, bk), (a_rows, b_rows) = blocks, ORDERS[order]
    a, b = integers(random, (144, 400), dtype), integers(random, (400, 80), dtype)
    c = np.full((144, 80), 77, out_type)
    left = triton.descriptor(*((a, (bm, bk)) if a_rows else (a.T.copy(), (bk, bm))))
    right = triton.descriptor(*((b, (bk, bn)) if b_rows else (b.T.copy(), (bn, bk))))
    arguments = left, right, triton.descriptor(c, (bm, bn)), 400
    constants = {"A_ROWS": a_rows, "B_ROWS": b_rows, "ROLES": False, "arch": 90}
    uses = ["cp.async.bulk.tensor", "wgmma"]
    triton.run(
        "descriptors.matmul", (-(-144 // bm), -(-80 // bn)), *arguments, **constants, uses=uses
    )
    assert_array_equal(c, exact(a, b))


def roles(used):
    return {"ROLES": used, "uses": ["tensormap.replace", *["setmaxnreg"] * used], "arch": 90}


@pytest.mark.parametrize("specialised", [False, True])
@pytest.mark.parametrize(("stages", "k"), [(2, 64), (3, 464)])
def test_matmul_that_makes_descriptors(triton, random, stages, k, specialised):
    a, b = integers(random, (144, k), F16), integers(random, (272, k), F16)
    c = np.zeros((144, 272), F16)
    options = {"BN": 256, "num_stages": stages, **roles(specialised)}
    triton.run("descriptors.matmul_by_pointers", (2, 2), a, b, c, 144, 272, k, **options)
    assert_array_equal(c, exact(a, b.T))


@pytest.mark.parametrize(("flatten", "specialised"), [(False, False), (True, False), (False, True)])
def test_persistent_matmul(triton, random, flatten, specialised):
    a, b = integers(random, (272, 208), F16), integers(random, (144, 208), F16)
    c = np.zeros((272, 144), F16)
    options = {"FLATTEN": flatten, **roles(specialised)}
    triton.run("descriptors.persistent_matmul", 2, a, b, c, 272, 144, 208, **options)
    assert_array_equal(c, exact(a, b.T))


@pytest.mark.parametrize("specialised", [False, True])
@pytest.mark.parametrize("head", [64, 128])
def test_attention_by_descriptors(triton, random, head, specialised):
    q, k, v = (random.standard_normal((3, 256, head)) / 2).astype(F16)
    out = np.zeros((256, head), F16)
    triton.run("descriptors.attention", 2, q, k, v, out, 256, D=head, **roles(specialised))
    odds = np.exp2(exact(q, k.T))
    assert_allclose(out, exact(odds / odds.sum(1)[:, None], v), rtol=0, atol=np.finfo(F16).eps)


BOXES = [
    (F32, (64,)),
    (I8, (8, 32)),
    (F32, (16, 8)),
    (F16, (8, 32)),
    (F64, (16, 32)),
    (F32, (4, 8, 32)),
    (np.uint16, (2, 2, 8, 16)),
    (I32, (2, 2, 2, 8, 16)),
]


def box_in_tensor(random, dtype, block, first, last, whole_chunks=False):
    """A tensor with padded rows that the box overhangs, and the index of their common part in each."""
    corner = [first] * (len(block) - 1) + [last]
    shape = [size + start - 1 if start >= 0 else size for size, start in zip(block, corner)]
    if whole_chunks:
        shape[-1] -= shape[-1] % (16 // np.dtype(dtype).itemsize)
    rows = random.integers(1, 100, [*shape[:-1], shape[-1] + 32 - shape[-1] % 16]).astype(dtype)
    in_tensor = tuple(
        slice(max(at, 0), min(at + size, end)) for at, size, end in zip(corner, block, shape)
    )
    in_box = tuple(slice(part.start - at, part.stop - at) for part, at in zip(in_tensor, corner))
    return rows, rows[..., : shape[-1]], in_tensor, in_box


@pytest.mark.parametrize("first", [-1, 2])
@pytest.mark.parametrize(("dtype", "block"), BOXES, ids=name)
def test_load_of_each_rank(triton, random, dtype, block, first):
    last = 16 * first if block[-1] > 16 else 16
    _, tensor, in_tensor, in_box = box_in_tensor(random, dtype, block, first, last)
    nan_fill = first < 0 and np.dtype(dtype).kind == "f"
    out, expected = np.ones(block, dtype), np.full(block, np.nan if nan_fill else 0, dtype)
    expected[in_box] = tensor[in_tensor]
    arguments = triton.descriptor(tensor, block, nan_fill), out, first, last
    options = {"COUNT": math.prod(block), "arch": 90, "uses": [f"tensor.{len(block)}d"]}
    triton.run("descriptors.load_box", 1, *arguments, **options)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(("dtype", "block"), BOXES, ids=name)
def test_store_of_each_rank(triton, random, dtype, block):
    rows, tensor, in_tensor, in_box = box_in_tensor(random, dtype, block, 2, 16, whole_chunks=True)
    values, expected = random.integers(1, 100, block).astype(dtype), rows.copy()
    expected[in_tensor] = values[in_box]
    options = {"COUNT": math.prod(block), "arch": 90, "uses": [f"tensor.{len(block)}d"]}
    triton.run(
        "descriptors.store_box", 1, triton.descriptor(tensor, block), values, 2, 16, **options
    )
    assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    ("kind", "combine", "dtype"),
    [
        *[("add", np.add, dtype) for dtype in (F16, BF16, F32, I32, np.uint32, np.uint64)],
        *[("min", np.minimum, dtype) for dtype in (F16, I32, np.uint32, np.int64)],
        *[("max", np.maximum, dtype) for dtype in (BF16, I32, np.uint64)],
        ("and", np.bitwise_and, I32),
        ("or", np.bitwise_or, np.uint32),
        ("xor", np.bitwise_xor, np.int64),
    ],
    ids=name,
)
def test_each_reduction(triton, random, kind, combine, dtype):
    target, values = (
        random.integers(-9, 9, shape).astype(dtype) for shape in [(12, 24), (3, 16, 32)]
    )
    expected = combine(target, combine.reduce(values[:, :12, :24], dtype=dtype))
    options = {"KIND": kind, "arch": 90, "uses": ["cp.reduce.async.bulk"]}
    triton.run("descriptors.reduce_boxes", 3, target, values, 12, 24, **options)
    assert_array_equal(target, expected)


def test_descriptors_remade_in_a_loop(triton, random):
    sources, targets = random.standard_normal((2, 5, 32, 32), F32)
    heights = np.array([32, 7, 1, 20, 31], I32)
    triton.run(
        "descriptors.copy_each", 1, sources, targets, heights, 5, arch=90, uses=["tensormap"]
    )
    inside = np.arange(32)[:, None] < heights[:, None, None]
    assert_array_equal(targets, np.where(inside, sources, np.nan))
