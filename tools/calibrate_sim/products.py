# mypy: ignore-errors
"""Inputs and right results for matrix products."""

import ml_dtypes
import numpy as np

F16, BF16, F32, F64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2


def multiply(triton, a, b, out_type, blocks, a_rows=True, b_rows=True, precision=None, **options):
    (m, k), n = a.shape, b.shape[1]
    c = np.full((m, n), 77, out_type)
    stored = [each if rows else each.T.copy() for each, rows in [(a, a_rows), (b, b_rows)]]
    grid = -(-m // blocks[0]), -(-n // blocks[1])
    constants = dict(zip(["BM", "BN", "BK"], blocks), A_ROWS=a_rows, B_ROWS=b_rows)
    triton.run(
        "dots.matmul", grid, *stored, c, m, n, k, **constants, PRECISION=precision, **options
    )
    return c


def integers(random, shape, dtype):
    return random.integers(-4, 5, shape).astype(F32).astype(dtype)


def exact(a, b):
    return a.astype(F64) @ b.astype(F64)


def attend(q, k, v):
    odds = np.tril(np.exp2(exact(q, k.T)))
    sums = odds.sum(1)
    return odds / sums[:, None], exact(odds / sums[:, None], v), np.log2(sums)
