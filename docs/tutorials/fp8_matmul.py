"""A matmul in fp8: quantising, and scales inside the loop.

An e4m3 number has three bits of mantissa and goes no higher than 448. So each run of 128 numbers
in a row gets a scale of its own, which brings its largest to 448, and an outlier costs precision
only in its own run. The product of two blocks is scaled back before it joins the sum.

That also keeps the sum exact enough. An H100 adds fp8 products with fewer bits than float32 has,
and here it never adds more than 128 of them. A kernel that passes its sum to `tl.dot` gets the same
from `max_num_imprecise_acc=128`.

Tensor cores read both fp8 operands along K. So B is held transposed, as a linear layer's weights are.
"""

import ml_dtypes  # noqa: F401 - It teaches NumPy the fp8 types.
import numpy as np
from matmul import grouped_block
from support import empty, report, require_contiguous_rows, strides

import naiad
import naiad.language as tl

RUN = tl.constexpr(128)
LARGEST = tl.constexpr(448.0)


@naiad.jit
def quantize_kernel(x, codes, scales, height, width, pitch, ROWS: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    columns = tl.program_id(1) * RUN + tl.arange(0, RUN)
    exists = (rows[:, None] < height) & (columns[None, :] < width)
    values = tl.load(x + rows[:, None] * pitch + columns[None, :], exists, 0.0).to(tl.float32)
    peak = tl.max(tl.abs(values), axis=1)
    scale = tl.where(peak > 0, peak / LARGEST, 1.0)
    scaled = (values / scale[:, None]).to(codes.dtype.element_ty)
    tl.store(codes + rows[:, None] * width + columns[None, :], scaled, exists)
    # The scales that one step of the product needs lie side by side.
    tl.store(scales + tl.program_id(1) * height + rows, scale, rows < height)


@naiad.jit
def fp8_matmul_kernel(
    a, a_scales, b, b_scales, c, M, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    down, across = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    block_m, block_n = grouped_block(tl.program_id(0), down, across, GROUP)
    rows = block_m * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = block_n * BLOCK_N + tl.arange(0, BLOCK_N)
    has_row, has_column = rows < M, columns < N

    total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for run in range(tl.cdiv(K, RUN)):
        depth = run * RUN + tl.arange(0, RUN)[None, :]
        left = tl.load(a + rows[:, None] * K + depth, has_row[:, None] & (depth < K), 0.0)
        right = tl.load(b + columns[:, None] * K + depth, has_column[:, None] & (depth < K), 0.0)
        left_scale = tl.load(a_scales + run * M + rows, has_row, 0.0)
        right_scale = tl.load(b_scales + run * N + columns, has_column, 0.0)
        total += tl.dot(left, right.T) * left_scale[:, None] * right_scale[None, :]

    exists = has_row[:, None] & has_column[None, :]
    tl.store(c + rows[:, None] * N + columns[None, :], total, exists)


def quantize(x):
    """Give a matrix's e4m3 codes, and its scales with the shape (runs, rows)."""
    require_contiguous_rows(x)
    (height, width), rows = x.shape, 32
    runs = naiad.cdiv(width, RUN.value)
    codes, scales = empty(x, x.shape, "float8_e4m3fn"), empty(x, (runs, height), "float32")
    grid = naiad.cdiv(height, rows), runs
    quantize_kernel[grid](x, codes, scales, height, width, strides(x)[0], ROWS=rows)
    return codes, scales


def fp8_matmul(a, b, dtype="float32", block_m=64, block_n=128, **options):
    """Compute A @ B.T from what `quantize` gave for each."""
    (m, k), (n, inner) = a[0].shape, b[0].shape
    if k != inner:
        raise ValueError(f"cannot multiply {m} x {k} by the transpose of {n} x {inner}")
    c = empty(a[1], (m, n), dtype)
    grid = (naiad.cdiv(m, block_m) * naiad.cdiv(n, block_n),)
    fp8_matmul_kernel[grid](
        *a, *b, c, m, n, k, BLOCK_M=block_m, BLOCK_N=block_n, GROUP=8, **options
    )
    return c


def restore(codes, scales):
    return codes.astype(np.float32) * scales.T.repeat(RUN.value, axis=1)[:, : codes.shape[1]]


def main():
    x, w = np.random.default_rng(0).standard_normal((2, 1024, 1000), dtype=np.float32)
    a, b = quantize(x), quantize(w)
    np.testing.assert_allclose(restore(*a), x, rtol=2**-4, atol=1e-4)
    exact = restore(*a).astype(np.float64) @ restore(*b).T
    np.testing.assert_allclose(fp8_matmul(a, b), exact, rtol=0, atol=1e-3)
    loss = np.linalg.norm(exact - x @ w.T) / np.linalg.norm(exact)
    print(
        f"The product agrees with NumPy's of the same codes. Quantising changes it by {loss:.1%}."
    )
    title = "fp8 matmul, 1024 x 1024 x 1000"
    report(title, lambda: fp8_matmul(a, b), lambda: restore(*a) @ restore(*b).T)


if __name__ == "__main__":
    main()
