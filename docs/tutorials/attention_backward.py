"""The backward pass of flash attention: recomputing instead of storing.

The forward pass keeps one number for each query, the logarithm of its sum of weights, from which
any block of the weights P can be made again. Given the gradient dO, and with S the scores:

    dV = P.T @ dO
    dS = P * (dO @ V.T - delta)      delta = sum(dO * O) along each row
    dQ = dS @ K / sqrt(d),  dK = dS.T @ Q / sqrt(d)

dQ sums over keys, and dK and dV sum over queries. So one kernel owns blocks of queries and another
owns blocks of keys, and neither needs atomics. The second works on the transpose of P throughout.
"""

import math

import numpy as np
from flash_attention import attention
from support import empty, report, strides

import naiad
import naiad.language as tl


@naiad.jit
def block_of(matrix, rows, HEAD: tl.constexpr):
    return matrix + rows[:, None] * HEAD + tl.arange(0, HEAD)[None, :]


@naiad.jit
def load_rows(matrix, rows, length, HEAD: tl.constexpr):
    return tl.load(block_of(matrix, rows, HEAD), mask=rows[:, None] < length, other=0.0)


@naiad.jit
def query_gradient_kernel(
    q, k, v, out, d_out, log_mass, deltas, dq, length, scale,
    HEAD: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    top, first = tl.program_id(1) * length, tl.program_id(0) * BLOCK
    base, rows = top * HEAD, first + tl.arange(0, BLOCK)
    queries = load_rows(q + base, rows, length, HEAD)
    upstream = load_rows(d_out + base, rows, length, HEAD)
    logs = tl.load(log_mass + top + rows, mask=rows < length, other=0.0)
    delta = tl.sum(upstream.to(tl.float32) * load_rows(out + base, rows, length, HEAD), axis=1)
    tl.store(deltas + top + rows, delta, mask=rows < length)

    # As in the forward pass, only the keys from `edge` on need a mask.
    edge = first if CAUSAL else length // STEP * STEP
    end = tl.minimum(first + BLOCK, length) if CAUSAL else length
    total = tl.zeros((BLOCK, HEAD), dtype=tl.float32)
    for MASKED in tl.static_range(2):
        for start in range(edge if MASKED else 0, end if MASKED else edge, STEP):
            columns = start + tl.arange(0, STEP)
            keys = load_rows(k + base, columns, length, HEAD)
            values = load_rows(v + base, columns, length, HEAD)
            weights = tl.exp2(tl.dot(queries, tl.trans(keys)) * scale - logs[:, None])
            if MASKED:
                visible = columns[None, :] <= rows[:, None] if CAUSAL else columns[None, :] < length
                weights = tl.where(visible, weights, 0.0)
            d_scores = weights * (tl.dot(upstream, tl.trans(values)) - delta[:, None])
            total = tl.dot(d_scores.to(keys.dtype), keys, total)

    tl.store(block_of(dq + base, rows, HEAD), total * HEAD**-0.5, mask=rows[:, None] < length)


@naiad.jit
def key_value_gradient_kernel(
    q, k, v, d_out, log_mass, deltas, dk, dv, length, scale,
    HEAD: tl.constexpr, BLOCK: tl.constexpr, STEP: tl.constexpr, CAUSAL: tl.constexpr,
):  # fmt: skip
    top, first = tl.program_id(1) * length, tl.program_id(0) * BLOCK
    base, rows = top * HEAD, first + tl.arange(0, BLOCK)
    keys = load_rows(k + base, rows, length, HEAD)
    values = load_rows(v + base, rows, length, HEAD)

    # Under a causal mask no query before `first` sees these keys, and all from `edge` on do.
    # Queries past the end need no mask, because their gradient is zero.
    edge = tl.minimum(first + BLOCK, length) if CAUSAL else 0
    key_total = tl.zeros((BLOCK, HEAD), dtype=tl.float32)
    value_total = tl.zeros((BLOCK, HEAD), dtype=tl.float32)
    for MASKED in tl.static_range(2 if CAUSAL else 1):
        for start in range(first if MASKED else edge, edge if MASKED else length, STEP):
            columns = start + tl.arange(0, STEP)
            queries = load_rows(q + base, columns, length, HEAD)
            upstream = load_rows(d_out + base, columns, length, HEAD)
            logs = tl.load(log_mass + top + columns, mask=columns < length, other=0.0)
            delta = tl.load(deltas + top + columns, mask=columns < length, other=0.0)
            weights = tl.exp2(tl.dot(keys, tl.trans(queries)) * scale - logs[None, :])
            if MASKED:
                weights = tl.where(rows[:, None] <= columns[None, :], weights, 0.0)
            value_total = tl.dot(weights.to(upstream.dtype), upstream, value_total)
            d_scores = weights * (tl.dot(values, tl.trans(upstream)) - delta[None, :])
            key_total = tl.dot(d_scores.to(queries.dtype), queries, key_total)

    exists = rows[:, None] < length
    tl.store(block_of(dk + base, rows, HEAD), key_total * HEAD**-0.5, mask=exists)
    tl.store(block_of(dv + base, rows, HEAD), value_total, mask=exists)


def require_dense(array, shape):
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    gaps = (size > 1 and got != want for size, got, want in zip(shape, strides(array), steps))
    if tuple(array.shape) != tuple(shape) or any(gaps):
        raise ValueError(f"expected a contiguous array of shape {shape}, got {array.shape}")


def attention_backward(q, k, v, out, log_mass, d_out, causal=True, block=128, step=32, **options):
    """Return the gradients of q, k and v. `out` and `log_mass` come from the forward pass."""
    for array in (q, k, v, out, d_out):
        require_dense(array, q.shape)
    require_dense(log_mass, q.shape[:3])
    batches, heads, length, head_size = q.shape
    dq, dk, dv, deltas = empty(q), empty(k), empty(v), empty(log_mass)
    scale = math.log2(math.e) / math.sqrt(head_size)
    constants = {"HEAD": head_size, "BLOCK": block, "STEP": step, "CAUSAL": causal, **options}
    grid = naiad.cdiv(length, block), batches * heads
    statistics = log_mass, deltas
    query_gradient_kernel[grid](q, k, v, out, d_out, *statistics, dq, length, scale, **constants)
    key_value_gradient_kernel[grid](q, k, v, d_out, *statistics, dk, dv, length, scale, **constants)
    return dq, dk, dv


def with_naiad(q, k, v, d_out, causal=True):
    log_mass = empty(q, q.shape[:3], "float32")
    out = attention(q, k, v, causal, log_mass=log_mass)
    return attention_backward(q, k, v, out, log_mass, d_out, causal)


def with_numpy(q, k, v, d_out, causal=True):
    length, root = q.shape[-2], math.sqrt(q.shape[-1])
    scores = q @ k.swapaxes(-1, -2) / root
    if causal:
        scores = np.where(np.tri(length, dtype=bool), scores, -math.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    delta = (d_out * (weights @ v)).sum(axis=-1, keepdims=True)
    d_scores = weights * (d_out @ v.swapaxes(-1, -2) - delta) / root
    return d_scores @ k, d_scores.swapaxes(-1, -2) @ q, weights.swapaxes(-1, -2) @ d_out


def main():
    inputs = np.random.default_rng(0).standard_normal((4, 2, 2, 500, 64), dtype=np.float32)
    exact = with_numpy(*inputs.astype(np.float64))
    np.testing.assert_allclose(with_naiad(*inputs), exact, rtol=1e-4, atol=1e-5)
    print("All three gradients agree with NumPy's.")
    title = "causal attention forward and backward, 4 heads of 500 x 64"
    report(title, lambda: with_naiad(*inputs), lambda: with_numpy(*inputs))


if __name__ == "__main__":
    main()
