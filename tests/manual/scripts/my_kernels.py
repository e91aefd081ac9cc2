"""The reader's kernels for naiad, which the pages use without showing them."""

import numpy as np

import naiad
import naiad.language as tl


@naiad.jit
def add(x, y, out, n):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@naiad.jit
def double(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, 2 * tl.load(x + i, i < n), i < n)


@naiad.jit
def softmax_kernel(x, out, width, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.program_id(0) * width + i
    tl.store(out + row, tl.softmax(tl.load(x + row, i < width, -float("inf")), 0), i < width)


x, y, out = np.arange(200, dtype=np.float32), np.ones(200, np.float32), np.zeros(200, np.float32)

if __name__ == "__main__":
    kernel = add[(2,)](x, y, out, 200)
    assert (out == x + y).all()
    print("added on", kernel.metadata.target.arch)
