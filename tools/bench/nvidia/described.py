"""Matmul and attention through tensor descriptors, as they are written for an H100."""

# In a kernel a `constexpr` is its value, which mypy cannot know.
# mypy: ignore-errors

import math

import numpy as np

import naiad
import naiad.language as tl


@naiad.jit
def matmul_kernel(
    a, b, c, M, N, K,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, FLAT: tl.constexpr, ROLES: tl.constexpr,
):  # fmt: skip
    left = tl.make_tensor_descriptor(a, [M, K], [K, 1], [BM, BK])
    right = tl.make_tensor_descriptor(b, [N, K], [K, 1], [BN, BK])
    out = tl.make_tensor_descriptor(c, [M, N], [N, 1], [BM, BN])
    across = tl.cdiv(N, BN)
    blocks, programs = tl.cdiv(M, BM) * across, tl.num_programs(0)
    for block in tl.range(tl.program_id(0), blocks, programs, flatten=FLAT, warp_specialize=ROLES):
        row, column = block // across * BM, block % across * BN
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            total = tl.dot(left.load([row, step * BK]), right.load([column, step * BK]).T, total)
        out.store([row, column], total.to(tl.float16))


@naiad.jit
def attention_kernel(
    q, k, v, out, rows, length, scale,
    HEAD: tl.constexpr, BQ: tl.constexpr, BK: tl.constexpr, ROLES: tl.constexpr,
):  # fmt: skip
    all_queries = tl.make_tensor_descriptor(q, [rows, HEAD], [HEAD, 1], [BQ, HEAD])
    keys = tl.make_tensor_descriptor(k, [rows, HEAD], [HEAD, 1], [BK, HEAD])
    values = tl.make_tensor_descriptor(v, [rows, HEAD], [HEAD, 1], [BK, HEAD])
    results = tl.make_tensor_descriptor(out, [rows, HEAD], [HEAD, 1], [BQ, HEAD])
    top = tl.program_id(1) * length
    first = top + tl.program_id(0) * BQ
    queries = all_queries.load([first, 0])
    peak, mass = tl.full((BQ,), -float("inf"), tl.float32), tl.zeros((BQ,), tl.float32)
    mixture = tl.zeros((BQ, HEAD), tl.float32)
    for start in tl.range(0, length, BK, warp_specialize=ROLES):
        scores = tl.dot(queries, keys.load([top + start, 0]).T)
        new_peak = tl.maximum(peak, tl.max(scores, 1) * scale)
        weights, decay = tl.exp2(scores * scale - new_peak[:, None]), tl.exp2(peak - new_peak)
        peak, mass = new_peak, mass * decay + tl.sum(weights, 1)
        mixture *= decay[:, None]
        mixture = tl.dot(weights.to(tl.float16), values.load([top + start, 0]), mixture)
    results.store([first, 0], (mixture / mass[:, None]).to(tl.float16))


def _empty(like, shape):
    return np.empty(shape, like.dtype) if isinstance(like, np.ndarray) else like.new_empty(shape)


def matmul(a, b, block_n=128, flat=False, roles=False, num_warps=4):
    """`a @ b.T`, by two programs."""
    (m, k), n = a.shape, b.shape[0]
    c, blocks = _empty(a, (m, n)), {"BM": 128, "BN": block_n, "BK": 64}
    matmul_kernel[2,](a, b, c, m, n, k, **blocks, FLAT=flat, ROLES=roles, num_warps=num_warps)
    return c


def attention(q, k, v, block_k=64, roles=False, **options):
    """Without a mask, for a length that 128 divides."""
    batches, heads, length, head_size = q.shape
    out, scale = _empty(q, q.shape), math.log2(math.e) / math.sqrt(head_size)
    constants = {"HEAD": head_size, "BQ": 128, "BK": block_k, "ROLES": roles}
    grid, rows = (length // 128, batches * heads), batches * heads * length
    attention_kernel[grid](q, k, v, out, rows, length, scale, **constants, **options)
    return out
