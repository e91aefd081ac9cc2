"""Matrix multiplication: two-dimensional tiles, `tl.dot`, and the order of programs.

Each program owns one block of C. It walks along K, multiplies a block of A by a block of B at each
step, and keeps the running sum in float32. Strides are arguments, so the same kernel takes
transposed and sliced matrices.
"""

import numpy as np
from support import empty, report, strides

import naiad
import naiad.language as tl


@naiad.jit
def grouped_block(index, blocks_down, blocks_across, GROUP: tl.constexpr):
    """Choose the block of C that has this number.

    Programs cover C in bands that are GROUP blocks high, column by column. Those that run close
    together in time then read the same few blocks of A and B, which stay in cache.
    """
    band_size = GROUP * blocks_across
    top = index // band_size * GROUP
    place = index % band_size
    height = tl.minimum(blocks_down - top, GROUP)  # The last band may be lower.
    return top + place % height, place // height


@naiad.jit
def matmul_kernel(
    a, b, c, M, N, K,
    a_stride_m, a_stride_k, b_stride_k, b_stride_n, c_stride_m, c_stride_n,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, GROUP: tl.constexpr,
):  # fmt: skip
    down, across = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    block_m, block_n = grouped_block(tl.program_id(0), down, across, GROUP)
    rows = block_m * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = block_n * BLOCK_N + tl.arange(0, BLOCK_N)
    depth = tl.arange(0, BLOCK_K)

    # Rows and columns past the edge wrap around to valid ones, so the loads need no mask for
    # them. What they contribute is computed and never stored.
    a_block = a + (rows % M)[:, None] * a_stride_m + depth[None, :] * a_stride_k
    b_block = b + depth[:, None] * b_stride_k + (columns % N)[None, :] * b_stride_n

    total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for start in range(0, K, BLOCK_K):
        # Wrapping along K would add wrong terms, so that edge is padded with zeros.
        left = tl.load(a_block, mask=depth[None, :] < K - start, other=0.0)
        right = tl.load(b_block, mask=depth[:, None] < K - start, other=0.0)
        total = tl.dot(left, right, total)
        a_block += BLOCK_K * a_stride_k
        b_block += BLOCK_K * b_stride_k

    c_block = c + rows[:, None] * c_stride_m + columns[None, :] * c_stride_n
    exists = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c_block, total.to(c.dtype.element_ty), mask=exists)


def matmul(a, b, block_m=128, block_n=128, block_k=64, **options):
    """Multiply two matrices. `options` are those of a launch, such as `num_warps`."""
    (m, k), (inner, n) = a.shape, b.shape
    if k != inner:
        raise ValueError(f"cannot multiply {m} x {k} by {inner} x {n}")
    c = empty(a, (m, n))
    grid = (naiad.cdiv(m, block_m) * naiad.cdiv(n, block_n),)
    blocks = {"BLOCK_M": block_m, "BLOCK_N": block_n, "BLOCK_K": block_k, "GROUP": 8, **options}
    matmul_kernel[grid](a, b, c, m, n, k, *strides(a), *strides(b), *strides(c), **blocks)
    return c


def main():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 1024, 1024), dtype=np.float32)
    for left, right in [(a, b), (a[:333, :517], b.T[:517, :250])]:
        exact = left.astype(np.float64) @ right.astype(np.float64)
        np.testing.assert_allclose(matmul(left, right), exact, rtol=0, atol=1e-3)
    print("The products agree with NumPy's, for sliced and transposed matrices too.")
    report("matmul, 1024 x 1024 x 1024", lambda: matmul(a, b), lambda: a @ b)


if __name__ == "__main__":
    main()
