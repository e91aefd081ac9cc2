"""A persistent matmul: tensor descriptors, and programs that work through many blocks.

A descriptor tells the compiler a tensor's shape and the block to move. A load then names only the
block's corner, and what lies outside the tensor reads as zero, so there are no masks. On an H100
one thread starts the copy and the hardware does the rest.

There are only as many programs as the device runs at once, and each takes every n-th block of C.
With `flatten`, the two loops become one, so the loads for the next block start while this one is
being finished. With `warp_specialize`, some warps only load and the others only multiply. Neither
changes the result, and a device that cannot use one ignores it.
"""

import numpy as np
from matmul import grouped_block
from support import empty, multiprocessors, report, require_aligned_rows

import naiad
import naiad.language as tl
from naiad.tools.tensor_descriptor import TensorDescriptor


@naiad.jit
def persistent_matmul_kernel(a, b, c, M, N, K, GROUP: tl.constexpr, SPECIALIZE: tl.constexpr):
    BLOCK_M: tl.constexpr = c.block_shape[0]
    BLOCK_N: tl.constexpr = c.block_shape[1]
    BLOCK_K: tl.constexpr = a.block_shape[1]
    down, across = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    first, step = tl.program_id(0), tl.num_programs(0)
    for block in tl.range(first, down * across, step, flatten=True, warp_specialize=SPECIALIZE):
        block_m, block_n = grouped_block(block, down, across, GROUP)
        top, left = block_m * BLOCK_M, block_n * BLOCK_N
        total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
        for start in range(0, K, BLOCK_K):
            total = tl.dot(a.load([top, start]), b.load([start, left]), total)
        c.store([top, left], total.to(c.dtype))


def persistent_matmul(
    a, b, block_m=128, block_n=128, block_k=64, specialize=False, programs=None, **options
):
    """Multiply two matrices. `options` are those of a launch, such as `num_warps`."""
    (m, k), (inner, n) = a.shape, b.shape
    if k != inner:
        raise ValueError(f"cannot multiply {m} x {k} by {inner} x {n}")
    c = empty(a, (m, n))
    require_aligned_rows(a, b, c)
    blocks = [(a, [block_m, block_k]), (b, [block_k, block_n]), (c, [block_m, block_n])]
    descriptors = [TensorDescriptor.from_tensor(*each) for each in blocks]
    count = naiad.cdiv(m, block_m) * naiad.cdiv(n, block_n)
    grid = (min(count, programs or multiprocessors()),)
    persistent_matmul_kernel[grid](*descriptors, m, n, k, GROUP=8, SPECIALIZE=specialize, **options)
    return c


def main():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 1024, 1024), dtype=np.float32)
    for left, right in [(a, b), (a[:333, :517], b[:517, :252])]:
        exact = left.astype(np.float64) @ right.astype(np.float64)
        np.testing.assert_allclose(persistent_matmul(left, right), exact, rtol=0, atol=1e-3)
    print("The products agree with NumPy's, for sizes that no block divides too.")
    report("persistent matmul, 1024 x 1024 x 1024", lambda: persistent_matmul(a, b), lambda: a @ b)


if __name__ == "__main__":
    main()
