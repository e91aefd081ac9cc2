"""Flash attention: softmax(Q @ K.T / sqrt(d)) @ V without ever holding the matrix of scores.

A program owns a block of queries and meets the keys one block at a time. For each query it keeps
the highest score so far, the sum of the weights, and the weighted sum of values. Weights are taken
relative to the highest score, so when that rises, both sums are scaled down to match. The method
is that of Dao et al., "FlashAttention" (2022).

In causal attention a query sees only the keys up to its own position. Blocks beyond the diagonal
are skipped, and only those on the diagonal need a mask.
"""

import math

import numpy as np
from support import empty, report, require_contiguous_rows, strides

import naiad
import naiad.language as tl


@naiad.jit
def absorb(scores, values, peak, mass, mixture):
    """Fold the scores and values of one block of keys into the running sums."""
    new_peak = tl.maximum(peak, tl.max(scores, axis=1))
    weights = tl.exp2(scores - new_peak[:, None])
    decay = tl.exp2(peak - new_peak)
    mass = mass * decay + tl.sum(weights, axis=1)
    mixture = tl.dot(weights.to(values.dtype), values, mixture * decay[:, None])
    return new_peak, mass, mixture


@naiad.jit
def attention_kernel(
    q, k, v, out, log_mass, heads, length, scale,
    q_stride_batch, q_stride_head, q_pitch,
    k_stride_batch, k_stride_head, k_pitch,
    v_stride_batch, v_stride_head, v_pitch,
    HEAD: tl.constexpr, BLOCK_Q: tl.constexpr, BLOCK_K: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    tl.static_assert(BLOCK_Q % BLOCK_K == 0)
    first = tl.program_id(0) * BLOCK_Q
    batch, head = tl.program_id(1) // heads, tl.program_id(1) % heads
    q += batch * q_stride_batch + head * q_stride_head
    k += batch * k_stride_batch + head * k_stride_head
    v += batch * v_stride_batch + head * v_stride_head
    out += tl.program_id(1) * length * HEAD

    rows = first + tl.arange(0, BLOCK_Q)
    lanes = tl.arange(0, BLOCK_K)
    features = tl.arange(0, HEAD)
    exists = rows[:, None] < length
    queries = tl.load(q + rows[:, None] * q_pitch + features[None, :], mask=exists, other=0.0)
    k_block = k + lanes[:, None] * k_pitch + features[None, :]
    v_block = v + lanes[:, None] * v_pitch + features[None, :]

    peak = tl.full((BLOCK_Q,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((BLOCK_Q,), dtype=tl.float32)
    mixture = tl.zeros((BLOCK_Q, HEAD), dtype=tl.float32)

    # Every query of this program sees all keys before `edge`, and none from `end` on.
    edge = first if CAUSAL else length // BLOCK_K * BLOCK_K
    end = tl.minimum(first + BLOCK_Q, length) if CAUSAL else length

    for _ in range(0, edge, BLOCK_K):
        scores = tl.dot(queries, tl.trans(tl.load(k_block))) * scale
        peak, mass, mixture = absorb(scores, tl.load(v_block), peak, mass, mixture)
        k_block += BLOCK_K * k_pitch
        v_block += BLOCK_K * v_pitch

    for start in range(edge, end, BLOCK_K):
        positions = start + lanes
        keys = tl.load(k_block, mask=positions[:, None] < length, other=0.0)
        values = tl.load(v_block, mask=positions[:, None] < length, other=0.0)
        visible = positions[None, :] <= rows[:, None] if CAUSAL else positions[None, :] < length
        scores = tl.where(visible, tl.dot(queries, tl.trans(keys)) * scale, -float("inf"))
        peak, mass, mixture = absorb(scores, values, peak, mass, mixture)
        k_block += BLOCK_K * k_pitch
        v_block += BLOCK_K * v_pitch

    tl.store(out + rows[:, None] * HEAD + features[None, :], mixture / mass[:, None], mask=exists)
    if log_mass is not None:
        tl.store(log_mass + tl.program_id(1) * length + rows, peak + tl.log2(mass), rows < length)


def attention(q, k, v, causal=True, block_q=128, block_k=64, log_mass=None, **options):
    """Attend over arrays of shape (batch, heads, length, head size).

    `log_mass`, of shape (batch, heads, length), receives what the backward pass needs.
    """
    if not q.shape == k.shape == v.shape:
        raise ValueError(f"q, k and v need one shape, got {q.shape}, {k.shape} and {v.shape}")
    require_contiguous_rows(q, k, v)
    batches, heads, length, head_size = q.shape
    out = empty(q)
    scale = math.log2(math.e) / math.sqrt(head_size)  # The kernel uses exp2, which is cheaper.
    layout = *strides(q)[:3], *strides(k)[:3], *strides(v)[:3]
    constants = {"HEAD": head_size, "BLOCK_Q": block_q, "BLOCK_K": block_k, "CAUSAL": causal}
    grid = naiad.cdiv(length, block_q), batches * heads
    arguments = q, k, v, out, log_mass, heads, length, scale, *layout
    attention_kernel[grid](*arguments, **constants, **options)
    return out


def numpy_attention(q, k, v, causal=True):
    length, head_size = q.shape[-2:]
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(head_size)
    if causal:
        scores = np.where(np.tri(length, dtype=bool), scores, -math.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights @ v / weights.sum(axis=-1, keepdims=True)


def main():
    qkv = np.random.default_rng(0).standard_normal((3, 2, 2, 1000, 64), dtype=np.float32)
    for causal in (True, False):
        exact = numpy_attention(*qkv.astype(np.float64), causal)
        np.testing.assert_allclose(attention(*qkv, causal), exact, rtol=1e-4, atol=1e-5)
    print("Attention agrees with NumPy's, with and without the causal mask.")
    title = "causal attention, 4 heads of 1000 x 64"
    report(title, lambda: attention(*qkv), lambda: numpy_attention(*qkv))


if __name__ == "__main__":
    main()
