"""Softmax: reductions, and why fusing pays.

NumPy makes five passes over the matrix and allocates a temporary for most of them. Here a program
loads one row, does all five steps while the row is in cache, and stores it once.
"""

import numpy as np
from support import empty, report, require_contiguous_rows, strides

import naiad
import naiad.language as tl


@naiad.jit
def softmax_kernel(x, out, x_pitch, out_pitch, width, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    exists = columns < width
    # Masked lanes still take part in reductions. As -inf they never win the maximum, and their
    # exponentials add zero to the sum.
    logits = tl.load(x + row * x_pitch + columns, mask=exists, other=-float("inf")).to(tl.float32)
    weights = tl.exp(logits - tl.max(logits, axis=0))
    tl.store(out + row * out_pitch + columns, weights / tl.sum(weights, axis=0), mask=exists)


def softmax(x):
    """Take the softmax of each row of a matrix."""
    require_contiguous_rows(x)
    height, width = x.shape
    out = empty(x)
    block = naiad.next_power_of_2(width)
    softmax_kernel[(height,)](x, out, strides(x)[0], strides(out)[0], width, BLOCK=block)
    return out


def numpy_softmax(x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def main():
    x = 3 * np.random.default_rng(0).standard_normal((2048, 1000), dtype=np.float32)
    np.testing.assert_allclose(softmax(x), numpy_softmax(x.astype(np.float64)), rtol=1e-5)
    print("The softmax agrees with NumPy's.")
    report("softmax, 2048 x 1000", lambda: softmax(x), lambda: numpy_softmax(x))


if __name__ == "__main__":
    main()
