# mypy: ignore-errors
import triton
import triton.language as tl


@triton.jit
def matmul(
    a, b, c, m, n, k,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
    A_ROWS: tl.constexpr, B_ROWS: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """With `A_ROWS`, the rows of `a` are contiguous, and else its columns."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), c.dtype.element_ty)
    for start in range(0, k, BK):
        across = start + tl.arange(0, BK)[None, :]
        down = start + tl.arange(0, BK)[:, None]
        a_at = rows * k + across if A_ROWS else rows + across * m
        b_at = down * n + columns if B_ROWS else down + columns * k
        left = tl.load(a + a_at, (rows < m) & (across < k), 0.0)
        right = tl.load(b + b_at, (down < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total, input_precision=PRECISION, out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def persistent_split_matmul(a, b, c, size, SPLITS: tl.constexpr, BLOCK: tl.constexpr):
    tiles = size // BLOCK
    index = tl.arange(0, BLOCK)
    for job in range(tl.program_id(0), tiles * tiles * SPLITS, tl.num_programs(0)):
        rows = job // SPLITS // tiles * BLOCK + index[:, None]
        columns = job // SPLITS % tiles * BLOCK + index[None, :]
        total = tl.zeros((BLOCK, BLOCK), tl.float32)
        for step in range(job % SPLITS, tiles, SPLITS):
            left = tl.load(a + rows * size + step * BLOCK + index[None, :])
            right = tl.load(b + (step * BLOCK + index[:, None]) * size + columns)
            total += tl.dot(left, right)
        tl.atomic_add(c + rows * size + columns, total, sem="relaxed")


@triton.jit
def batched(a, b, c, BATCH: tl.constexpr, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    at = (tl.arange(0, BATCH)[:, None, None] * SIZE + index[None, :, None]) * SIZE + index
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@triton.jit
def computed_left(a, b, c, k, N: tl.constexpr, BK: tl.constexpr):
    """`-a @ b.T` for 64 rows. The negation leaves A in registers."""
    rows, columns, inner = tl.arange(0, 64)[:, None], tl.arange(0, N), tl.arange(0, BK)[None, :]
    total = tl.zeros((64, N), c.dtype.element_ty)
    for start in range(0, k, BK):
        left = -tl.load(a + rows * k + start + inner).to(tl.float32)
        right = tl.load(b + columns[:, None] * k + start + inner)
        total = tl.dot(left.to(right.dtype), right.T, total, out_dtype=total.dtype)
    tl.store(c + rows * N + columns[None, :], total)


@triton.jit
def dequantised(a, packed, scales, c, k, SIZE: tl.constexpr):
    """Each byte of `packed` holds two 4-bit weights of one row."""
    index = tl.arange(0, SIZE)
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for start in range(0, k, SIZE):
        left = tl.load(a + index[:, None] * k + start + index[None, :])
        pairs = tl.load(packed + (start + index[:, None]) * (SIZE // 2) + tl.arange(0, SIZE // 2))
        weights = tl.interleave(pairs & 15, pairs >> 4).to(tl.float16) - 8
        total += tl.dot(left, weights * tl.load(scales + index)[None, :])
    tl.store(c + index[:, None] * SIZE + index[None, :], total)


@triton.jit
def attention(q, k, v, out, log_sums, length, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    """Causal, in base 2."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    features = tl.arange(0, D)[None, :]
    queries = tl.load(q + rows[:, None] * D + features)
    peak = tl.full((BM,), -float("inf"), tl.float32)
    weight = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, tl.minimum((tl.program_id(0) + 1) * BM, length), BN):
        columns = start + tl.arange(0, BN)
        scores = tl.dot(queries, tl.load(k + columns[:, None] * D + features).T)
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shrink = tl.exp2(peak - new_peak)
        odds = tl.exp2(scores - new_peak[:, None])
        values = tl.load(v + columns[:, None] * D + features)
        total = tl.dot(odds.to(values.dtype), values, total * shrink[:, None])
        weight = weight * shrink + tl.sum(odds, 1)
        peak = new_peak
    tl.store(out + rows[:, None] * D + features, total / weight[:, None])
    tl.store(log_sums + rows, peak + tl.log2(weight))


@triton.jit
def attention_backward(
    q, k, v, d_out, log_sums, deltas, d_q, d_k, d_v, length, BLOCK: tl.constexpr, D: tl.constexpr
):
    """Leaves out the factor ln 2 of `d_q` and `d_k`."""
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    features = tl.arange(0, D)[None, :]
    here = columns[:, None] * D + features
    keys, values = tl.load(k + here), tl.load(v + here)
    d_keys, d_values = tl.zeros((BLOCK, D), tl.float32), tl.zeros((BLOCK, D), tl.float32)
    for start in range(tl.program_id(0) * BLOCK, length, BLOCK):
        rows = start + tl.arange(0, BLOCK)
        there = rows[:, None] * D + features
        queries, gradients = tl.load(q + there), tl.load(d_out + there)
        odds = tl.exp2(tl.dot(keys, queries.T) - tl.load(log_sums + rows)[None, :])
        odds = tl.where(rows[None, :] >= columns[:, None], odds, 0)
        d_values += tl.dot(odds.to(keys.dtype), gradients)
        d_scores = odds * (tl.dot(values, gradients.T) - tl.load(deltas + rows)[None, :])
        d_scores = d_scores.to(keys.dtype)
        d_keys += tl.dot(d_scores, queries)
        tl.atomic_add(d_q + there, tl.dot(d_scores.T, keys), sem="relaxed")
    tl.store(d_k + here, d_keys)
    tl.store(d_v + here, d_values)
