"""A grouped matmul: many products of different heights in one launch.

In a mixture of experts, the rows of X are sorted by expert, and each run of rows meets its expert's
own weights. The runs' lengths are computed on the device, and reading them on the host would stall
it. So the grid cannot depend on them: a fixed number of programs walk over all the groups, and
each takes every n-th block that it passes.

A block must not spill into the next group. The kernel therefore makes descriptors that end where
the group does. A GPU keeps those in scratch memory, which comes from `naiad.set_allocator`.
"""

import numpy as np
from support import empty, multiprocessors, report, require_aligned_rows, strides

import naiad
import naiad.language as tl


@naiad.jit
def grouped_matmul_kernel(
    x, weights, y, ends, groups, N, K, x_pitch, weights_stride, weights_pitch,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    experts = tl.make_tensor_descriptor(
        weights, [groups, K, N], [weights_stride, weights_pitch, 1], [1, BLOCK_K, BLOCK_N]
    )
    across = tl.cdiv(N, BLOCK_N)
    block = tl.program_id(0)  # This program's next, counted from the first of the current group.
    begin = 0
    for group in range(groups):
        end = tl.load(ends + group).to(tl.int32)
        height = end - begin
        blocks = tl.cdiv(height, BLOCK_M) * across
        if block < blocks:
            rows = tl.make_tensor_descriptor(
                x + begin * x_pitch, [height, K], [x_pitch, 1], [BLOCK_M, BLOCK_K]
            )
            out = tl.make_tensor_descriptor(y + begin * N, [height, N], [N, 1], [BLOCK_M, BLOCK_N])
            while block < blocks:
                top, left = block // across * BLOCK_M, block % across * BLOCK_N
                total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
                for start in range(0, K, BLOCK_K):
                    right = experts.load([group, start, left]).reshape(BLOCK_K, BLOCK_N)
                    total = tl.dot(rows.load([top, start]), right, total)
                out.store([top, left], total.to(out.dtype))
                block += tl.num_programs(0)
        block -= blocks
        begin = end


def grouped_matmul(
    x, weights, ends, block_m=128, block_n=128, block_k=64, programs=None, **options
):
    """Multiply rows `ends[g - 1]` to `ends[g]` of x by `weights[g]`. `ends` rises to x's height."""
    (m, k), (groups, inner, n) = x.shape, weights.shape
    if k != inner or tuple(ends.shape) != (groups,):
        raise ValueError(f"{x.shape}, {weights.shape} and {ends.shape} are no grouped product")
    y = empty(x, (m, n))
    require_aligned_rows(x, weights, y)
    naiad.set_allocator(lambda size, alignment, stream: empty(x, (size,), "int8"))
    layout = strides(x)[0], *strides(weights)[:2]
    blocks = {"BLOCK_M": block_m, "BLOCK_N": block_n, "BLOCK_K": block_k}
    grid = (programs or multiprocessors(),)
    grouped_matmul_kernel[grid](x, weights, y, ends, groups, n, k, *layout, **blocks, **options)
    return y


def with_numpy(x, weights, ends):
    return np.concatenate([rows @ each for rows, each in zip(np.split(x, ends[:-1]), weights)])


def main():
    rng = np.random.default_rng(0)
    ends = np.cumsum([700, 0, 1, 384, 130, 512, 65, 256], dtype=np.int32)
    x = rng.standard_normal((ends[-1], 512), dtype=np.float32)
    weights = rng.standard_normal((len(ends), 512, 512), dtype=np.float32)
    exact = with_numpy(x.astype(np.float64), weights.astype(np.float64), ends)
    np.testing.assert_allclose(grouped_matmul(x, weights, ends), exact, rtol=0, atol=1e-3)
    print("The products agree with NumPy's, for empty and tiny groups too.")
    title = "grouped matmul, 2048 x 512 x 512 in 8 groups"
    report(title, lambda: grouped_matmul(x, weights, ends), lambda: with_numpy(x, weights, ends))


if __name__ == "__main__":
    main()
